"""A Faust consumer that hands its agents whole fetches, and resumes from the store's offsets.

Stock Faust spends about 100 µs on each record, resumes from Kafka's committed offsets, reads
aborted transactions and resets lost offsets silently. This is the one file that overrides its
private parts, which is why its version is pinned.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.transport.drivers import aiokafka as driver
from faust.types.tuples import TP, ConsumerMessage

from matinee.recommender.live.intake import Record
from matinee.recommender.schema.errors import MatineeError
from matinee.store.changelog import Span
from matinee.streams.batch import Batch
from matinee.streams.broker import Address

T = TypeVar("T")
Resume = Callable[[list[TopicPartition]], Awaitable[dict[TopicPartition, int]]]

SESSION_SECONDS = 10
_RECORDS_AT_ONCE = 40_000
# An idle topic gets an empty batch this often, which finds a store that has gone back in time.
_IDLE_SECONDS = 2
_NO_POSITION = (errors.OffsetOutOfRangeError, errors.NoOffsetForPartitionError)


def _light_record(_: PartitionRecords, place: TopicPartition, record: Any) -> Record:
    return Record(record.value, record.timestamp, place.partition, record.offset)


# aiokafka's own record has eleven fields, and takes as long to build as an event takes to check.
PartitionRecords._consumer_record = _light_record


class _Thread(driver.AIOKafkaConsumerThread):
    """The methods added here run on the consumer's own event loop."""

    consumer: "BatchConsumer"
    _consumer: AIOKafkaConsumer
    # Odd while partitions are assigned.
    epoch = 0
    # Where the next batch starts in each partition, and the epoch for which that holds.
    cursors: dict[TopicPartition, int]
    cursors_epoch = -1

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        return self.consumer.address.consumer(
            group_id=self.app.conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            auto_offset_reset="none",
            fetch_max_wait_ms=250,
            max_partition_fetch_bytes=256 * 1024,
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            metadata_max_age_ms=5000,
        )

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.epoch += self.epoch % 2
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.epoch += 1 + self.epoch % 2
        await super().on_partitions_assigned(assigned, generation_id)

    async def assigned(self) -> tuple[int, list[TopicPartition]]:
        return self.epoch, list(self._consumer.assignment()) if self.epoch % 2 else []

    async def seek_all(self, epoch: int, offsets: dict[TopicPartition, int]) -> None:
        if epoch == self.epoch and epoch % 2:
            for partition, offset in offsets.items():
                self._consumer.seek(partition, offset)
            self.cursors, self.cursors_epoch = dict(offsets), epoch

    async def fetch(self, report_idle: bool) -> list[Batch] | None:
        """A batch for each topic that has moved, or None if the offset to read from is unknown."""
        consumer, epoch = self._consumer, self.epoch
        if self.cursors_epoch != epoch:
            return None
        try:
            found = await consumer.getmany(timeout_ms=250, max_records=_RECORDS_AT_ONCE)
        except _NO_POSITION:
            return None
        if self.epoch != epoch:
            return None
        batches: dict[str, Batch] = {}
        spans: defaultdict[str, list[Span]] = defaultdict(list)
        assignment = consumer._subscription.subscription.assignment
        for partition, start in self.cursors.items():
            state = assignment.state_value(partition)
            # The position also passes transaction markers, which give no record.
            end = self.cursors[partition] = state.position
            if end > start or report_idle:
                topic = partition.topic
                if topic not in batches:
                    finish = partial(self.consumer.finish, topic, spans[topic])
                    batches[topic] = Batch(topic, [], finish, spans[topic])
                batches[topic].records += found.get(partition, ())
                spans[topic].append(Span(partition.partition, start, end))
        for partition, end in self.cursors.items():
            if partition.topic in batches:
                last = assignment.state_value(partition).lso or 0
                batches[partition.topic].waiting += max(0, last - end)
        # Handing over waits for a busy agent, so a topic with a backlog goes last.
        return sorted(batches.values(), key=lambda batch: len(batch.records) + batch.waiting)

    async def commit_quietly(self, offsets: dict[TopicPartition, int]) -> None:
        own = {p: offset for p, offset in offsets.items() if p in self._consumer.assignment()}
        with contextlib.suppress(errors.KafkaError, TimeoutError):
            await asyncio.wait_for(self._consumer.commit(own), 3)


class BatchConsumer(driver.Consumer):
    """`resume` gives the offsets to read from. Kafka's own are committed for lag monitors."""

    _thread: _Thread

    def __init__(self, *args: Any, address: Address, resume: Resume, **kwargs: Any) -> None:
        self.address, self._resume = address, resume
        self._finished: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._rewind = False
        super().__init__(*args, **kwargs)

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _in_thread(self, call: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(call, self._thread.thread_loop)
        return await asyncio.wrap_future(future)

    def finish(self, topic: str, spans: list[Span], stored: bool) -> None:
        if stored:
            self._finished |= {TopicPartition(topic, span.partition): span.end for span in spans}
        else:
            self._rewind = True

    async def _drain_messages(self, fetcher: Any) -> None:
        reported = time.monotonic()
        while not (self.should_stop or fetcher.should_stop):
            if not self.flow_active:
                await self.wait(self.can_resume_flow, timeout=1)  # type: ignore[arg-type]
                continue
            generation = self.app.consumer_generation_id
            if idle := time.monotonic() > reported + _IDLE_SECONDS:
                reported = time.monotonic()
            batches = None if self._rewind else await self._in_thread(self._thread.fetch(idle))
            try:
                if batches is None:
                    await self._seek_to_store()
            except MatineeError as refusal:
                # Raised from here, Faust would bury its one line under a traceback.
                return await self.app.crash(refusal)
            for batch in batches or ():
                # A batch that a rebalance drops here is read again, from the store's offsets.
                await self._hand_over(batch, generation)

    async def _seek_to_store(self) -> None:
        self._rewind = False
        epoch, partitions = await self._in_thread(self._thread.assigned())
        if epoch % 2:
            await self._in_thread(self._thread.seek_all(epoch, await self._resume(partitions)))
        else:
            await asyncio.sleep(0.05)

    async def _hand_over(self, batch: Batch, generation: int) -> None:
        if not self.flow_active or generation != self.app.consumer_generation_id:
            self._rewind = True
            return
        span = batch.spans[0]
        place = TP(batch.topic, span.partition)
        message = ConsumerMessage(
            *(*place, span.start, time.time(), 0, None, None, batch, None, 0, 0, place),  # type: ignore[arg-type]
            generation_id=generation,
        )
        await self.wait_first(self.callback(message), self.suspend_flow.wait())

    async def perform_seek(self) -> None:
        self._rewind = True

    def ack(self, message: Any) -> bool:
        message.acked = True
        self._unacked_messages.discard(message)
        return True

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        if self._finished != self._committed:
            self._committed = dict(self._finished)
            await self._in_thread(self._thread.commit_quietly(self._committed))
        return True

    async def verify_all_partitions_active(self) -> None:
        """Faust's check expects one event a record; the service watches its own progress."""

    async def leave(self) -> None:
        self.stop_flow()
        if self._thread._consumer is not None:
            await self.commit()
            await self._in_thread(self._thread._consumer._coordinator.close())
