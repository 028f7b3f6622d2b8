"""The routes that change the store."""

from typing import Any

import msgspec
from litestar import Request, Response, delete, post, put
from litestar.exceptions import ClientException
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import ResponseSpec
from litestar.params import FromQuery

from matinee.http.bodies import body_of, records_of
from matinee.http.parameters import IdParameter
from matinee.recommender.schema.decoding import decode
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import Event, EventType, Scale
from matinee.recommender.schema.items import ItemPatch
from matinee.service.schema_changes import SchemaChanges
from matinee.service.waits import Waits
from matinee.service.writes import BadRecord, Writes
from matinee.store.changelog import Changelog, Rejection
from matinee.workers.waiting import if_answered


class Taken(msgspec.Struct, omit_defaults=True):
    """`expired` counts those of the accepted that are too old for `retention` to keep."""

    accepted: int
    expired: int = 0


class Declaration(msgspec.Struct, forbid_unknown_fields=True):
    scale: Scale | None = None
    types: dict[str, EventType] = {}


class NewScale(msgspec.Struct, forbid_unknown_fields=True):
    scale: Scale


class Rescaled(msgspec.Struct):
    """`recovered` counts the ratings that the old scale refused, and that are now taken in."""

    scale: Scale
    recovered: int


class NothingStored(msgspec.Struct):
    forgotten: bool
    detail: str


_DECLARATION, _NEW_SCALE = msgspec.json.Decoder(Declaration), msgspec.json.Decoder(NewScale)
_WRITES = ("/v1/events", "/v1/items")


def routes(writes: Writes, waits: Waits, schema: SchemaChanges) -> list[HTTPRouteHandler]:
    @post("/v1/events", status_code=200, opt={"body": Event | list[Event]})
    async def post_events(request: Request, wait: FromQuery[bool] = False) -> Taken:
        """One event, an array or JSON Lines: all are kept durably, or none is taken.

        With `wait`, the reply comes once fresh and stored lists reflect them.
        """
        records = records_of(await body_of(request))
        return Taken(len(records), await writes.send("events", records, wait))

    @post("/v1/items", status_code=200, opt={"body": ItemPatch | list[ItemPatch]})
    async def post_items(request: Request, wait: FromQuery[bool] = False) -> Taken:
        """Merge patches for the catalogue, sent as events are."""
        records = records_of(await body_of(request))
        await writes.send("items", records, wait)
        return Taken(len(records))

    @post("/v1/settle", status_code=204)
    async def settle() -> None:
        """Wait until all that was sent so far is applied and its lists are written."""
        await waits.settle()

    @delete(
        "/v1/users",
        status_code=200,
        responses={204: ResponseSpec(None, description="The user's history is gone")},
    )
    async def forget(user: IdParameter) -> Response[NothingStored | None]:
        """Erase a user's history. The reply is 204 once it is gone, or 200 if there was none."""
        if await writes.forget(user):
            return Response(None, status_code=204)
        return Response(NothingStored(False, f"nothing was stored under the id {user!r}"))

    @post("/v1/rescale", status_code=200, opt={"body": NewScale})
    async def rescale(request: Request) -> Rescaled:
        """Correct the store's scale, and take in what the old one refused where Kafka has it."""
        scale = decode(_NEW_SCALE, await body_of(request)).scale
        return Rescaled(scale, await schema.rescale(scale))

    @put("/v1/facts", opt={"body": Declaration})
    async def declare(request: Request) -> Declaration:
        """Fix the scale unless it is fixed, and add event types. The reply is what then holds."""
        wanted = decode(_DECLARATION, await body_of(request))
        facts = await schema.declare(wanted.scale, wanted.types)
        return Declaration(facts.scale, facts.types)

    return [post_events, post_items, settle, forget, rescale, declare]


async def count_refusal(changelog: Changelog, error: Exception, scope: Any) -> None:
    """A refused write counts as its bad records, or as one if it could not be read that far."""
    wrong = isinstance(error, BadInput | ClientException)
    if wrong and scope["method"] == "POST" and scope["path"] in _WRITES:
        reasons = error.reasons if isinstance(error, BadRecord) else {0: str(error)}
        call = f"POST {scope['path']}"
        rejections = [Rejection.of(reason, call, -1, at) for at, reason in sorted(reasons.items())]
        await if_answered(changelog.note_rejections(rejections))
