"""The work of the ratings and catalogue agents.

A batch goes through these steps:

1. Decode it. Unusable records go to the rejected topic, which acknowledges them first.
   So does the topic of reading times, for records whose own time is ahead.
2. Write it to the store, which advances its own offsets in the same atomic steps.
3. Only then finish it.

After a crash at any point, reading resumes from the store's offsets. Records that come a second
time change nothing: ratings merge idempotently, and patches below the store's offset are skipped.
"""

from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass

import msgspec
from aiokafka import TopicPartition

from matinee.recommender.live.intake import (
    Packed,
    Record,
    Refusal,
    apply_patches,
    has_own_time,
    read_patches,
)
from matinee.store.changelog import Behind, Rejection, applied_offsets
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.streams.batch import Batch
from matinee.streams.broker import Broker
from matinee.streams.clock import now_ms
from matinee.streams.consumer import Resume
from matinee.streams.read_times import ReadTimes
from matinee.streams.validator import EventValidator

_REJECTED_VALUE_BYTES = 8000
_SHARD_STREAMS, _CATALOGUE_STREAM = slice(-2), slice(-1, None)


@dataclass(frozen=True)
class Hooks:
    """What the ratings agent tells, and asks of, the rest of its process."""

    full_users: Callable[[], Container[bytes]]
    # Called with the number of records newly taken, and of those still to be stored.
    note_backlog: Callable[[int, int], None]
    # Called just before a batch is stored; what it returns is called if the batch was new.
    observe: Callable[[Packed], Awaitable[Callable[[], Awaitable[None]] | None]]


class Ingest:
    def __init__(
        self, store: Store, broker: Broker | None, validator: EventValidator, hooks: Hooks
    ) -> None:
        self._store, self._broker, self._validator, self._hooks = store, broker, validator, hooks
        self._read_times = ReadTimes(broker) if broker else None

    async def resume(
        self, find_offsets: Resume, partitions: list[TopicPartition]
    ) -> dict[TopicPartition, int]:
        """Prepare to read these partitions, and return the offsets to read from."""
        # An emptied store gets its format and its scale back before any record.
        await with_retries(self._store.check)
        await with_retries(self._validator.declare)
        offsets = await with_retries(lambda: find_offsets(partitions))
        if times := self._read_times:
            await with_retries(lambda: times.load(offsets))
        return offsets

    async def ratings(self, batch: Batch) -> None:
        hooks, pending = self._hooks, len(batch.records) + batch.waiting
        hooks.note_backlog(len(batch.records), batch.waiting)
        now = self._first_read(batch)
        packed = await self._validator.pack(batch.records, now, hooks.full_users())
        # A rating outside the scale needs its time too, in case `rescale` takes it in later.
        outside = [record for record, _ in packed.outside if not has_own_time(record, now)]
        await self._note_undated(batch, packed.undated + outside, now, _SHARD_STREAMS)
        rejections = await reject(self._broker, batch.topic, packed.refused)
        observed = await hooks.observe(packed)
        hooks.note_backlog(0, pending)
        # First, so that whoever reads an account finds the guest of every stored merge.
        await self._store.profiles.add_links(packed.links)
        new = await self._store.profiles.append(
            packed.profiles, len(packed.users), batch.spans, rejections
        )
        hooks.note_backlog(0, pending)
        if new:
            await self._validator.count(packed)
            if observed:
                await observed()

    async def items(self, batch: Batch) -> None:
        now = self._first_read(batch)
        undated = [record for record in batch.records if not has_own_time(record, now)]
        await self._note_undated(batch, undated, now, _CATALOGUE_STREAM)
        patches, undecodable = read_patches(batch.records, self._validator.rules.upgraded)
        ids = list({str(patch.item) for _, patch in patches})
        while True:
            progress, items = await self._store.catalogue.get(ids)
            fresh = [p for p in patches if p[0].offset >= progress.offsets.get(p[0].partition, 0)]
            refused = undecodable + apply_patches(items, fresh, now)
            rejections = await reject(self._broker, batch.topic, refused)
            named = {str(patch.item) for _, patch in fresh}
            changed = [item for item in items.values() if item.item in named]
            if await self._store.catalogue.put(changed, progress, batch.spans, rejections):
                return

    def _first_read(self, batch: Batch) -> int:
        """Now, in ms. Records that have been read before are given that time instead."""
        if self._read_times:
            self._read_times.restore(batch.topic, batch.records)
        return now_ms()

    async def _note_undated(
        self, batch: Batch, undated: list[Record], now: int, streams: slice
    ) -> None:
        if self._read_times and (new := [record for record in undated if not record.read]):
            applied = applied_offsets((await self._store.changelog.progress())[streams])
            # After a rebalance, another agent may have dated and stored them already.
            if any(record.offset < applied.get(record.partition, 0) for record in new):
                raise Behind
            await self._read_times.note(batch.topic, new, now)


async def reject(broker: Broker | None, topic: str, refused: list[Refusal]) -> list[Rejection]:
    """Put the records on the rejected topic, and return what the store keeps of them."""
    rejections, dead_letters = [], []
    for record, reason in refused:
        where = {"topic": topic, "partition": record.partition, "offset": record.offset}
        rejections.append(Rejection.of(reason, topic, record.partition, record.offset))
        reason = rejections[-1].reason
        # Cut again, since each replacement character takes three bytes.
        text = (record.value or b"")[:_REJECTED_VALUE_BYTES].decode(errors="replace")
        value = text.encode()[:_REJECTED_VALUE_BYTES].decode(errors="ignore")
        dead_letters.append((b"", msgspec.json.encode({"reason": reason, **where, "value": value})))
    if broker and dead_letters:
        await broker.publish(broker.topics.rejected, dead_letters)
    return rejections
