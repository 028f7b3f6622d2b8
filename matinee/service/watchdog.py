"""Whether a process is well, and ending it when it cannot get well."""

import asyncio
import logging
import time
from collections.abc import Callable

from matinee.service.parts import Parts
from recommender.errors import MatineeError, Unavailable

log = logging.getLogger(__name__)

_CHECK_SECONDS = 3
# Several times the longest rebalance.
_SLOW_SECONDS, _STUCK_SECONDS = 40, 90
_REWRITE_SECONDS = 30


class Watchdog:
    """`problem` is why the process is unhealthy, if it is."""

    def __init__(self, parts: Parts, private_redis_alive: Callable[[], bool] | None) -> None:
        self._parts, self._private_redis_alive = parts, private_redis_alive
        self.problem: str | None = None
        # For each thing that has work waiting: where it stood, and since when.
        self._waiting: dict[str, tuple[object, float]] = {}
        self._rewritten = -float("inf")

    async def run(self) -> None:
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
            if bool(problem) != bool(self.problem):
                log.warning(f"Unhealthy: {problem}" if problem else "Healthy again")
            self.problem = problem

    async def _check(self) -> str | None:
        parts = self._parts
        await parts.store.check()
        if parts.has_view:
            await parts.gate.refresh()
        failed_at, failure = parts.store.redis.last_failure
        if time.monotonic() - failed_at < _CHECK_SECONDS:
            raise Unavailable(failure)
        if self._private_redis_alive:
            await self._erase_from_disk()
        if parts.bookmarks and parts.runs_agents:
            await parts.bookmarks.audit()

        now, before = time.monotonic(), self._waiting
        self._waiting = {
            what: before[what] if what in before and before[what][0] == at else (at, now)
            for what, at in (await self._behind()).items()
        }
        for what, (_, since) in self._waiting.items():
            problem = f"{what} has made no progress for {now - since:.0f} s, with work waiting"
            if now - since > _STUCK_SECONDS:
                raise MatineeError(problem)
            if now - since > _SLOW_SECONDS:
                return problem
        return None

    async def _behind(self) -> dict[str, object]:
        parts, behind = self._parts, dict[str, object]()
        ends = await parts.bookmarks.ends() if parts.bookmarks and parts.has_view else {}
        progress = await parts.store.journal.progress()
        if parts.bookmarks and parts.runs_agents:
            applied = parts.bookmarks.applied(progress)
            for place, end in ends.items():
                if applied.get(place, 0) < end:
                    behind[f"partition {place.partition} of {place.topic}"] = applied.get(place)
        following = parts.has_view and not parts.replica.loading
        if following and not parts.replica.has_reached([stream.head for stream in progress]):
            behind["following the store"] = parts.replica.view.positions
        return behind

    async def _erase_from_disk(self) -> None:
        """Redis's file holds a forgotten user's records until it is rewritten."""
        writer, store = self._parts.writer, self._parts.store
        erased = writer and writer.tidier.erased
        if not writer or not erased or time.monotonic() < self._rewritten + _REWRITE_SECONDS:
            return
        if await store.journal.trimmed(erased) and await store.rewrite_files():
            self._rewritten = time.monotonic()
            if writer.tidier.erased is erased:
                writer.tidier.erased = None
