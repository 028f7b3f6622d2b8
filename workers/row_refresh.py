"""Keeping the similarity rows as a fresh process would have them."""

import asyncio
import time

from matinee.recommender.live.state import State
from matinee.workers.replica import Replica

_RATERS_AT_ONCE, _RATERS_IN_A_PASS_STEP = 5000, 1000
_PAUSE_SECONDS = 0.5
_TIME_SHARE = 0.05


class RowRefresher:
    """A cut row follows its own entries exactly, but does not see others overtake them.

    So rows whose item has had events are computed again at once, and every `age` seconds so are
    all the others, whose neighbours' norms may have changed. It takes a twentieth of the time.
    """

    def __init__(self, replica: Replica, age: float) -> None:
        self._replica, self._age = replica, age
        self._waiting: list[asyncio.Event] = []

    async def full_pass(self) -> None:
        """Wait for a pass over all rows that starts after now. It runs at full speed."""
        self._waiting.append(done := asyncio.Event())
        await done.wait()

    async def run(self) -> None:
        warmed, full_at = None, 0.0
        while True:
            if (state := self._replica.serving.state) is not warmed:
                await self._warm(warmed := state)
            waiting = list(self._waiting)
            if full := bool(waiting) or time.monotonic() > full_at:
                full_at = time.monotonic() + self._age
            await self._pass(state, full)
            for done in waiting:
                self._waiting.remove(done)
                done.set()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _warm(self, state: State) -> None:
        """Compute a new state's rows, so that early queries need not."""
        # Under a backlog, rows would go out of date as fast as they were made.
        totals = state.own.totals
        most = totals["changes"] + 10 * _RATERS_AT_ONCE
        while state.whole and totals["changes"] < most and state.cache_rows(_RATERS_AT_ONCE):
            await asyncio.sleep(0.005)

    async def _pass(self, state: State, full: bool) -> None:
        items = state.outdated_rows(drifted_only=not full)
        while len(items) and state is self._replica.serving.state:
            started = time.thread_time()
            items = state.recompute_rows(items, _RATERS_IN_A_PASS_STEP)
            rest = (time.thread_time() - started) / _TIME_SHARE
            await asyncio.sleep(0 if self._waiting else rest)
