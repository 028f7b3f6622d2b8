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
from litestar.openapi import OpenAPIConfig, spec

from matinee.dashboard import routes as dashboard
from matinee.http import admin_routes, monitoring_routes, read_routes, write_routes
from matinee.http.access import ApiKeys, Guard
from matinee.http.bodies import TooLarge
from matinee.http.parameters import refuse_unknown
from matinee.http.schema import openapi
from matinee.recommender.schema.errors import BadInput, MatineeError, Unavailable
from matinee.service.components import Components
from matinee.service.history import SampleHistory
from matinee.service.metrics import RequestMetrics
from matinee.service.operations import BadRecord, Operations
from matinee.service.watchdog import Watchdog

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


def _application(parts: Components, state: dict[str, Any]) -> Litestar:
    routes: list[Any] = [schema, *monitoring_routes.EVERY_ROLE_ROUTES]
    if parts.serves:
        routes += admin_routes.VIEW_ROUTES
    if "api" in parts.settings.roles:
        routes += [*read_routes.ROUTES, *write_routes.ROUTES, *admin_routes.ROUTES]
        routes += [*monitoring_routes.ROUTES, *dashboard.ROUTES]
    return Litestar(
        routes,
        state=State({"operations": Operations(parts), **state}),
        exception_handlers={Exception: _refusal},
        before_request=refuse_unknown,
        after_exception=[write_routes.count_refusal],
        logging_config=None,
        request_max_body_size=None,
        openapi_config=OpenAPIConfig(
            "matinee",
            version("matinee"),
            use_handler_docstrings=True,
            render_plugins=[],
            components=spec.Components(
                security_schemes={"key": spec.SecurityScheme("http", scheme="bearer")}
            ),
            security=[{"key": []}, {}],
        ),
    )


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles them."""
        yield


async def serve_http(
    parts: Components, watchdog: Watchdog, keys: ApiKeys, listener: socket.socket
) -> None:
    requests, history = RequestMetrics(), SampleHistory(parts)
    app = _application(parts, {"watchdog": watchdog, "requests": requests, "history": history})
    config = uvicorn.Config(
        monitoring_routes.Timing(Guard(app, keys), requests, {route.path for route in app.routes}),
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
