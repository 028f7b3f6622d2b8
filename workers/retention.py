"""The `retention` setting: moving the store's cutoff on, and deleting what it has passed.

The agent that holds the first shard moves the cutoff, in steps. After each step, every agent reads
its own shards once. So the store is read about a hundred times in a retention period.
"""

import asyncio
import logging
import math
import time
import weakref
from collections.abc import Awaitable, Callable
from functools import partial

from matinee.memory import release_memory
from matinee.recommender.schema.errors import Unavailable
from matinee.recommender.schema.events import DAY_MS, Event
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.expiry import RetentionClock
from matinee.workers.list_writer import ListWriter
from matinee.workers.pruning import Pruner
from matinee.workers.serving_state import ServingState

log = logging.getLogger(__name__)

_CHECK_SECONDS = 5
_STEPS = 100
# After a jump of the clock, or a time with no agents, ages grow this much faster than time passes.
_CATCH_UP = 4
# Live events wait while the agent works out these users' similarities again.
_USERS_AT_ONCE = 16
_REST_PER_SECOND_OF_WORK = 3
_FEWEST_TO_FREE = 1000


class Retention:
    """Every agent runs one, with or without the setting, to finish what another has begun.

    `log_cutoff` keeps a cutoff where a rebuild finds it.
    """

    def __init__(
        self,
        store: Store,
        writer: ListWriter,
        publish: Callable[[list[Event]], Awaitable[object]],
        settle: Callable[[], Awaitable[object]],
        log_cutoff: Callable[[int], Awaitable[None]],
    ) -> None:
        self._store, self._writer, self._replica = store, writer, writer.replica
        self._publish, self._settle, self._log_cutoff = publish, settle, log_cutoff
        self._ticked = time.monotonic()
        # Other workers let go of it only some time after the new one is loaded.
        self._replaced: weakref.ref[ServingState] | None = None
        self._warned = set[str]()

    async def run(self) -> None:
        while True:
            await with_retries(self.step)
            await asyncio.sleep(_CHECK_SECONDS)

    async def step(self) -> None:
        expiry = self._store.expiry
        if 0 in self._replica.shards:
            await self._move_cutoff()
        else:
            self._ticked = time.monotonic()
        shards = await expiry.shards()
        # No shard may still take an event that a removal which is being deleted covers.
        cutoff = min(shard.cutoff for shard in shards)
        for shard in sorted(self._replica.shards):
            if shards[shard].done < cutoff:
                await self._prune(shard, cutoff)
        # Not sooner, or a rebuild could drop a merge that has yet to be renewed.
        if 0 in self._replica.shards and (done := min(s.done for s in await expiry.shards())):
            await self._log_cutoff(done)
        await self._free_ids()

    async def _move_cutoff(self) -> None:
        expiry = self._store.expiry
        clocks, cutoff = (time.time(), await expiry.redis_time()), await expiry.raise_cutoff(0)
        if cutoff > max(clocks) * 1000:
            log.error("The cutoff of `retention` was set by a wrong clock, and is withdrawn")
            await self._log_cutoff(0)
            await expiry.clear_cutoff()
            return
        if not (retention := await self._agreed_retention()):
            self._ticked = time.monotonic()
            return
        now, step = await self._now(min(clocks), retention), min(retention * 1000 / _STEPS, DAY_MS)
        if (wanted := int((now - retention) * 1000 // step * step)) > cutoff:
            await self._catch_up()
            # That wait can be long, and other agents may have started.
            if await self._agreed_retention() == retention:
                await expiry.raise_cutoff(wanted)

    async def _agreed_retention(self) -> float | None:
        """The longest of the running agents', and none if any has none."""
        members = await self._store.membership.peek()
        found = {member.retention or math.inf for member in members if "agents" in member.roles}
        longest = max(found, default=math.inf)
        if len(found) > 1:
            outcome = "the longest holds" if longest < math.inf else "nothing more expires"
            self._warn(f"The agents differ in `retention`, so {outcome}")
        return longest if longest < math.inf else None

    async def _now(self, present: float, retention: float) -> float:
        """The time that ages are measured from. Only a new setting takes `present` on trust."""
        last, now, latest = await self._store.expiry.clock(), present, present
        elapsed, self._ticked = time.monotonic() - self._ticked, time.monotonic()
        if last and last.retention == retention:
            now = min(present, last.time + _CATCH_UP * elapsed)
            # Or the correction of a clock that fell behind would count as a jump.
            latest = max(now, last.time)
        if present - now > retention / _STEPS:
            self._warn(
                "The clock has jumped ahead, or no agent has run for a while. If the date is right,"
                " `retention` catches up by itself, or at once if you change its value"
            )
        await self._store.expiry.set_clock(RetentionClock(latest, retention))
        return now

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            log.warning(message)
            self._warned.add(message)

    async def _catch_up(self) -> None:
        """Events that are still in Kafka may need a merge that is about to expire."""
        started = time.monotonic()
        try:
            await self._settle()
        except Unavailable:
            failed_at, failure = self._store.redis.last_failure
            # A full Redis takes no events until some have expired.
            if failed_at < started or "out of memory" not in failure:
                raise

    async def _prune(self, shard: int, cutoff: int) -> None:
        pruner, waiting = Pruner(self._store, cutoff), list[bytes]()
        async for page in self._store.profiles.users([shard]):
            renewals = []
            for start in range(0, len(page), _USERS_AT_ONCE):
                if shard not in self._replica.shards:
                    return
                renewals += await self._paced(pruner, page[start : start + _USERS_AT_ONCE])
            if renewals:
                await self._publish(renewals)
                waiting += [str(event.guest).encode() for event in renewals]
        if waiting:
            await self._catch_up()
        starts = range(0, len(waiting), _USERS_AT_ONCE)
        if not any([await self._paced(pruner, waiting[at : at + _USERS_AT_ONCE]) for at in starts]):
            await self._store.expiry.finish(shard, cutoff)
        self._writer.compactor.erased = await self._store.changelog.heads()

    async def _paced(self, pruner: Pruner, users: list[bytes]) -> list[Event]:
        started = time.monotonic()
        renewals = await with_retries(partial(pruner.prune, users))
        await asyncio.sleep(min(1, _REST_PER_SECOND_OF_WORK * (time.monotonic() - started)))
        return renewals

    async def _free_ids(self) -> None:
        """Numbers are never given out again, so only loading the store frees those of the gone."""
        serving = self._replica.serving
        if self._replaced and not self._replaced():
            self._replaced = None
            release_memory()
        if serving.applier.emptied > max(_FEWEST_TO_FREE, len(serving.state.users) // 4):
            # Loading reads the entries again whose lists are not written, with their ids.
            await self._settle()
            if serving is self._replica.serving and not self._replica.loading:
                log.info("Many users have expired: loading the store again frees their ids")
                self._replaced = weakref.ref(serving)
                self._replica.reload_soon()
