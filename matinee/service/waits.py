"""Waiting until records that were sent are applied, and their lists written."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial

from matinee.recommender.schema.errors import MatineeError, Unavailable
from matinee.store.database import Store
from matinee.store.membership import reached
from matinee.store.notices import Awaited
from matinee.streams.publishers import Publisher, Receipt
from matinee.workers.replica import Replica
from matinee.workers.scheduler import Lane
from matinee.workers.waiting import until

WAIT_SECONDS = 300
_FAILURE = f"the records are kept, but not applied after {WAIT_SECONDS} s: do agents run?"
_JOB_SECONDS, _RESTART_SECONDS = 6 * 3600, 60
# The lists of a larger request would hold up those of live events.
_LIVE_REQUEST_RECORDS = 100
# Work that one agent passes to others, on the shared stream: a guest's events reach the account's
# agent, whose new rows reach the items' agents, which may move their trends' "now".
_RELAYS = 3
# Longer than a round of the partial indexes.
_INDEX_SECONDS = 1


class Waits:
    def __init__(self, store: Store, replica: Replica, publisher: Publisher) -> None:
        self._store, self._replica, self._publisher = store, replica, publisher

    async def settle(self) -> list[int]:
        """Wait for all records so far, and their lists. Returns the streams' heads by then."""
        heads = await self._stored(await self._publisher.everything())
        return await self._with_relays(heads, self._is_listed)

    async def is_settled(self, heads: list[int]) -> bool:
        """Whether all up to these heads is done. It waits for the last round of rows."""
        for lane in Lane.LIVE, Lane.BULK, Lane.WITHHELD:
            if not await self._is_written(lane, [*heads[:-2], 0, heads[-1]]):
                return False
        with contextlib.suppress(Unavailable):
            return bool(await self._with_relays(heads, self._is_listed, _INDEX_SECONDS))
        return False

    async def _with_relays(
        self,
        goal: list[int],
        is_done: Callable[[list[int]], Awaitable[bool]],
        seconds: float = WAIT_SECONDS,
    ) -> list[int]:
        """Wait for these positions, and for what agents pass to each other on the way there."""
        shared = self._store.keys.shared_stream
        await until(partial(is_done, goal), seconds, _FAILURE)
        for _ in range(_RELAYS):
            if (head := await self._store.changelog.head(shared)) == goal[shared]:
                break
            goal = [*goal[:shared], head, goal[-1]]
            await until(partial(is_done, goal), seconds, _FAILURE)
        return goal

    async def _is_listed(self, heads: list[int]) -> bool:
        cluster = await self._store.membership.read()
        is_listed = cluster.is_steady and reached(cluster.all_listed, heads)
        return self._replica.has_reached(heads) and is_listed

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
        # A process that holds every shard answers from its own rows, and relays nothing.
        relayed = what == "events" and self._replica.serving.index is not None
        notices = defaultdict[int, Awaited](lambda: Awaited(lane.value, receipt.since, relayed))
        for key in set(keys):
            if what == "events":
                notices[names.shard(key)].users.append(key)
            else:
                notices[names.catalogue_stream].items.append(key)
        commands = [store.changelog.posting(stream, own.entry()) for stream, own in notices.items()]
        replies = await store.redis.run(commands)
        posted = dict(zip(notices, map(int, replies), strict=True))
        goal = [posted.get(stream, 0) for stream in names.streams]
        if relayed:
            await self._with_relays(goal, partial(self._is_written, lane))
        else:
            await until(partial(self._is_written, lane, goal), WAIT_SECONDS, _FAILURE)
        if what == "items":
            state = self._replica.serving.state
            numbers = state.items.find(key.decode() for key in keys)
            if state.item_stats["withheld"][numbers[numbers >= 0]].any():
                await until(partial(self._is_written, Lane.WITHHELD, goal), WAIT_SECONDS, _FAILURE)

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

    async def _is_written(self, lane: Lane, goal: list[int]) -> bool:
        marked = await self._store.membership.has_listed(lane, goal)
        return self._replica.has_reached(goal) and marked
