"""Where HTTP and `import` put records: Kafka, or a channel to the agents in this process."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

from matinee.recommender.live.intake import Record
from matinee.recommender.schema.errors import Unavailable
from matinee.store.changelog import Progress
from matinee.store.database import Store
from matinee.streams.app import AgentApp
from matinee.streams.batch import Batch
from matinee.streams.broker import TIMEOUT_SECONDS, Broker
from matinee.streams.clock import now_ms
from matinee.streams.offsets import OffsetTracker

# Above any partition's number, so that at equal times a later record from a channel wins.
_CHANNEL_PARTITION = 2**16 - 1
# A larger request goes in pieces, so that others can come between them.
_CHANNEL_RECORDS = 10_000


class Receipt(NamedTuple):
    # For each (topic, partition), the offset past some records.
    ends: dict[tuple[str, int], int]
    # None of them has an earlier record time, in ms.
    since: int = 0


class Publisher(Protocol):
    async def publish(self, topic: str, records: Sequence[tuple[bytes, bytes]]) -> Receipt:
        """Returns once the (key, value) records are durable."""

    async def everything(self) -> Receipt:
        """A receipt for all that anyone has sent so far."""

    def lag(self, receipt: Receipt, progress: Sequence[Progress]) -> int:
        """How many records the store lacks, up to those of the receipt."""


class KafkaPublisher:
    def __init__(self, broker: Broker, offset_tracker: OffsetTracker) -> None:
        self._broker, self._offset_tracker = broker, offset_tracker

    async def publish(self, topic: str, records: Sequence[tuple[bytes, bytes]]) -> Receipt:
        since = now_ms()
        ends = await self._broker.publish(topic, records)
        return Receipt({(topic, partition): end for partition, end in ends.items()}, since)

    async def everything(self) -> Receipt:
        return Receipt(await self._offset_tracker.ends())

    def lag(self, receipt: Receipt, progress: Sequence[Progress]) -> int:
        applied = self._offset_tracker.applied(progress)
        return sum(max(0, end - applied.get(place, 0)) for place, end in receipt.ends.items())


class ChannelPublisher:
    """A channel is only a queue in memory, so publishing waits for the store's own write."""

    def __init__(self, app: AgentApp, store: Store) -> None:
        self._app, self._store = app, store
        self._offset = self._time = 0
        # The size of each piece that is not stored yet, by its first offset.
        self._pending: dict[int, int] = {}

    async def publish(self, topic: str, records: Sequence[tuple[bytes, bytes]]) -> Receipt:
        # Offsets start from the clock, so that they rise across restarts too.
        first = max(self._offset, time.time_ns())
        self._offset, self._time = first + len(records), max(self._time, first // 1_000_000)
        sent = self._time
        unqueued = {
            first + start: records[start : start + _CHANNEL_RECORDS]
            for start in range(0, len(records), _CHANNEL_RECORDS)
        }
        self._pending |= {start: len(piece) for start, piece in unqueued.items()}
        try:
            for start in list(unqueued):
                piece = [
                    Record(value, sent, _CHANNEL_PARTITION, offset)
                    for offset, (_, value) in enumerate(unqueued[start], start)
                ]
                stored = asyncio.Event()
                batch = Batch(topic, piece, partial(self._finish, start, stored))
                async with asyncio.timeout(2 * TIMEOUT_SECONDS):
                    await self._app.channels[topic].put(batch)
                    del unqueued[start]
                    await stored.wait()
        except TimeoutError:
            cause = self._store.redis.last_failure[1] or "the store did not answer in time"
            raise Unavailable(cause) from None
        finally:
            for start in unqueued:
                self._pending.pop(start, None)
        return Receipt({}, sent)

    def _finish(self, start: int, stored: asyncio.Event, _: bool) -> None:
        self._pending.pop(start, None)
        stored.set()

    async def everything(self) -> Receipt:
        return Receipt({("", 0): self._offset})

    def lag(self, receipt: Receipt, progress: Sequence[Progress]) -> int:
        end = max(receipt.ends.values(), default=0)
        return sum(size for start, size in self._pending.items() if start < end)
