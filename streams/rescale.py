"""After a change of scale, taking in the ratings that the old one refused.

The store names the old scale until that is done, so it is done again after a crash. The records
keep their times and offsets, and so merge as if they had been taken at first.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from matinee.recommender.schema.events import Scale
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.streams.broker import Broker
from matinee.streams.clock import now_ms
from matinee.streams.read_times import ReadTimes
from matinee.streams.validator import EventValidator

_CHECK_SECONDS = 1.0


class Rescaler:
    """`is_leader` tells whether this is the one process that should do it."""

    def __init__(
        self,
        store: Store,
        broker: Broker | None,
        validator: EventValidator,
        is_leader: Callable[[], bool],
    ) -> None:
        self._store, self._broker = store, broker
        self._validator, self._is_leader = validator, is_leader

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if self._is_leader():
                await with_retries(self._finish)

    async def _finish(self) -> None:
        if not (former := await self._store.scales.former()):
            return
        await self._validator.refresh()
        recovered = await self._recover_refused(self._broker, former) if self._broker else 0
        if await self._store.models.reports():
            await self._store.models.request_training()
        await self._store.scales.finish(former, recovered)

    async def _recover_refused(self, broker: Broker, former: list[Scale]) -> int:
        rules, times, recovered = self._validator.rules, ReadTimes(broker), 0
        await times.load({})
        async for records in broker.read_all(broker.topics.ratings):
            times.restore(broker.topics.ratings, records)
            now = now_ms()
            refused = {
                record.offset: record
                for scale in former
                for record, _ in replace(rules, scale=scale).pack(records, now).outside
            }
            packed = rules.pack(refused.values(), now)
            await self._store.profiles.append(packed.profiles, len(packed.users))
            recovered += len(packed.users)
        return recovered
