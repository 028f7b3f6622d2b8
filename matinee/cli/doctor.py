"""`matinee doctor`: find what is broken."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from matinee.cli.common import ApiKey, AsJson, Config, Url, plain, print_json
from matinee.cli.serve import Data, Kafka, Namespace, RedisUrl
from matinee.recommender.schema.errors import MatineeError

if TYPE_CHECKING:
    from matinee.service.doctor.findings import Checkup, Finding
    from matinee.settings import Settings

# Longer than the service's own checks can take together.
_TIMEOUT_SECONDS = 30
_COLOURS = {"ok": "green", "warning": "yellow", "broken": "red"}


def doctor(
    kafka: Kafka = None,
    redis: RedisUrl = None,
    data: Data = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    config: Config = None,
) -> None:
    """Check Kafka, Redis, the store and the processes, and say how to fix what is wrong.

    It asks the running service. Given the service's servers or folder, it needs none running.
    """
    options = dict(locals())
    from matinee.settings import DEFAULT_URL, Settings, load_settings

    settings = load_settings(**options)
    named = bool(settings.redis or settings.kafka or data or settings.data != Settings().data)
    checkup = _checkup(settings, named, ask=bool(url) or settings.url != DEFAULT_URL or not named)
    if as_json:
        print_json(checkup)
    else:
        for finding in checkup.findings:
            _show(finding)
    if not checkup.ok:
        # A service that is down is the effect of whatever else is broken.
        faults = [finding for finding in checkup.findings if finding.level == "broken"]
        raise MatineeError(min(faults, key=lambda fault: fault.check == "service").detail)


def _checkup(settings: "Settings", named: bool, ask: bool) -> "Checkup":
    """`named` says that the user has named servers or a folder, and `ask` a service."""
    import asyncio

    from matinee.service.doctor.findings import Checkup, is_ok
    from matinee.store.connection import public_address

    answer = _ask_service(settings) if ask else Checkup(True, [])
    if answer.redis:
        redis = settings.redis and public_address(settings.redis)
        unexamined = redis not in (None, answer.redis) or settings.kafka not in (
            None,
            answer.kafka,
        )
    else:
        unexamined = named or Path(settings.data, "redis").exists()
    if not unexamined:
        return answer
    from matinee.service.doctor.checks import examine_servers

    found = answer.findings + asyncio.run(examine_servers(settings))
    return Checkup(is_ok(found), found)


def _ask_service(settings: "Settings") -> "Checkup":
    import msgspec

    from matinee.client import CommandClient
    from matinee.service.doctor.findings import Checkup, broken, ok

    client = CommandClient(settings.url, settings.api_key or settings.read_key, _TIMEOUT_SECONDS)
    try:
        answer = msgspec.convert(client.call("GET", "/v1/doctor"), Checkup)
    except (MatineeError, msgspec.ValidationError) as error:
        advice = (
            "if it has ended, its last line says why; --redis and --kafka, --config or --data let"
            " doctor check its servers without it"
        )
        return Checkup(False, [broken("service", str(error), advice)])
    answer.findings.insert(0, ok("service", "the service answers"))
    return answer


def _show(finding: "Finding") -> None:
    level = typer.style(f"{finding.level:8}", fg=_COLOURS[finding.level], bold=True)
    typer.echo(f"{level} {plain(finding.check):11} {plain(finding.detail)}")
    if finding.mend:
        typer.echo(f"{'':21}To mend it: {plain(finding.mend)}")
