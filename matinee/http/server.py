"""The web server."""

import contextlib
import logging
import socket
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import uvicorn
from litestar import Litestar, Request, Response, get
from litestar.datastructures import State
from litestar.exceptions import HTTPException
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from matinee.http import asking, changing, operating
from matinee.http.access import Guard, Keys
from matinee.http.bodies import TooLarge
from matinee.http.schema import openapi
from matinee.service.operations import BadRecord, Operations
from matinee.service.parts import Parts
from matinee.service.watchdog import Watchdog
from recommender.errors import BadInput, MatineeError, Unavailable

log = logging.getLogger(__name__)

_STATUSES = ((TooLarge, 413), (BadInput, 400), (Unavailable, 503), (MatineeError, 409))


@get("/healthz")
async def health(request: Request) -> dict[str, str]:
    """200 while the process reaches its servers and makes progress on any work that waits."""
    if request.app.state.watchdog.problem:
        # Anyone may ask, so the cause, which names addresses, is left to the log.
        raise Unavailable("unhealthy: see the log, or run `matinee doctor`")
    return {"status": "ok"}


@get("/openapi.json", include_in_schema=False)
async def schema(request: Request) -> dict[str, Any]:
    return openapi(request.app)


def _refusal(request: Request, error: Exception) -> Response:
    body: dict[str, Any] = {"error": str(error)}
    if isinstance(error, HTTPException):
        details = error.extra if isinstance(error.extra, list) else []
        causes = [f"`{detail.get('key')}`: {detail.get('message')}" for detail in details]
        body["error"] = "; ".join(causes) or error.detail
        return Response(body, status_code=error.status_code, headers=error.headers)
    if isinstance(error, BadRecord):
        body["position"] = error.position
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return Response(body, status_code=status)
    log.error("%s %s failed", request.method, request.scope["path"], exc_info=error)
    return Response({"error": "the service failed: see its log"}, status_code=500)


def _application(parts: Parts, watchdog: Watchdog) -> Litestar:
    routes: list[Any] = [health, schema]
    if parts.has_view:
        routes += operating.VIEW_ROUTES
    if "api" in parts.settings.roles:
        routes += [*asking.ROUTES, *changing.ROUTES, *operating.ROUTES]
    return Litestar(
        routes,
        state=State({"operations": Operations(parts), "watchdog": watchdog}),
        exception_handlers={Exception: _refusal},
        logging_config=None,
        request_max_body_size=None,
        openapi_config=OpenAPIConfig(
            "matinee",
            version("matinee"),
            use_handler_docstrings=True,
            render_plugins=[],
            components=Components(
                security_schemes={"key": SecurityScheme("http", scheme="bearer")}
            ),
            security=[{"key": []}, {}],
        ),
    )


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles them."""
        yield


async def serve_http(parts: Parts, watchdog: Watchdog, keys: Keys, listener: socket.socket) -> None:
    config = uvicorn.Config(
        Guard(_application(parts, watchdog), keys),
        interface="asgi3",
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
    )
    await _Server(config).serve([listener])
