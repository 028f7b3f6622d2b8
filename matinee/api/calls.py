"""What each client call sends, when it retries, and what its reply means. No network I/O.

A call is a generator. It yields a request and is sent the response, or the error that came
instead; or it yields slow work and is sent the result. `Client` and `AsyncClient` run them.
"""

import random
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import httpx
import msgspec

from matinee.api.arguments import FileKeywords, id_text, to_json
from matinee.api.errors import (
    AccessDenied,
    InvalidRequest,
    RequestError,
    ServiceUnavailable,
    bad_record,
)
from matinee.api.records import Sources
from matinee.client import batches, parse_url
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import Event, Scale, milliseconds
from matinee.recommender.schema.query import ItemList, Prediction, Why
from matinee.recommender.schema.status import Status

T = TypeVar("T")

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _CONNECT_SECONDS = 0.2, 5.0, 5.0
# How far the service's clock may be behind this one.
_CLOCK_MARGIN_SECONDS = 300
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_ERRORS: dict[int, type[RequestError]] = {
    **dict.fromkeys((400, 404, 413), InvalidRequest),
    **dict.fromkeys((401, 403), AccessDenied),
    **dict.fromkeys((429, 502, 503, 504), ServiceUnavailable),
}


class _ErrorBody(msgspec.Struct):
    error: str
    position: int | None = None


class _Accepted(msgspec.Struct):
    accepted: int


class _FixedScale(msgspec.Struct):
    scale: Scale


class _Retrained(msgspec.Struct):
    accepted: bool


@dataclass(frozen=True)
class HttpRequest:
    method: str
    path: str
    params: dict[str, Any] = field(default_factory=dict)
    body: bytes | None = None
    # Whether the service takes as long as its work does, so that no timeout applies.
    unbounded: bool = False
    # Seconds to wait before sending it.
    pause: float = 0.0


Call: TypeAlias = Generator[HttpRequest | Callable[[], Any], Any, T]


