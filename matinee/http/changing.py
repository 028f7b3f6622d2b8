"""The routes that change the store."""

import msgspec
from litestar import Request, delete, post, put
from litestar.params import FromQuery

from matinee.http.bodies import body_of, records_of
from matinee.http.wiring import IdParameter, operations
from recommender import limits
from recommender.decoding import decode
from recommender.errors import BadInput
from recommender.events import Event, EventType, Scale
from recommender.items import ItemPatch
from recommender.live.kinds import Kinds
from recommender.tuning import Tuning


class Taken(msgspec.Struct):
    accepted: int


class Declaration(msgspec.Struct, forbid_unknown_fields=True):
    scale: Scale | None = None
    types: dict[str, EventType] = {}


_DECLARATION = msgspec.json.Decoder(Declaration)


@post("/v1/events", status_code=200, opt={"body": Event | list[Event]})
async def post_events(request: Request, wait: FromQuery[bool] = False) -> Taken:
    """One event, an array or JSON Lines: all are kept durably, or none is taken.

    With `wait`, the reply comes once fresh and stored lists reflect them.
    """
    records = records_of(await body_of(request))
    await operations(request).take("events", records, wait)
    return Taken(len(records))


@post("/v1/items", status_code=200, opt={"body": ItemPatch | list[ItemPatch]})
async def post_items(request: Request, wait: FromQuery[bool] = False) -> Taken:
    """Merge patches for the catalogue, sent as events are."""
    records = records_of(await body_of(request))
    await operations(request).take("items", records, wait)
    return Taken(len(records))


@post("/v1/settle", status_code=204)
async def settle(request: Request) -> None:
    """Wait until all that was sent so far is applied and its lists are written."""
    await operations(request).settle()


@delete("/v1/users")
async def forget(request: Request, user: IdParameter) -> None:
    """Erase a user's history. The reply comes once it is gone from Redis and every process."""
    await operations(request).forget(user)


@put("/v1/facts", opt={"body": Declaration})
async def declare(request: Request) -> Declaration:
    """Fix the scale unless it is fixed, and add event types. The reply is what then holds."""
    wanted, gate = decode(_DECLARATION, await body_of(request)), operations(request).parts.gate
    types = wanted.types | gate.rules.types
    if len(types) > limits.EVENT_TYPES:
        raise BadInput(f"there may be at most {limits.EVENT_TYPES} event types")
    # Refused now, as every process would fail on a bad table later.
    Kinds(Tuning(types=types).event_types, gate.rules.scale)
    facts = await gate.declare(wanted.scale, types)
    return Declaration(facts.scale, facts.types)


ROUTES = [post_events, post_items, settle, forget, declare]
