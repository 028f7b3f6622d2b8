"""The web server."""

import contextlib
import logging
import socket
from collections.abc import Container, Iterator
from importlib.metadata import version
from time import perf_counter
from typing import Any

import uvicorn
from litestar import Litestar, Request, Response, get
from litestar.exceptions import HTTPException
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig, spec
from litestar.types import AfterExceptionHookHandler

from matinee.http.access import ApiKeys, Guard
from matinee.http.bodies import TooLarge
from matinee.http.parameters import refuse_unknown
from matinee.http.schema import openapi
from matinee.recommender.schema.errors import BadInput, MatineeError, Unavailable
from matinee.service.metrics import RequestMetrics
from matinee.service.writes import BadRecord

log = logging.getLogger(__name__)

_METHODS = frozenset({"GET", "POST", "PUT", "DELETE"})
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


class _Timing:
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
            self._requests.observe(
                method if method in _METHODS else "other",
                path if path in self._routes else "other",
                status,
                perf_counter() - started,
            )


def _application(routes: list[HTTPRouteHandler], on_error: AfterExceptionHookHandler) -> Litestar:
    return Litestar(
        [schema, *routes],
        exception_handlers={Exception: _refusal},
        before_request=refuse_unknown,
        after_exception=[on_error],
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
    routes: list[HTTPRouteHandler],
    on_error: AfterExceptionHookHandler,
    requests: RequestMetrics,
    keys: ApiKeys,
    listener: socket.socket,
) -> None:
    app = _application(routes, on_error)
    config = uvicorn.Config(
        _Timing(Guard(app, keys), requests, {route.path for route in app.routes}),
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
