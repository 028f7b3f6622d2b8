"""The command line's HTTP client, and what it shares with the clients of the Python API."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, urlencode, urlsplit

import msgspec

from matinee.recommender.schema.errors import BadInput, MatineeError

_CONNECT_SECONDS, _ATTEMPTS = 5, 15
_CHUNK_BYTES = 1024 * 1024
_BATCH_RECORDS, _BATCH_BYTES = 20_000, 8 * 1024 * 1024
_CONNECTIONS = {"http": HTTPConnection, "https": HTTPSConnection}


def parse_url(url: str) -> SplitResult:
    """Without any password, so that messages may show it."""
    with contextlib.suppress(ValueError, KeyError, HTTPException):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        _CONNECTIONS[parts.scheme](parts.hostname or "", parts.port)
        netloc, path = parts.netloc.rpartition("@")[2], parts.path.rstrip("/")
        return SplitResult(parts.scheme, netloc, path, "", "")
    raise BadInput("the URL must look like http://HOST:PORT or https://HOST")


def batches(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    """JSON records in order, in batches that are within a request's limits."""
    batch, size = list[bytes](), 0
    for line in lines:
        batch.append(line)
        size += len(line)
        if len(batch) == _BATCH_RECORDS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class CommandClient:
    """It uses http.client, since importing httpx would take half of a quick command's time."""

    def __init__(self, url: str, key: str | None, timeout: float | None = None) -> None:
        """By default there is no timeout, as a retrain can take any time."""
        parts = parse_url(url)
        connection = _CONNECTIONS[parts.scheme]
        self._http = connection(parts.hostname or "", parts.port, timeout=_CONNECT_SECONDS)
        self._address, self._prefix, self._timeout = parts.geturl(), parts.path, timeout
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def call(self, method: str, path: str, body: Any = None, /, **query: Any) -> Any:
        """A body that is not bytes is sent as JSON."""
        body = body if isinstance(body, bytes | None) else msgspec.json.encode(body)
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
            self._http.sock.settimeout(self._timeout)
            # A refusal can come, and the connection close, before a long body is all sent.
            with contextlib.suppress(ConnectionError):
                self._http.request(method, f"{self._prefix}{path}?{given}", body, self._headers)
            reply = self._http.getresponse()
            if reply.status >= 300:
                raise MatineeError(self._cause(reply))
            yield reply
        except (OSError, HTTPException) as error:
            raise MatineeError(f"the connection to {self._address} failed: {error!r}") from None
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
