"""Health checks, and ending a process that is stuck."""

import asyncio
import logging
import os
import threading
import time
from typing import Any

from matinee import private_redis
from matinee.recommender.schema.errors import MatineeError, Unavailable
from matinee.service.durability import Durability
from matinee.store.database import Store
from matinee.store.membership import concerning, reached
from matinee.streams.offsets import OffsetTracker
from matinee.streams.publishers import Publisher
from matinee.streams.validator import EventValidator
from matinee.workers.compaction import Compactor
from matinee.workers.list_writer import ListWriter
from matinee.workers.replica import Replica

log = logging.getLogger(__name__)

_CHECK_SECONDS = 3
# Several times the longest rebalance.
_SLOW_SECONDS, _STUCK_SECONDS = 40, 90
_BLOCKED_SECONDS = 300
_REWRITE_SECONDS = 30


class PendingWork:
    """`offsets` is given if this process's agents read from Kafka."""

    def __init__(
        self,
        store: Store,
        replica: Replica,
        writer: ListWriter | None,
        publisher: Publisher,
        offsets: OffsetTracker | None,
    ) -> None:
        self._store, self._replica, self._writer = store, replica, writer
        self._publisher, self._offsets = publisher, offsets

    async def positions(self) -> dict[str, object]:
        """How far each task has got, of those that have work waiting."""
        replica, writer, behind = self._replica, self._writer, dict[str, object]()
        if self._offsets:
            await self._offsets.audit()
        sent = await self._publisher.everything()
        progress = await self._store.changelog.progress()
        if self._offsets:
            applied: dict[Any, int] = self._offsets.applied(progress)
            for (topic, partition), end in sent.ends.items():
                if (offset := applied.get((topic, partition), 0)) < end:
                    behind[f"partition {partition} of {topic}"] = offset
        elif writer and self._publisher.lag(sent, progress):
            behind["storing records"] = progress
        if replica.loading:
            return behind
        positions = replica.serving.positions
        if not replica.has_reached([stream.head for stream in progress]):
            behind["following the store"] = positions
        if writer and not writer.backlog and not writer.waits_for_others:
            listed = (await self._store.membership.read()).listed
            own = {shard: listed[shard] for shard in writer.shards}
            if not all(reached(marks, concerning(s, positions)) for s, marks in own.items()):
                behind["writing the lists"] = own, writer.turns
        return behind


class Watchdog:
    def __init__(
        self,
        store: Store,
        durability: Durability,
        validator: EventValidator | None,
        pending: PendingWork | None,
        compactor: Compactor | None,
        private_redis_url: str | None,
    ) -> None:
        self._store, self._durability, self._validator = store, durability, validator
        self._pending, self._compactor, self._private_url = pending, compactor, private_redis_url
        self._problem: str | None = None
        # For each task with work waiting: its position, and how long it has had it. That is
        # counted in checks, so that time which the process spent suspended does not count.
        self._waiting: dict[str, tuple[object, float]] = {}
        self._rewritten = -float("inf")

    @property
    def problem(self) -> str | None:
        """Why the process is unhealthy, if it is."""
        return self._durability.fault or self._problem

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        threading.Thread(target=_exit_if_blocked, args=[loop], daemon=True).start()
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if self._private_url and not private_redis.is_alive(self._private_url):
                raise MatineeError(
                    "the private Redis has stopped: see redis/redis.log under --data"
                )
            try:
                problem = await self._check()
            except Unavailable as error:
                problem, self._waiting = str(error), {}
            if bool(problem) != bool(self._problem):
                log.warning(f"Unhealthy: {problem}" if problem else "Healthy again")
            self._problem = problem

    async def _check(self) -> str | None:
        await self._store.check()
        await self._durability.check()
        if self._validator:
            await self._validator.refresh()
        failed_at, failure = self._store.redis.last_failure
        if time.monotonic() - failed_at < _CHECK_SECONDS:
            raise Unavailable(failure)
        if self._private_url and self._compactor:
            await self._erase_from_disk(self._compactor)

        before, positions = self._waiting, await self._pending.positions() if self._pending else {}
        self._waiting = {
            what: (at, before[what][1] + _CHECK_SECONDS if before.get(what, ())[:1] == (at,) else 0)
            for what, at in positions.items()
        }
        seconds, what = max(((s, what) for what, (_, s) in self._waiting.items()), default=(0, ""))
        problem = f"{what} has made no progress for {seconds:.0f} s, with work waiting"
        if seconds > _STUCK_SECONDS:
            raise MatineeError(problem)
        return problem if seconds > _SLOW_SECONDS else None

    async def _erase_from_disk(self, compactor: Compactor) -> None:
        """Redis's file holds a forgotten user's records until it is rewritten."""
        store, erased = self._store, compactor.erased
        if not erased or time.monotonic() < self._rewritten + _REWRITE_SECONDS:
            return
        if await store.changelog.trimmed(erased) and await store.rewrite_files():
            self._rewritten = time.monotonic()
            if compactor.erased is erased:
                compactor.erased = None


def _exit_if_blocked(loop: asyncio.AbstractEventLoop) -> None:
    """A blocked event loop runs no checks, so a thread watches it."""
    while True:
        answered = threading.Event()
        loop.call_soon_threadsafe(answered.set)
        if not any(answered.wait(1) for _ in range(_BLOCKED_SECONDS)):
            log.error("The event loop has been blocked for %d s", _BLOCKED_SECONDS)
            os._exit(1)
        time.sleep(_CHECK_SECONDS)
