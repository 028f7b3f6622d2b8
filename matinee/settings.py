"""Every setting, from options, then environment variables, then a TOML file."""

import difflib
import ipaddress
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from matinee.recommender.schema.errors import BadInput
from matinee.workers.settings import WorkerSettings

Role = Literal["agents", "trainer", "api"]
SECRETS = ("api_key", "read_key", "kafka_password")
DEFAULT_URL = "http://127.0.0.1:8400"
_LISTS, _TABLES = ("roles", "methods"), ("attribute_weights", "types", "method", "variants")
_KEY = Annotated[str, Meta(pattern=r"^[!-~]+\Z")]


class Settings(WorkerSettings, frozen=True, kw_only=True):
    roles: Annotated[list[Role], Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: ["agents", "trainer", "api"]
    )
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8400
    url: str = DEFAULT_URL
    api_key: _KEY | None = None
    read_key: _KEY | None = None
    data: str = "matinee-data"
    redis: str | None = None
    kafka: str | None = None
    partitions: Annotated[int, Meta(ge=1, le=10_000)] = 12
    kafka_tls: bool = False
    kafka_ca_file: str | None = None
    kafka_cert_file: str | None = None
    kafka_key_file: str | None = None
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: str | None = None
    accept_lost_records: bool = False
    log_format: Literal["auto", "text", "json"] = "auto"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def keeps_replica(self) -> bool:
        return set(self.roles) != {"trainer"}

    @property
    def redis_is_only_copy(self) -> bool:
        """A trainer alone is not told of Kafka, so it cannot know."""
        return not self.kafka and self.keeps_replica

    def shown(self) -> dict[str, Any]:
        """Every setting, with the secrets masked."""
        values = msgspec.to_builtins(self)
        if self.redis:
            values["redis"] = re.sub(r"(?<=//).*@|(?<=password=)[^&]*", "***", self.redis)
            values["redis"] = values["redis"].replace("//***", "//***@")
        return values | {name: "***" for name in SECRETS if values[name]}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def load_settings(config: Path | None = None, **options: Any) -> Settings:
    """An option that is None was not given. An empty environment variable counts as unset."""
    values = _read(config) if config else {}
    for name in Settings.__struct_fields__:
        given = options.get(name)
        if given is None:
            given = os.environ.get(f"MATINEE_{name.upper()}") or None
        if given is not None:
            values[name] = _parsed(name, given) if isinstance(given, str) else given
    try:
        settings = msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"bad setting: {str(error).replace('$.', '')}") from None
    _ = settings.first_scale
    return settings


def _read(config: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read {config}: {error.strerror}") from None
    except ValueError as error:
        raise BadInput(f"{config} is not TOML: {error}") from None
    for name in values:
        if name not in Settings.__struct_fields__:
            close = difflib.get_close_matches(name.lower(), Settings.__struct_fields__, n=1)
            hint = f"did you mean `{close[0]}`?" if close else "`matinee config` lists them all"
            raise BadInput(f"{config}: unknown setting `{name}`; {hint}")
    return values


def _parsed(name: str, text: str) -> Any:
    if name in _LISTS:
        return [part.strip() for part in text.split(",") if part.strip()]
    if name not in _TABLES:
        return text
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        raise BadInput(f"MATINEE_{name.upper()} must be a JSON object: {error}") from None
