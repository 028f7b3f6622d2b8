"""The last hour of throughput, lag and freshness, kept in memory for the dashboard."""

import asyncio
import time
from collections import deque

import msgspec

from matinee.store.database import Store
from matinee.streams.publishers import Publisher
from matinee.workers.waiting import if_answered

SAMPLE_SECONDS = 3
_KEPT_SECONDS = 3600


class Sample(msgspec.Struct, gc=False):
    """A figure is null when its server did not answer; freshness also when no list was due."""

    time: float
    records_per_second: float | None = None
    lag: int | None = None
    freshness: float | None = None


class SampleHistory:
    def __init__(self, store: Store, publisher: Publisher) -> None:
        self._store, self._publisher = store, publisher
        self._samples: deque[Sample] = deque(maxlen=_KEPT_SECONDS // SAMPLE_SECONDS)
        # When the store's records were last counted, and their number.
        self._counted: tuple[float, int] | None = None

    def since(self, start: float) -> list[Sample]:
        return [sample for sample in self._samples if sample.time > start]

    async def run(self) -> None:
        while True:
            self._samples.append(await self._sample())
            await asyncio.sleep(SAMPLE_SECONDS)

    async def _sample(self) -> Sample:
        sample = Sample(round(time.time(), 3))
        sent = await if_answered(self._publisher.everything())
        progress = await if_answered(self._store.changelog.progress())
        if progress is None:
            return sample
        if sent is not None:
            sample.lag = self._publisher.lag(sent, progress)
        now, records = time.monotonic(), sum(stream.records for stream in progress)
        then, before = self._counted or (now - SAMPLE_SECONDS, records)
        self._counted = now, records
        sample.records_per_second = round(max(0, records - before) / (now - then), 2)
        members = await if_answered(self._store.membership.peek()) or []
        if records > before or any(member.lists_waiting for member in members):
            measured = [member.freshness for member in members if member.freshness is not None]
            sample.freshness = max(measured, default=None)
        return sample
