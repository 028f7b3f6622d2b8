"""A process's heartbeat, whose reply gives it its shards, its model and how far to trim."""

import asyncio
from collections.abc import Sequence

from matinee.recommender.schema.status import Member
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.workers.list_writer import ListWriter
from matinee.workers.replica import Replica

_BEAT_SECONDS = 0.5


class Heartbeat:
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
            await with_retries(self.send)
            await asyncio.sleep(_BEAT_SECONDS)

    async def send(self) -> None:
        replica, writer = self._replica, self._writer
        me = Member(self._name, self._roles)
        if replica:
            me.positions = replica.positions
            me.model = 0 if replica.loading else replica.serving.model
        if replica and writer:
            me.writes_lists, me.freshness = not replica.loading, writer.freshness
            me.lists_waiting = writer.waiting is not None
        cluster = await self._store.membership.heartbeat(me)
        if replica:
            await replica.use_model(cluster.model)
        if writer:
            writer.follow(cluster)
            if 0 in writer.shards and (done := dict(enumerate(cluster.all_done))) != self._trimmed:
                await self._store.changelog.trim(done)
                self._trimmed = done

    async def leave(self) -> None:
        await self._store.membership.leave(self._name)
