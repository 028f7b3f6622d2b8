"""Waiting until records that were sent are applied, and their lists written."""

import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

from matinee.recommender.schema.errors import MatineeError
from matinee.store.database import Store
from matinee.store.membership import reached
from matinee.store.wait_notices import Notice
from matinee.streams.publishers import Publisher, Receipt
from matinee.workers.replica import Replica
from matinee.workers.scheduler import Lane
from matinee.workers.waiting import until

WAIT_SECONDS = 300
_FAILURE = f"the records are kept, but not applied after {WAIT_SECONDS} s: do agents run?"
_JOB_SECONDS, _RESTART_SECONDS = 6 * 3600, 60
# The lists of a larger request would hold up those of live events.
_LIVE_REQUEST_RECORDS = 100


class Waits:
    def __init__(self, store: Store, replica: Replica, publisher: Publisher) -> None:
        self._store, self._replica, self._publisher = store, replica, publisher

    async def settle(self) -> list[int]:
        """Wait for all records so far, and their lists. Returns the streams' heads by then."""
        heads = await self._stored(await self._publisher.everything())
        await until(lambda: self.is_listed(heads), WAIT_SECONDS, _FAILURE)
        return heads

    async def is_listed(self, heads: list[int]) -> bool:
        cluster = await self._store.membership.read()
        return self._replica.has_reached(heads) and reached(cluster.all_listed, heads)

    async def for_write(self, receipt: Receipt, what: str, keys: list[bytes]) -> None:
        """For `wait=true`: wait for these records and the lists that they touch, and nothing else.

        `keys` are the users of the events, or the ids of the items.
        """
        if not keys:
            return
        if receipt.ends:
            await self._stored(receipt)
        store, names = self._store, self._store.keys
        lane = Lane.LIVE if len(keys) <= _LIVE_REQUEST_RECORDS else Lane.AWAITED
        notices = defaultdict[int, Notice](lambda: Notice(lane.value, receipt.since))
        for key in set(keys):
            if what == "events":
                notices[names.shard(key)].users.append(key)
            else:
                notices[names.catalogue_stream].items.append(key)
        commands = [store.changelog.posting(stream, own.entry()) for stream, own in notices.items()]
        replies = await store.redis.run(commands)
        posted = dict(zip(notices, map(int, replies), strict=True))
        goal = [posted.get(stream, 0) for stream in names.streams]
        await self._written(lane, goal)
        if what == "items":
            state = self._replica.serving.state
            numbers = state.items.find(key.decode() for key in keys)
            if state.item_stats["withheld"][numbers[numbers >= 0]].any():
                await self._written(Lane.WITHHELD, goal)

    async def for_replica(self) -> None:
        """Wait until this process holds all that the store does."""
        heads = await self._store.changelog.heads()

        async def caught_up() -> bool:
            return self._replica.has_reached(heads)

        await until(caught_up, WAIT_SECONDS, "this process has not caught up with the store")

    async def for_job(
        self, role: str, done: Callable[[], Awaitable[bool]], absent: str, failure: str
    ) -> None:
        """Wait for long work by a process with this role. Raises `absent` if none runs."""
        last_seen = -math.inf

        async def finished() -> bool:
            nonlocal last_seen
            if any(role in member.roles for member in await self._store.membership.peek()):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > _RESTART_SECONDS:
                raise MatineeError(f"{absent}: start `matinee serve --roles {role}`")
            return await done()

        await until(finished, _JOB_SECONDS, failure)

    async def _stored(self, receipt: Receipt) -> list[int]:
        """Wait until the store has these records. Returns the streams' heads that cover them."""
        heads = list[int]()

        async def applied() -> bool:
            progress = await self._store.changelog.progress()
            heads[:] = [stream.head for stream in progress]
            return self._publisher.lag(receipt, progress) == 0

        await until(applied, WAIT_SECONDS, _FAILURE)
        return heads

    async def _written(self, lane: Lane, goal: list[int]) -> None:
        async def written() -> bool:
            marked = await self._store.membership.has_listed(lane, goal)
            return self._replica.has_reached(goal) and marked

        await until(written, WAIT_SECONDS, _FAILURE)
