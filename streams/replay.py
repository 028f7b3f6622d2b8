"""What the store should hold, worked out again from the topics."""

from collections import defaultdict

import msgspec

from matinee.recommender.live.intake import Rules, apply_patches, read_patches
from matinee.recommender.schema.items import Item
from matinee.streams.broker import Broker
from matinee.streams.clock import now_ms
from matinee.streams.read_times import ReadTimes


class _Rejected(msgspec.Struct):
    topic: str
    partition: int
    offset: int
    reason: str


class TopicReplay:
    """Reads up to the ends that the topics had when `read` began."""

    def __init__(self, broker: Broker, rules: Rules) -> None:
        self._broker, self._rules = broker, rules
        self.profiles: defaultdict[bytes, bytearray] = defaultdict(bytearray)
        self.items: dict[str, Item] = {}
        self.ends: dict[int, int] = {}
        self.items_end = 0
        # Whether the topics still start at their first record.
        self.complete = True

    async def read(self) -> None:
        broker, topics = self._broker, self._broker.topics
        ratings = await broker.ends(await broker.partitions(topics.ratings))
        items = await broker.ends(await broker.partitions(topics.items))
        self.ends = {place.partition: end for place, end in ratings.items()}
        self.items_end = sum(items.values())
        self.complete = not any((await broker.beginnings([*ratings, *items])).values())
        skipped = await self._over_the_limit()
        times, now = ReadTimes(broker), now_ms()
        await times.load({})
        async for records in broker.read(ratings):
            times.restore(topics.ratings, records)
            if skipped:
                records = [r for r in records if (r.partition, r.offset) not in skipped]
            for user, packed in self._rules.pack(records, now).profiles.items():
                self.profiles[user] += packed
        async for records in broker.read(items):
            times.restore(topics.items, records)
            apply_patches(self.items, read_patches(records)[0], now)

    async def _over_the_limit(self) -> set[tuple[int, int]]:
        """The one kind of refusal that a record alone does not show."""
        topics, found = self._broker.topics, set()
        async for records in self._broker.read_all(topics.rejected):
            for record in records:
                if record.value and b"history_limit" in record.value:
                    rejected = msgspec.json.decode(record.value, type=_Rejected)
                    if rejected.topic == topics.ratings and "history_limit" in rejected.reason:
                        found.add((rejected.partition, rejected.offset))
        return found
