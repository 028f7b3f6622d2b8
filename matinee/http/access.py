"""Who may call what: keys, and keeping other sites' pages out where there is no key."""

import contextlib
import hmac
import logging
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.settings import Settings, is_loopback

log = logging.getLogger(__name__)

# They hold nothing of the store's.
_PUBLIC = ("/", "/healthz", "/openapi.json")
_ASSETS = "/assets/"
_READ_ONLY = "matinee.read_only"
_READS = {
    ("POST", "/v1/recommendations"),
    ("POST", "/v1/similar"),
    *(
        ("GET", f"/v1/{name}")
        for name in (
            *("recommendations", "similar", "predict", "search", "items", "status"),
            *("models", "experiments", "quality", "history", "rejected", "doctor"),
        )
    ),
    ("GET", "/metrics"),
}


@dataclass(frozen=True)
class ApiKeys:
    full: str | None = field(repr=False)
    read: str | None = field(repr=False)


def access_keys(settings: Settings) -> ApiKeys:
    """Beyond loopback there is always a key: a generated one is kept under `data`."""
    if settings.read_key and not settings.api_key:
        raise BadInput("`read_key` needs `api_key` too, or anyone could write")
    if settings.api_key or is_loopback(settings.host):
        return ApiKeys(settings.api_key, settings.read_key)
    path = Path(settings.data).absolute() / "api-key"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # Linked into place, so that replicas that share the folder agree on one whole key.
            draft = path.with_suffix(f".{secrets.token_hex(4)}")
            with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(secrets.token_urlsafe(32) + "\n")
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)
            draft.unlink()
        key = path.read_text().strip()
    except OSError as error:
        raise MatineeError(
            f"cannot keep a key in {path}: {error.strerror}; set MATINEE_API_KEY"
        ) from None
    if not key:
        raise MatineeError(f"{path} is empty: delete it, or set MATINEE_API_KEY")
    log.warning("Listening beyond loopback needs an API key. It is in %s", path)
    return ApiKeys(key, None)


def is_read_only(scope: Mapping[str, Any]) -> bool:
    """Whether the request came with the read-only key."""
    return _READ_ONLY in scope


class Guard:
    """ASGI middleware."""

    def __init__(self, app: Any, keys: ApiKeys) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if refusal := self._refusal(scope):
            status, reason = refusal
            headers = [(b"content-type", b"application/json")]
            headers += [(b"www-authenticate", b"Bearer")] if status == 401 else []
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send(
                {"type": "http.response.body", "body": msgspec.json.encode({"error": reason})}
            )
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: dict[str, Any]) -> tuple[int, str] | None:
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        public = method == "GET" and (
            path in _PUBLIC or (path.startswith(_ASSETS) and ".." not in path)
        )
        if not self._keys.full:
            return _from_another_site(headers, public)
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        if public or hmac.compare_digest(key, self._keys.full.encode()):
            return None
        if not (self._keys.read and hmac.compare_digest(key, self._keys.read.encode())):
            return 401, "this service needs its API key, sent as `Authorization: Bearer KEY`"
        scope[_READ_ONLY] = True
        return None if (method, path) in _READS else (403, "this key is read-only")


def _from_another_site(headers: dict[bytes, bytes], public: bool) -> tuple[int, str] | None:
    host = headers.get(b"host", b"localhost").decode("latin-1")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    # A name that an outsider points at 127.0.0.1 would make their page our own origin.
    if name != "127.0.0.1" and not is_loopback(name):
        return 403, "with no API key, this service answers only as localhost or 127.0.0.1"
    origin = headers.get(b"origin")
    foreign = origin is not None and origin.decode("latin-1") != f"http://{host}"
    if not public and (foreign or headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")):
        return 403, "pages from another origin may not call this service"
    return None
