"""The routes that tell how the service is doing, and the timing of every request."""

from collections.abc import Container
from time import perf_counter
from typing import Any

import msgspec
from litestar import Request, Response, get
from litestar.params import FromQuery

from matinee.http.dependencies import operations
from matinee.recommender.schema.errors import Unavailable
from matinee.service.doctor.checks import examine_service
from matinee.service.doctor.findings import Checkup
from matinee.service.history import SAMPLE_SECONDS, Sample
from matinee.service.metrics import RequestMetrics, scrape

_METHODS = frozenset({"GET", "POST", "PUT", "DELETE"})


class SampleList(msgspec.Struct):
    """Oldest first, `interval` seconds apart."""

    interval: float
    samples: list[Sample]


@get("/healthz")
async def health(request: Request) -> dict[str, str]:
    """200 while the process reaches its servers and makes progress on any work that waits."""
    if request.app.state.watchdog.problem:
        # Anyone may ask, so the cause, which names addresses, is left to the log.
        raise Unavailable("unhealthy: see the log, or run `matinee doctor`")
    return {"status": "ok"}


@get("/metrics", media_type="text/plain")
async def metrics(request: Request) -> Response[bytes]:
    """Prometheus metrics. It answers while Redis or Kafka is down."""
    state = request.app.state
    text = await scrape(operations(request).parts, state.watchdog, state.requests)
    return Response(text, media_type="text/plain; version=0.0.4")


@get("/v1/doctor")
async def doctor(request: Request) -> Checkup:
    """What `matinee doctor` finds, looking from this process."""
    own, problem = operations(request), request.app.state.watchdog.problem
    return await examine_service(own.settings, own.store.redis.address, problem)


@get("/v1/history")
async def history(request: Request, since: FromQuery[float] = 0) -> SampleList:
    """Throughput, lag and freshness after the Unix time `since`, for up to an hour back."""
    return SampleList(SAMPLE_SECONDS, request.app.state.history.since(since))


class Timing:
    """ASGI middleware. Paths other than `routes` share one label, so labels stay bounded."""

    def __init__(self, app: Any, requests: RequestMetrics, routes: Container[str]) -> None:
        self._app, self._requests, self._routes = app, requests, routes

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        method, path, started, status = scope["method"], scope["path"], perf_counter(), 500

        def noting(message: dict[str, Any]) -> Any:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            self._requests.note(
                method if method in _METHODS else "other",
                path if path in self._routes else "other",
                status,
                perf_counter() - started,
            )


EVERY_ROLE_ROUTES = [health, metrics, doctor]
ROUTES = [history]
