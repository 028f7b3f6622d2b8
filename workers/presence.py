"""A process's heartbeat, and what it does on hearing how the others stand."""

import asyncio
from collections.abc import Sequence

from store.connection import patiently
from store.database import Store
from store.roster import Member
from workers.lists import ListWriter
from workers.replica import Replica

_BEAT_SECONDS = 0.5


class Presence:
    def __init__(
        self,
        store: Store,
        name: str,
        roles: Sequence[str],
        replica: Replica | None,
        writer: ListWriter | None,
    ) -> None:
        self._store, self._name, self._roles = store, name, list(roles)
        self._replica, self._writer = replica, writer
        self._trimmed: dict[int, int] = {}

    async def run(self) -> None:
        while True:
            await patiently(self.beat)
            await asyncio.sleep(_BEAT_SECONDS)

    async def beat(self) -> None:
        replica, writer = self._replica, self._writer
        me = Member(self._name, self._roles)
        if replica:
            me.positions = replica.positions
            me.model = 0 if replica.loading else replica.view.model
        if replica and writer:
            me.writes_lists, me.freshness = not replica.loading, writer.freshness
            me.lists_waiting = writer.waiting is not None
        roll = await self._store.roster.call(me)
        if replica:
            await replica.use_model(roll.model)
        if writer:
            writer.follow(roll)
            if 0 in writer.shards and (done := dict(enumerate(roll.all_done))) != self._trimmed:
                await self._store.journal.trim(done)
                self._trimmed = done

    async def leave(self) -> None:
        await self._store.roster.leave(self._name)
