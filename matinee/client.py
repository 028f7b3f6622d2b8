"""Calling a running service, for the command line.

It uses http.client, since importing httpx would take half of a quick command's time.
"""

import contextlib
import time
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec

from matinee.recommender.schema.errors import BadInput, MatineeError

_CONNECT_SECONDS, _ATTEMPTS = 5, 15
_CHUNK_BYTES = 1024 * 1024


class Client:
    def __init__(self, url: str, key: str | None, patience: float | None = None) -> None:
        """With no `patience` it waits for any answer: a retrain takes as long as it takes."""
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            kind = {"http": HTTPConnection, "https": HTTPSConnection}[parts.scheme]
            self._http = kind(parts.hostname or "", parts.port, timeout=_CONNECT_SECONDS)
        except (ValueError, KeyError, HTTPException):
            raise BadInput("--url must look like http://HOST:PORT or https://HOST") from None
        self._prefix, self._patience = parts.path.rstrip("/"), patience
        self._address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{self._prefix}"
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def call(
        self,
        method: str,
        path: str,
        /,
        *,
        json: Any = None,
        content: bytes | None = None,
        **query: Any,
    ) -> Any:
        body = content if json is None else msgspec.json.encode(json)
        with self._reply(method, path, body, query) as reply:
            answer = reply.read()
        try:
            return msgspec.json.decode(answer or b"null")
        except ValueError:
            raise MatineeError(f"what answers at {self._address} is not matinee") from None

    def download(self, path: str) -> Iterator[bytes]:
        with self._reply("GET", path, None, {}) as reply:
            while chunk := reply.read(_CHUNK_BYTES):
                yield chunk

    @contextlib.contextmanager
    def _reply(
        self, method: str, path: str, body: bytes | None, query: dict[str, Any]
    ) -> Iterator[HTTPResponse]:
        try:
            self._connect()
        except OSError as error:
            raise MatineeError(
                f"nothing answers at {self._address} ({error}): run `matinee serve`, or pass --url"
            ) from None
        given = urlencode({name: value for name, value in query.items() if value is not None})
        try:
            self._http.sock.settimeout(self._patience)
            # A refusal can come, and the connection close, before a long body is all sent.
            with contextlib.suppress(ConnectionError):
                self._http.request(method, f"{self._prefix}{path}?{given}", body, self._headers)
            reply = self._http.getresponse()
            if reply.status >= 300:
                raise MatineeError(self._cause(reply))
            yield reply
        except (OSError, HTTPException) as error:
            raise MatineeError(f"the service at {self._address} broke off: {error!r}") from None
        finally:
            self._http.close()

    def _connect(self) -> None:
        """A service that was started a moment ago may not have opened its port yet."""
        for _ in range(_ATTEMPTS - 1):
            with contextlib.suppress(ConnectionRefusedError):
                return self._http.connect()
            time.sleep(0.1)
        self._http.connect()

    def _cause(self, reply: HTTPResponse) -> str:
        if reply.status == 401:
            return "the service needs its API key: set MATINEE_API_KEY, or pass --api-key"
        try:
            return str(msgspec.json.decode(reply.read())["error"])
        except (ValueError, KeyError, TypeError):
            return f"{self._address} answered {reply.status} {reply.reason}"
