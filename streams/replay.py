"""What the store should hold, worked out again from the topics."""

import msgspec

from matinee.recommender.live.intake import Rules, apply_patches, read_patches
from matinee.recommender.schema.items import Item
from matinee.streams.broker import Broker
from matinee.streams.clock import now_ms
from matinee.streams.read_times import ReadTimes
from matinee.streams.spill import Spill


class _Rejected(msgspec.Struct):
    topic: str
    partition: int
    offset: int
    reason: str


class TopicReplay:
    """Reads up to the ends that the topics had when `read` began. The profiles go to `spill`."""

    def __init__(self, broker: Broker, rules: Rules, spill: Spill) -> None:
        self._broker, self._rules, self.spill = broker, rules, spill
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
        await self._skip_over_the_limit()
        times, now = ReadTimes(broker), now_ms()
        await times.load({})
        async for records in broker.read(ratings):
            times.restore(topics.ratings, records)
            await self.spill.add(
                self._rules.pack(await self.spill.unskipped(records), now).profiles
            )
        await self.spill.finish()
        async for records in broker.read(items):
            times.restore(topics.items, records)
            apply_patches(self.items, read_patches(records, self._rules.upgraded)[0], now)

    async def _skip_over_the_limit(self) -> None:
        """The one kind of refusal that a record alone does not show."""
        topics = self._broker.topics
        async for records in self._broker.read_all(topics.rejected):
            await self.spill.skip(
                [
                    (rejected.partition, rejected.offset)
                    for record in records
                    if record.value and b"history_limit" in record.value
                    for rejected in [msgspec.json.decode(record.value, type=_Rejected)]
                    if rejected.topic == topics.ratings and "history_limit" in rejected.reason
                ]
            )
