"""Whether a process is well, and ending it when it cannot get well."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable

from matinee.recommender.schema.errors import MatineeError, Unavailable
from matinee.service.components import Components
from matinee.service.durability import Durability
from matinee.store.membership import reached

log = logging.getLogger(__name__)

_CHECK_SECONDS = 3
# Several times the longest rebalance.
_SLOW_SECONDS, _STUCK_SECONDS = 40, 90
_BLOCKED_SECONDS = 300
_REWRITE_SECONDS = 30


class Watchdog:
    def __init__(
        self,
        parts: Components,
        durability: Durability,
        private_redis_alive: Callable[[], bool] | None,
    ) -> None:
        self._parts, self._private_redis_alive = parts, private_redis_alive
        self._durability = durability
        self._problem: str | None = None
        # For each thing that has work waiting: where it stood, and for how long. That is counted in
        # checks, so that time which the process spent suspended is not held against it.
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
            if self._private_redis_alive and not self._private_redis_alive():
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
        parts = self._parts
        await parts.store.check()
        await self._durability.check()
        if parts.serves:
            await parts.validator.refresh()
        failed_at, failure = parts.store.redis.last_failure
        if time.monotonic() - failed_at < _CHECK_SECONDS:
            raise Unavailable(failure)
        if self._private_redis_alive:
            await self._erase_from_disk()
        if parts.offset_tracker and parts.runs_agents:
            await parts.offset_tracker.audit()

        before = self._waiting
        self._waiting = {
            what: (at, before[what][1] + _CHECK_SECONDS if before.get(what, ())[:1] == (at,) else 0)
            for what, at in (await self._behind()).items()
        }
        seconds, what = max(((s, what) for what, (_, s) in self._waiting.items()), default=(0, ""))
        problem = f"{what} has made no progress for {seconds:.0f} s, with work waiting"
        if seconds > _STUCK_SECONDS:
            raise MatineeError(problem)
        return problem if seconds > _SLOW_SECONDS else None

    async def _behind(self) -> dict[str, object]:
        parts, behind = self._parts, dict[str, object]()
        ends = await parts.offset_tracker.ends() if parts.offset_tracker and parts.serves else {}
        progress = await parts.store.changelog.progress()
        if parts.offset_tracker and parts.runs_agents:
            applied = parts.offset_tracker.applied(progress)
            for place, end in ends.items():
                if applied.get(place, 0) < end:
                    behind[f"partition {place.partition} of {place.topic}"] = applied.get(place)
        elif parts.runs_agents and parts.publisher.lag(
            await parts.publisher.everything(), progress
        ):
            behind["taking in records"] = progress
        if not parts.serves or parts.replica.loading:
            return behind
        positions = parts.replica.serving.positions
        if not parts.replica.has_reached([stream.head for stream in progress]):
            behind["following the store"] = positions
        if (writer := parts.writer) and not writer.backlog:
            listed = (await parts.store.membership.call()).listed
            own = [listed[shard] for shard in sorted(writer.shards)]
            if not all(reached(marks, positions) for marks in own):
                behind["writing the lists"] = own, writer.written
        return behind

    async def _erase_from_disk(self) -> None:
        """Redis's file holds a forgotten user's records until it is rewritten."""
        writer, store = self._parts.writer, self._parts.store
        erased = writer and writer.compactor.erased
        if not writer or not erased or time.monotonic() < self._rewritten + _REWRITE_SECONDS:
            return
        if await store.changelog.trimmed(erased) and await store.rewrite_files():
            self._rewritten = time.monotonic()
            if writer.compactor.erased is erased:
                writer.compactor.erased = None


def _exit_if_blocked(loop: asyncio.AbstractEventLoop) -> None:
    """A blocked event loop runs no checks, so a thread watches it."""
    while True:
        answered = threading.Event()
        loop.call_soon_threadsafe(answered.set)
        if not any(answered.wait(1) for _ in range(_BLOCKED_SECONDS)):
            log.error("The event loop has been blocked for %d s", _BLOCKED_SECONDS)
            os._exit(1)
        time.sleep(_CHECK_SECONDS)