class Calls:
    def __init__(self, url: str, api_key: str | None, timeout: float | None, retries: int) -> None:
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise BadInput("`api_key` must be printable ASCII")
        self.url, self._retries = parse_url(url).geturl(), retries
        self._timeout = httpx.Timeout(timeout, connect=min(timeout or 1e9, _CONNECT_SECONDS))
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}

    def arguments(self, request: HttpRequest) -> dict[str, Any]:
        """For httpx's `request`."""
        unbounded = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        return {
            "method": request.method,
            "url": self.url + request.path,
            "params": request.params,
            "content": request.body,
            "headers": self._headers,
            "timeout": unbounded if request.unbounded else self._timeout,
        }

    def recommend(self, query: dict[str, Any]) -> Call[ItemList]:
        return self._ask(HttpRequest("POST", "/v1/recommendations", body=to_json(query)), ItemList)

    def similar(self, query: dict[str, Any]) -> Call[ItemList]:
        return self._ask(HttpRequest("POST", "/v1/similar", body=to_json(query)), ItemList)

    def predict(self, user: object, item: object, method: str) -> Call[Prediction]:
        params = {"item": id_text(item, "item"), "method": method}
        params |= {} if user is None else {"user": id_text(user, "user")}
        return self._ask(HttpRequest("GET", "/v1/predict", params), Prediction)

    def why(self, user: object, item: object) -> Call[Why]:
        params = {"user": id_text(user, "user"), "item": id_text(item, "item")}
        return self._ask(HttpRequest("GET", "/v1/why", params), Why)

    def status(self) -> Call[Status]:
        return self._ask(HttpRequest("GET", "/v1/status"), Status)

    def settle(self) -> Call[None]:
        return self._ask(HttpRequest("POST", "/v1/settle", unbounded=True), type(None))

    def retrain(self) -> Call[bool]:
        request = HttpRequest("POST", "/v1/retrain", unbounded=True)
        return (yield from self._ask(request, _Retrained, lambda: False)).accepted

    def forget(self, user: object) -> Call[bool]:
        # A second `forget` would also erase what the user has done since the first.
        request = HttpRequest("DELETE", "/v1/users", {"user": id_text(user, "user")})
        return (yield from self._ask(request, object, lambda: False)) is None

    def send(self, events: object, items: object, wait: bool, keywords: FileKeywords) -> Call[int]:
        sources: Sources = yield lambda: Sources(events, items, keywords)
        store: Any = ({}, None, False)
        if sources.has_table:
            status = yield from self.status()
            store = (status.types, status.scale, status.scale_fixed)
        read = yield lambda: sources.event_lines(*store)
        if read.scale:
            request = HttpRequest("PUT", "/v1/facts", body=to_json({"scale": read.scale}))
            if (scale := (yield from self._ask(request, _FixedScale)).scale) != read.scale:
                raise InvalidRequest(f"the service's scale is fixed at {scale}, not {read.scale}")
        requests = yield lambda: [
            *_bodies("/v1/items", sources.item_lines),
            *_bodies("/v1/events", read.lines),
        ]
        # Waiting after each of many requests would write the same lists many times.
        params, accepted = {"wait": True} if wait and len(requests) <= 2 else {}, 0
        try:
            for path, first, body in requests:
                request = HttpRequest("POST", path, params, body)
                repeatable = partial(_is_repeatable, request)
                accepted += (yield from self._ask(request, _Accepted, repeatable, first)).accepted
            if wait and not params:
                yield from self.settle()
        except RequestError as error:
            if accepted:
                error.accepted = accepted
                error.args = (f"{error}. The first {accepted:,} records were accepted",)
            raise
        return accepted

    def _ask(
        self,
        request: HttpRequest,
        kind: type[T],
        repeatable: Callable[[], bool] = lambda: True,
        first: int = 0,
    ) -> Call[T]:
        """`first` is the position of the request's first record among all that are sent."""
        attempt = 0
        while isinstance(reply := (yield request), Exception) or not reply.is_success:
            error = self._error(reply, first)
            # After a timeout the caller has waited as long as they wished to.
            may_pass = isinstance(error, ServiceUnavailable) and not isinstance(
                reply, httpx.TimeoutException
            )
            is_safe = isinstance(reply, _NOT_SENT) or repeatable()
            if not is_safe and isinstance(error, ServiceUnavailable):
                error.args = (f"{error}. It may have taken effect, so it was not sent again",)
            if attempt >= self._retries or not (may_pass and is_safe):
                raise error from (reply if isinstance(reply, Exception) else None)
            pause = min(_FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS)
            request, attempt = replace(request, pause=pause * random.uniform(0.5, 1)), attempt + 1
        try:
            return msgspec.json.decode(reply.content or b"null", type=kind)
        except msgspec.DecodeError as error:
            cause = f"what answers at {self.url} is not matinee: {error}"
            raise RequestError(cause, reply.status_code) from None

    def _error(self, reply: httpx.Response | Exception, first: int) -> RequestError:
        if isinstance(reply, _NOT_SENT):
            return ServiceUnavailable(f"nothing answers at {self.url}: {reply!r}")
        if isinstance(reply, httpx.TimeoutException):
            return ServiceUnavailable(f"{self.url} timed out after {self._timeout.read} s")
        if isinstance(reply, Exception):
            return ServiceUnavailable(f"the connection to {self.url} failed: {reply!r}")
        status = reply.status_code
        try:
            body = msgspec.json.decode(reply.content, type=_ErrorBody)
        except ValueError:
            body = _ErrorBody(f"{self.url} answered {status} {reply.reason_phrase}")
        if body.position is not None:
            return bad_record(first + body.position, body.error.partition(": ")[2], status)
        if status == 401:
            body.error = f"{self.url} needs its API key: `api_key` is missing or wrong"
        return _ERRORS.get(status, RequestError)(body.error, status)


def _bodies(path: str, lines: Iterable[bytes]) -> Iterator[tuple[str, int, bytes]]:
    """Each request's path, the position of its first record, and its body."""
    first = 0
    for batch in batches(lines):
        # JSON Lines that start with a bracket would be read as an array of records.
        if batch[0].startswith(b"["):
            raise bad_record(first, "Expected `object`, got `array`")
        yield path, first, b"\n".join(batch)
        first += len(batch)


def _is_repeatable(request: HttpRequest) -> bool:
    """Whether sending these records twice changes nothing.

    A patch counts from when it is received, as does an event with no time or a future one.
    """
    past = (time.time() - _CLOCK_MARGIN_SECONDS) * 1000
    try:
        return request.path == "/v1/events" and all(
            event.timestamp is not None and milliseconds(event.timestamp) < past
            for event in msgspec.json.Decoder(Event).decode_lines(request.body or b"")
        )
    except ValueError:
        return False
