"""A URL's parameters: refusing unknown ones, and reading a query from them."""

from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec
from litestar import Request
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from matinee.recommender.schema import limits
from matinee.recommender.schema.decoding import decode, unknown_name
from matinee.recommender.schema.errors import BadInput
from matinee.workers.serving_state import ServingState

T = TypeVar("T")
IdParameter = Annotated[str, QueryParameter(min_length=1, max_length=limits.ID_BYTES)]
Count = Annotated[int, QueryParameter(ge=1, le=limits.LIST_LENGTH)]

AS_JSON = ("ratings", "prefer", "where")
_LISTS = ("users", "exclude", "attributes")
_ANY = msgspec.json.Decoder()


async def refuse_unknown(request: Request) -> None:
    """Other paths than the API's may get anything, from a probe or a cache."""
    if request.scope["query_string"] and request.scope["path"].startswith("/v1/"):
        known = _names(request.route_handler)
        for name in request.query_params:
            if name not in known:
                raise unknown_name(name, known, "parameter")


@cache
def _names(handler: HTTPRouteHandler) -> frozenset[str]:
    if query := handler.opt.get("query"):
        return frozenset(query.__struct_encode_fields__)
    return frozenset(handler.parsed_fn_signature.parameters) - {"request"}


async def query_in_url(request: Request, serving: ServingState, kind: type[T]) -> T:
    fields: dict[str, Any] = {}
    for name, value in request.query_params.multi_items():
        if name in _LISTS:
            # Commas separate ids, except in an id that is known to hold them.
            if name == "users":
                is_one = "," not in value or await serving.knows_user(value)
            else:
                is_one = value in serving.state.items.numbers
            parts = [value] if is_one else value.split(",")
            fields.setdefault(name, []).extend(filter(None, parts))
        elif name in fields:
            raise BadInput(f"`{name}` is given twice")
        elif name in AS_JSON:
            try:
                fields[name] = decode(_ANY, value.encode())
            except BadInput as error:
                raise BadInput(f"`{name}` must be a JSON object: {error}") from None
        else:
            fields[name] = value
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(str(error)) from None
