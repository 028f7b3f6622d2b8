"""A streaming recommender. `Recommender` runs in process; `Client` calls a running service."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AccessDenied",
    "AsyncClient",
    "BadInput",
    "Client",
    "Entry",
    "InvalidRequest",
    "ItemList",
    "MatineeError",
    "Prediction",
    "Reason",
    "Recommender",
    "RequestError",
    "ServiceUnavailable",
    "Status",
    "Unavailable",
    "Why",
]

# Names load on first use, so that the command line is quick and a client needs no numba.
if TYPE_CHECKING:
    from matinee.api.clients import AsyncClient, Client
    from matinee.api.errors import AccessDenied, InvalidRequest, RequestError, ServiceUnavailable
    from matinee.api.recommender import Recommender
    from matinee.recommender.schema.errors import BadInput, MatineeError, Unavailable
    from matinee.recommender.schema.query import Entry, ItemList, Prediction, Reason, Why
    from matinee.recommender.schema.status import Status

    __version__: str
else:
    _MODULES = ("recommender.schema.query", "api.errors", "api.clients")

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("matinee")
        if name not in __all__:
            raise AttributeError(f"module 'matinee' has no attribute {name!r}")
        paths = ["api.recommender"] if name == "Recommender" else _MODULES
        modules = (import_module(f"matinee.{path}") for path in paths)
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
