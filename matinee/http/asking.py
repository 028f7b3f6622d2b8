"""The routes that read."""

from typing import Annotated, Any

import msgspec
from litestar import Request, get, post
from litestar.exceptions import NotFoundException
from litestar.params import FromQuery, QueryParameter

from matinee.http.bodies import body_of
from matinee.http.wiring import Count, IdParameter, operations
from recommender.content.search import Found, find_titles
from recommender.decoding import decode
from recommender.errors import BadInput
from recommender.items import Item
from recommender.query import ItemList, Prediction, Query, SimilarBy, Why
from workers.view import HistoryEntry

_QUERY, _ANY = msgspec.json.Decoder(Query), msgspec.json.Decoder()
_QUERY_BYTES = 8 * 1024 * 1024
_LISTS, _AS_JSON = ("users", "exclude"), ("ratings", "prefer", "where")


class Matches(msgspec.Struct):
    """`is_id` is true when the text is itself the id of a known item."""

    is_id: bool
    matches: list[Found]


class ItemFacts(msgspec.Struct):
    entry: Item
    events: int


class UserFacts(msgspec.Struct):
    """`history` is the newest of the user's `events`."""

    user: str
    events: int
    variant: str | None
    history: list[HistoryEntry]


@get("/v1/recommendations", opt={"query": Query, "as_json": _AS_JSON})
async def get_recommendations(request: Request) -> ItemList:
    """A fresh list. Repeat `users` and `exclude`; give `ratings`, `prefer` and `where` as JSON."""
    view, fields = operations(request).view, dict[str, Any]()
    for name, value in request.query_params.multi_items():
        if name in _LISTS:
            known = view.state.users if name == "users" else view.state.items
            # Commas separate ids, except in an id that is known to hold them.
            parts = [value] if value in known.numbers else value.split(",")
            fields.setdefault(name, []).extend(filter(None, parts))
        elif name in _AS_JSON:
            try:
                fields[name] = decode(_ANY, value.encode())
            except BadInput as error:
                raise BadInput(f"`{name}` must be a JSON object: {error}") from None
        else:
            fields[name] = value
    try:
        query = msgspec.convert(fields, Query, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(str(error)) from None
    return view.recommend(query)


@post("/v1/recommendations", status_code=200, opt={"body": Query})
async def post_recommendations(request: Request) -> ItemList:
    """A fresh list, for the whole query as JSON."""
    body = await body_of(request, _QUERY_BYTES)
    return operations(request).view.recommend(decode(_QUERY, body or b"{}", _QUERY_BYTES))


@get("/v1/similar")
async def similar(
    request: Request,
    item: IdParameter,
    n: Count = 10,
    by: FromQuery[SimilarBy] = "hybrid",
    attributes: FromQuery[list[str] | None] = None,
) -> ItemList:
    """The item's nearest. `attributes` limits content to those, repeated or with commas."""
    names = [
        name.strip() for value in attributes or () for name in value.split(",") if name.strip()
    ]
    return operations(request).view.similar(item, n, by, names)


@get("/v1/predict")
async def predict(
    request: Request,
    item: IdParameter,
    user: FromQuery[str | None] = None,
    method: FromQuery[str] = "rsvd",
) -> Prediction:
    """A predicted rating. With no user, the item's mean, or an estimate from its attributes."""
    return operations(request).view.engine.predict(user, item, method)


@get("/v1/why")
async def why(request: Request, user: IdParameter, item: IdParameter) -> Why:
    """Why the item is, or is not, on the user's hybrid list."""
    view = operations(request).view
    return view.engines[view.recipe(user).model].why(user, item)


@get("/v1/search")
async def search(
    request: Request, q: Annotated[str, QueryParameter(max_length=2000)], n: Count = 10
) -> Matches:
    """Items by title."""
    view = operations(request).view
    return Matches(view.number_of(q) is not None, find_titles(view.content, q, n))


@get("/v1/items", raises=[NotFoundException])
async def item_facts(request: Request, item: IdParameter) -> ItemFacts:
    """An item's catalogue entry, and how many users have an event for it."""
    view = operations(request).view
    if (number := view.number_of(item)) is None:
        raise NotFoundException("there is no such item")
    stats = view.state.item_stats[number]
    entry = view.state.catalogue[number] or Item(item, deleted=bool(stats["withheld"]))
    return ItemFacts(entry, int(stats["count"]))


@get("/v1/users")
async def user_facts(request: Request, user: IdParameter, n: Count = 100) -> UserFacts:
    """What stands for a user, newest first."""
    view = operations(request).view
    events, history = view.history(user, n)
    return UserFacts(user, events, view.recipe(user).variant, history)


ROUTES = [
    get_recommendations,
    post_recommendations,
    similar,
    predict,
    why,
    search,
    item_facts,
    user_facts,
]
