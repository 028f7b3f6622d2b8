"""Where reading resumes, and whether the topics are still the ones that the store was fed from."""

import logging
from collections.abc import Sequence

from aiokafka import TopicPartition

from matinee.recommender.schema.errors import MatineeError
from matinee.store.changelog import Progress, applied_offsets
from matinee.store.database import Store
from matinee.streams.batch import Batch, Work
from matinee.streams.broker import Broker
from matinee.streams.clock import now_ms
from matinee.streams.lookup import MAX_AGE_MS

log = logging.getLogger(__name__)

_REMEDY = (
    "To go on with what the store and the topic still hold, start once with"
    " MATINEE_ACCEPT_LOST_RECORDS=true; or restore a backup into a new namespace"
)


class OffsetTracker:
    def __init__(self, store: Store, broker: Broker, accept_loss: bool) -> None:
        self._store, self._broker, self._accept_loss = store, broker, accept_loss
        keys, topics = store.keys, broker.topics
        self._streams = {topics.ratings: range(keys.shards), topics.items: [keys.catalogue_stream]}

    def applied(self, progress: Sequence[Progress]) -> dict[TopicPartition, int]:
        return {
            TopicPartition(topic, partition): offset
            for topic, streams in self._streams.items()
            for partition, offset in applied_offsets([progress[s] for s in streams]).items()
        }

    async def ends(self) -> dict[TopicPartition, int]:
        return await self._broker.ends(await self._broker.partitions(*self._streams))

    async def resume(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        await self.audit()
        applied = self.applied(await self._store.changelog.progress())
        offsets = {p: applied.get(p, 0) for p in partitions if p.topic in self._streams}
        if requests := [p for p in partitions if p not in offsets]:
            ends = await self._broker.ends(requests)
            recent = await self._broker.first_since(requests, now_ms() - MAX_AGE_MS)
            answered = await self._broker.committed(requests)
            for p in requests:
                first = recent[p][0] if p in recent else ends[p]
                offsets[p] = min(max(first, answered.get(p, 0)), ends[p])
        return offsets

    def auditing(self, work: Work) -> Work:
        """Audits before a partition's first record is stored, so as to know that record again."""

        async def audited(batch: Batch) -> None:
            if any(span.start == 0 < span.end for span in batch.spans):
                await self.audit()
            await work(batch)

        return audited

    async def audit(self) -> None:
        """Raise if records were lost before they were read, or a topic was recreated."""
        broker, store = self._broker, self._store
        # In this order, an agent that works meanwhile, even on a new partition, fails no check.
        beginnings = await broker.beginnings(await broker.partitions(*self._streams))
        applied = self.applied(await store.changelog.progress())
        partitions = await broker.partitions(*self._streams)
        ends, firsts = await broker.ends(partitions), await broker.first_since(partitions, 0)
        known = {topic: await store.first_records(topic) for topic in self._streams}
        for place in sorted({*partitions, *applied}):
            topic, partition = place
            offset, beginning = applied.get(place, 0), beginnings.get(place, 0)
            first, mark = firsts.get(place), known[topic].get(partition)
            where = f"partition {partition} of {topic}"
            if offset > ends.get(place, 0) or (first and mark and first != mark >= (first[0], 0)):
                problem = f"{where} is not the one that the store has read: it was recreated or cut"
            elif offset < beginning:
                problem = f"offsets {offset} to {beginning - 1} of {where} were deleted unread"
            else:
                problem = None
            if problem and not self._accept_loss:
                raise MatineeError(f"{problem}. {_REMEDY}")
            if problem:
                log.warning("Going on although %s", problem)
                await store.note_lost_records()
                await store.changelog.set_offset(self._streams[topic], partition, beginning)
            if first != mark and (first or problem):
                await store.set_first_record(topic, partition, first or (-1, 0))
