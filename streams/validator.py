"""Validating events against the store's scale and event types, and declaring those."""

import time
from collections.abc import Container, Sequence

import msgspec

from matinee.recommender.live.intake import Packed, Record, Rules
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.schema.events import DEFAULT_TYPES, EventType, Scale
from matinee.store.database import FORMAT, Store, StoreSchema
from matinee.streams.broker import Broker
from matinee.streams.clock import now_ms

_COUNT_EVERY_SECONDS = 1.0


class _Fact(msgspec.Struct, omit_defaults=True):
    """A record of the facts topic. Each type's last definition holds, and the last cutoff.

    So does the first scale, until one comes that `replaces` it. Each `format` is noted once.
    """

    scale: Scale | None = None
    replaces: Scale | None = None
    types: dict[str, EventType] = {}
    cutoff: int | None = None
    format: int = 1


class EventValidator:
    """With Kafka, facts go to a topic before the store, so that a rebuild restores them first."""

    def __init__(
        self, store: Store, broker: Broker | None, model_config: ModelConfig, first_scale: Scale
    ) -> None:
        self._store, self._broker, self._model_config = store, broker, model_config
        self._first_scale = first_scale
        self._first_run = self._upgraded = self._uncounted = self._logged_cutoff = 0
        # Records from before this time, in ms, have expired.
        self.cutoff = 0
        self._counted_at = 0.0
        self.facts = StoreSchema(None, {})

    @property
    def rules(self) -> Rules:
        own = self.facts.types | self._model_config.types
        types = msgspec.structs.replace(self._model_config, types=own).event_types
        return Rules(self.facts.scale or self._first_scale, types, self._first_run, self._upgraded)

    async def refresh(self) -> None:
        """Read what other processes have fixed, and restore what an emptied store has lost."""
        stored = await self._store.facts()
        if (self.facts.scale and not stored.scale) or self.facts.types.keys() - stored.types.keys():
            stored = await self._store.record(self.facts)
        self.cutoff = await self._store.expiry.cutoff()
        known, self.facts = self.facts.scale, stored
        # Another process has changed the scale, or the store has gone back to before that.
        if self._broker and known not in (None, stored.scale):
            await self.declare()

    async def rescale(self, scale: Scale) -> None:
        """The agents then take in what the old scale refused."""
        await self.declare(self._first_scale)
        if (old := self.rules.scale) == scale:
            return
        if self._broker:
            change = msgspec.json.encode(_Fact(scale, old))
            await self._broker.publish(self._broker.topics.facts, [(b"", change)])
        else:
            await self._store.change_scale(old, scale)
        await self.declare()

    async def declare(
        self, scale: Scale | None = None, types: dict[str, EventType] | None = None
    ) -> StoreSchema:
        """Fix the scale unless it is fixed, and add event types. Returns what then holds."""
        types = {**(types or {}), **self._model_config.types}
        own_types = {name: kind for name, kind in types.items() if name not in DEFAULT_TYPES}
        await self.refresh()
        wanted = StoreSchema(self.facts.scale or scale, own_types)
        if self._broker:
            wanted, replaced = await self._sync_topic(self._broker, wanted)
            if wanted.scale and self.facts.scale in replaced - {wanted.scale}:
                await self._store.change_scale(self.rules.scale, wanted.scale)
        # An emptied store, and a new shard, have none. One in the future came from a wrong clock.
        logged = self._logged_cutoff if self._logged_cutoff < now_ms() else 0
        self.cutoff = await self._store.expiry.raise_cutoff(logged)
        self.facts = await self._store.record(wanted)
        if wanted.scale and self._broker and self.facts.scale != wanted.scale:
            raise MatineeError(
                f"the store's scale is {self.facts.scale} and the topics' is {wanted.scale}, so"
                " they do not belong together: check the namespace, --kafka and --redis"
            )
        return self.facts

    async def log_cutoff(self, cutoff: int) -> None:
        """So that a rebuild takes in none of what has expired."""
        if self._broker and cutoff != self._logged_cutoff:
            fact = msgspec.json.encode(_Fact(cutoff=cutoff))
            await self._broker.publish(self._broker.topics.facts, [(b"", fact)])
            self._logged_cutoff = cutoff

    async def _sync_topic(
        self, broker: Broker, wanted: StoreSchema
    ) -> tuple[StoreSchema, set[Scale]]:
        """Publish what the topic lacks. Returns its schema, and the scales that were replaced."""
        while True:
            scale, types, first_run, replaced = None, dict[str, EventType](), None, set()
            cutoff = upgraded = 0
            async for record, fact in broker.read_json(broker.topics.facts, _Fact):
                if fact.replaces:
                    scale = None
                    replaced.add(fact.replaces)
                scale, types = scale or fact.scale, types | fact.types
                cutoff = cutoff if fact.cutoff is None else fact.cutoff
                first_run = first_run or record.timestamp
                upgraded = upgraded or record.timestamp * (fact.format == FORMAT)
            missing = _Fact(
                None if scale else wanted.scale,
                types={
                    name: kind for name, kind in wanted.types.items() if types.get(name) != kind
                },
                format=1 if upgraded else FORMAT,
            )
            if first_run and missing == _Fact():
                self._first_run, self._upgraded, self._logged_cutoff = first_run, upgraded, cutoff
                return StoreSchema(scale, types), replaced
            await broker.publish(broker.topics.facts, [(b"", msgspec.json.encode(missing))])

    async def pack(
        self,
        records: Sequence[Record],
        now: int,
        full: Container[bytes],
        all_or_none: bool = False,
    ) -> Packed:
        rules = self.rules
        packed = rules.pack(records, now, full)
        if packed.refused or (packed.ratings and not self.facts.scale):
            await self.refresh()
        if packed.ratings and not self.facts.scale and not (all_or_none and packed.refused):
            await self.declare(self._first_scale)
        return packed if self.rules == rules else await self.pack(records, now, full, all_or_none)

    async def count(self, packed: Packed) -> None:
        """Keep the store's count of ratings inside and outside the scale."""
        self._uncounted += packed.ratings
        due = self._uncounted and time.monotonic() > self._counted_at + _COUNT_EVERY_SECONDS
        if packed.outside or due:
            inside, self._uncounted, self._counted_at = self._uncounted, 0, time.monotonic()
            await self._store.scales.count(inside, [rating for _, rating in packed.outside])
