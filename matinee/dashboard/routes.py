"""The dashboard's page and assets, and the routes that feed only it."""

from pathlib import Path

import msgspec
from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromPath, FromQuery

from matinee.http.parameters import Count
from matinee.service.history import SAMPLE_SECONDS, Sample, SampleHistory
from matinee.workers.replica import Replica

_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # After an upgrade, a cached module must not meet a new one.
    "Cache-Control": "no-cache",
}


class RecentUsers(msgspec.Struct):
    users: list[str]


class SampleList(msgspec.Struct):
    """Oldest first, `interval` seconds apart."""

    interval: float
    samples: list[Sample]


def _file(name: str) -> Response[bytes]:
    path = _FILES.get(name)
    if path is None or path.suffix not in _TYPES:
        raise NotFoundException("there is no such file")
    return Response(path.read_bytes(), media_type=_TYPES[path.suffix], headers=_HEADERS)


@get("/", include_in_schema=False)
async def page() -> Response[bytes]:
    return _file("index.html")


@get("/assets/{name:str}", include_in_schema=False)
async def asset(name: FromPath[str]) -> Response[bytes]:
    return _file(name)


def routes(replica: Replica, samples: SampleHistory) -> list[HTTPRouteHandler]:
    @get("/v1/recent-users")
    async def recent_users(n: Count = 10) -> RecentUsers:
        """Some users to look at, who were active lately."""
        return RecentUsers(await replica.serving.recent_users(n))

    @get("/v1/history")
    async def history(since: FromQuery[float] = 0) -> SampleList:
        """Throughput, lag and freshness after the Unix time `since`, for up to an hour back."""
        return SampleList(SAMPLE_SECONDS, samples.since(since))

    return [page, asset, recent_users, history]
