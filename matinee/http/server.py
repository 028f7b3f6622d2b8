"""The web server."""

import asyncio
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

from matinee.dashboard import routes as dashboard
from matinee.http import asking, changing, monitoring, operating
from matinee.http.access import Guard, Keys
from matinee.http.bodies import TooLarge
from matinee.http.parameters import refuse_unknown
from matinee.http.schema import openapi
from matinee.service.history import History
from matinee.service.metrics import Requests
from matinee.service.operations import BadRecord, Operations
from matinee.service.parts import Parts
from matinee.service.watchdog import Watchdog
from recommender.errors import BadInput, MatineeError, Unavailable

log = logging.getLogger(__name__)

_STATUSES = ((TooLarge, 413), (BadInput, 400), (Unavailable, 503), (MatineeError, 409))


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


def _application(parts: Parts, state: dict[str, Any]) -> Litestar:
    routes: list[Any] = [schema, *monitoring.EVERY_ROLE_ROUTES]
    if parts.has_view:
        routes += operating.VIEW_ROUTES
    if "api" in parts.settings.roles:
        routes += [*asking.ROUTES, *changing.ROUTES, *operating.ROUTES]
        routes += [*monitoring.ROUTES, *dashboard.ROUTES]
    return Litestar(
        routes,
        state=State({"operations": Operations(parts), **state}),
        exception_handlers={Exception: _refusal},
        before_request=refuse_unknown,
        after_exception=[changing.count_refusal],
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
    requests, history = Requests(), History(parts)
    app = _application(parts, {"watchdog": watchdog, "requests": requests, "history": history})
    config = uvicorn.Config(
        monitoring.Timing(Guard(app, keys), requests, {route.path for route in app.routes}),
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
    sampling = [history.run()] if "api" in parts.settings.roles else []
    await asyncio.gather(_Server(config).serve([listener]), *sampling)
