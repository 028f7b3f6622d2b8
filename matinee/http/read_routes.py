"""The routes that read."""

from functools import partial
from typing import Annotated

import msgspec
from litestar import Request, get, post
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromQuery, QueryParameter

from matinee.http.access import is_read_only
from matinee.http.bodies import body_of
from matinee.http.parameters import Count, IdParameter, query_in_url
from matinee.recommender.content.search import Found, find_titles
from matinee.recommender.ranking.explain import without_opinions
from matinee.recommender.schema.decoding import decode
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import ItemList, Prediction, Query, SimilarQuery, Why
from matinee.workers.replica import Replica
from matinee.workers.serving_state import HistoryEntry, ServingState

_QUERY, _SIMILAR = msgspec.json.Decoder(Query), msgspec.json.Decoder(SimilarQuery)
_QUERY_BYTES = 8 * 1024 * 1024


class SearchResult(msgspec.Struct):
    """`is_id` is true when the text is itself the id of a known item."""

    is_id: bool
    matches: list[Found]


class ItemDetails(msgspec.Struct):
    entry: Item
    events: int


class UserDetails(msgspec.Struct):
    """`history` is the newest of the user's `events`."""

    user: str
    events: int
    variant: str | None
    history: list[HistoryEntry]


def routes(replica: Replica) -> list[HTTPRouteHandler]:
    @get("/v1/recommendations", opt={"query": Query})
    async def get_recommendations(request: Request) -> ItemList:
        """A fresh list. Repeat `users` and `exclude`; `ratings`, `prefer` and `where` are JSON."""
        serving = replica.serving
        return await _recommend(request, serving, await query_in_url(request, serving, Query))

    @post("/v1/recommendations", status_code=200, opt={"body": Query})
    async def post_recommendations(request: Request) -> ItemList:
        """A fresh list, for the whole query as JSON."""
        body = await body_of(request, _QUERY_BYTES)
        query = decode(_QUERY, body or b"{}", _QUERY_BYTES)
        return await _recommend(request, replica.serving, query)

    @get("/v1/similar", opt={"query": SimilarQuery})
    async def get_similar(request: Request) -> ItemList:
        """The item's nearest. Repeat `attributes` and `exclude`, and give `where` as JSON."""
        serving = replica.serving
        return await _similar(serving, await query_in_url(request, serving, SimilarQuery))

    @post("/v1/similar", status_code=200, opt={"body": SimilarQuery})
    async def post_similar(request: Request) -> ItemList:
        """The item's nearest, for the whole query as JSON."""
        body = await body_of(request, _QUERY_BYTES)
        return await _similar(replica.serving, decode(_SIMILAR, body, _QUERY_BYTES))

    @get("/v1/predict")
    async def predict(
        item: IdParameter, user: FromQuery[str | None] = None, method: FromQuery[str] = "rsvd"
    ) -> Prediction:
        """A predicted rating. With no user, the item's mean, or an estimate from its attributes."""
        serving, users = replica.serving, [] if user is None else [user]
        return await serving.answer(partial(serving.engine.predict, user, item, method), users)

    @get("/v1/why")
    async def why(user: IdParameter, item: IdParameter) -> Why:
        """Why the item is, or is not, on the user's hybrid list."""
        serving = replica.serving
        engine = serving.engines[serving.variant_config(user).model]
        return await serving.answer(partial(engine.why, user, item), [user])

    @get("/v1/search")
    async def search(
        q: Annotated[str, QueryParameter(max_length=2000)], n: Count = 10
    ) -> SearchResult:
        """Items by title."""
        serving = replica.serving
        return SearchResult(serving.number_of(q) is not None, find_titles(serving.content, q, n))

    @get("/v1/items", raises=[NotFoundException])
    async def item_facts(item: IdParameter) -> ItemDetails:
        """An item's catalogue entry, and how many users have an event for it."""
        serving = replica.serving
        if (number := serving.number_of(item)) is None:
            raise NotFoundException("there is no such item")
        stats = serving.state.item_stats[number]
        entry = serving.state.catalogue[number] or Item(item, deleted=bool(stats["withheld"]))
        return ItemDetails(entry.visible(), int(stats["count"]))

    @get("/v1/users")
    async def user_facts(user: IdParameter, n: Count = 100) -> UserDetails:
        """What stands for a user, newest first."""
        serving = replica.serving
        events, history = await serving.answer(partial(serving.history, user, n), [user])
        return UserDetails(user, events, serving.variant_config(user).variant, history)

    return [
        get_recommendations,
        post_recommendations,
        get_similar,
        post_similar,
        predict,
        why,
        search,
        item_facts,
        user_facts,
    ]


async def _recommend(request: Request, serving: ServingState, query: Query) -> ItemList:
    found = await serving.fresh_list(query)
    if query.explain and query.members and is_read_only(request.scope):
        for entry in found.items:
            entry.because = without_opinions(entry.because or [])
    return found


async def _similar(serving: ServingState, query: SimilarQuery) -> ItemList:
    return serving.stamped(await serving.answer(partial(serving.engine.similar, query)))
