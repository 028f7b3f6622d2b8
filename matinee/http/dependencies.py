"""What route handlers share."""

from typing import Annotated, Any

from litestar import Request
from litestar.params import QueryParameter

from matinee.recommender.schema import limits
from matinee.service.operations import Operations

IdParameter = Annotated[str, QueryParameter(min_length=1, max_length=limits.ID_BYTES)]
Count = Annotated[int, QueryParameter(ge=1, le=limits.LIST_LENGTH)]


def operations(request: Request[Any, Any, Any]) -> Operations:
    return request.app.state.operations
