"""Expiring idle guests, so that memory levels off."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import numpy as np

from matinee.recommender.live.codec import Unpacked, bundle
from matinee.recommender.schema.events import FORGET, Event
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.workers.list_writer import ListWriter
from matinee.workers.replica import Replica
from matinee.workers.serving_state import ServingState

_AT_ONCE = 1000
_LONGEST_PAUSE_SECONDS = 60


class GuestExpiry:
    """A guest who is idle for the period is forgotten, and a period later the `forget` goes too.

    That is safe for a guest: whatever a replay brings back is idle, and so expires again.
    A guest who was merged into an account is part of that account, and stays.
    """

    def __init__(
        self,
        store: Store,
        replica: Replica,
        writer: ListWriter,
        prefix: str,
        seconds: float,
        publish: Callable[[list[Event]], Awaitable[object]],
    ) -> None:
        self._store, self._replica, self._writer = store, replica, writer
        self._prefix, self._seconds, self._publish = prefix, seconds, publish

    async def run(self) -> None:
        while True:
            await asyncio.sleep(min(self._seconds / 4, _LONGEST_PAUSE_SECONDS))
            if not self._replica.loading:
                await with_retries(lambda: self._expire(self._replica.serving))

    async def _expire(self, serving: ServingState) -> None:
        state, identities, keys = serving.state, serving.applier.identities, self._store.keys
        shards = self._writer.shards
        for start in range(0, len(state.users), _AT_ONCE):
            guests = [
                number
                for number, name in enumerate(state.users.ids[start : start + _AT_ONCE], start)
                if name.startswith(self._prefix) and not identities.has_merges(number)
            ]
            cutoff = (time.time() - self._seconds) * 1000
            forgets, forgotten = [], []
            owners, records = state.events(guests, whole=True)
            latest = np.zeros((2, len(guests)), np.int64)
            for times, field in zip(latest, ("time", "recorded"), strict=True):
                np.maximum.at(times, np.searchsorted(guests, owners), records[field])
            for guest, newest, sent in zip(guests, *latest.tolist(), strict=True):
                name = state.users.ids[guest]
                empty = guest in serving.applier.forgets and not state.standing[guest]
                # One who has expired already has no records, and so no times.
                if not 0 < max(newest, sent) < cutoff or keys.shard(name.encode()) not in shards:
                    continue
                if empty:
                    forgotten.append(name.encode())
                else:
                    # Timed just after their last event, so that one sent this very moment survives.
                    forgets.append(Event(name, type=FORGET, timestamp=(newest + 1) / 1000))
            if forgets:
                await self._publish(forgets)
            await self._drop_forgets(forgotten, cutoff)
            await asyncio.sleep(0)

    async def _drop_forgets(self, guests: list[bytes], cutoff: float) -> None:
        stored, can_read = [], self._replica.serving.applier.can_read
        for guest, profile in await self._store.profiles.get(guests):
            packed = bundle([(guest, profile)])
            if profile and can_read(packed) and Unpacked(packed).headers["recorded"].max() < cutoff:
                stored.append((guest, profile, b""))
        await self._store.expiry.delete(stored)
