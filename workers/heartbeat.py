"""A process's heartbeat, whose reply gives it its shards, its model and how far to trim."""

import asyncio
import time
from collections.abc import Sequence

from matinee.recommender.schema.status import Member
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.workers.full_users import FullUsers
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
        full_users: FullUsers | None = None,
    ) -> None:
        self._store, self._name, self._roles = store, name, list(roles)
        self._replica, self._writer, self._full_users = replica, writer, full_users
        self._trimmed: dict[int, int] = {}

    async def run(self) -> None:
        while True:
            await with_retries(self.send)
            await asyncio.sleep(_BEAT_SECONDS)

    async def send(self) -> None:
        replica, writer = self._replica, self._writer
        me = Member(self._name, self._roles)
        if replica:
            me.positions, me.shards = replica.positions, sorted(replica.shards)
            me.model = 0 if replica.loading else replica.serving.model
        if replica and writer:
            me.writes_lists, me.freshness = not replica.loading, writer.freshness
            me.retention = writer.retention
            me.lists_waiting, me.has_backlog = writer.waiting is not None, writer.backlog.is_own
        asked_at = time.monotonic()
        cluster = await self._store.membership.heartbeat(me)
        if replica:
            replica.assign(cluster, self._name)
            await replica.use_model(cluster.model)
        if self._full_users:
            await self._full_users.exchange(cluster)
        if writer:
            writer.follow(cluster, asked_at)
            if 0 in writer.shards and (done := dict(enumerate(cluster.all_done))) != self._trimmed:
                await self._store.changelog.trim(done)
                self._trimmed = done

    async def leave(self) -> None:
        await self._store.membership.leave(self._name)
