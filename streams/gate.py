"""The rules that events are held to, and the fixing of the scale by the first rating."""

import time
from collections.abc import Container, Sequence

import msgspec

from recommender.errors import MatineeError
from recommender.events import DEFAULT_TYPES, EventType, Scale
from recommender.intake import Delivered, Packed, Rules
from recommender.tuning import Tuning
from store.database import Facts, Store
from streams.broker import Broker


class _Fact(msgspec.Struct, omit_defaults=True):
    """A record of the facts topic. The first scale holds, and each type's last definition."""

    scale: Scale | None = None
    types: dict[str, EventType] = {}


class Gate:
    """With Kafka, facts go to a topic before the store, so that a rebuild restores them first."""

    def __init__(
        self, store: Store, broker: Broker | None, tuning: Tuning, first_scale: Scale
    ) -> None:
        self._store, self._broker, self._tuning = store, broker, tuning
        self._first_scale = first_scale
        self._born = 0
        self.facts = Facts(None, {})

    @property
    def rules(self) -> Rules:
        own = self.facts.types | self._tuning.types
        types = msgspec.structs.replace(self._tuning, types=own).event_types
        return Rules(self.facts.scale or self._first_scale, types, self._born)

    async def refresh(self) -> None:
        """Take up what other processes fixed, and put back what an emptied store has lost."""
        stored = await self._store.facts()
        if (self.facts.scale and not stored.scale) or self.facts.types.keys() - stored.types.keys():
            stored = await self._store.record(self.facts)
        self.facts = stored

    async def declare(
        self, scale: Scale | None = None, types: dict[str, EventType] | None = None
    ) -> Facts:
        """Fix the scale unless it is fixed, and add event types. Returns what then holds."""
        types = {**(types or {}), **self._tuning.types}
        own_types = {name: kind for name, kind in types.items() if name not in DEFAULT_TYPES}
        await self.refresh()
        wanted = Facts(self.facts.scale or scale, own_types)
        if self._broker:
            wanted = await self._agree(self._broker, wanted)
        self.facts = await self._store.record(wanted)
        if wanted.scale and self._broker and self.facts.scale != wanted.scale:
            raise MatineeError(
                f"the store's scale is {self.facts.scale} and the topics' is {wanted.scale}, so"
                " they do not belong together: check the namespace, --kafka and --redis"
            )
        return self.facts

    async def _agree(self, broker: Broker, wanted: Facts) -> Facts:
        while True:
            scale, types, born = None, dict[str, EventType](), None
            async for records in broker.read_all(broker.topics.facts):
                for record in records:
                    try:
                        fact = msgspec.json.decode(record.value or b"", type=_Fact)
                    except ValueError:
                        continue
                    scale, types = scale or fact.scale, types | fact.types
                    born = born or record.timestamp
            news = _Fact(
                None if scale else wanted.scale,
                {name: kind for name, kind in wanted.types.items() if types.get(name) != kind},
            )
            if born and news == _Fact():
                self._born = born
                return Facts(scale, types)
            await broker.publish(broker.topics.facts, [(b"", msgspec.json.encode(news))])

    async def pack(
        self, records: Sequence[Delivered], full: Container[bytes], all_or_none: bool = False
    ) -> Packed:
        rules, now = self.rules, int(time.time() * 1000)
        packed = rules.pack(records, now, full)
        if packed.refused or (packed.has_stars and not self.facts.scale):
            await self.refresh()
            if self.rules != rules:
                return await self.pack(records, full, all_or_none)
        if packed.has_stars and not self.facts.scale and not (all_or_none and packed.refused):
            await self.declare(self._first_scale)
            if self.rules != rules:
                return await self.pack(records, full, all_or_none)
        return packed
