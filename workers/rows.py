"""Keeping a view's similarity rows computed."""

import asyncio

from workers.replica import Replica

_RATERS_AT_ONCE = 5000


class RowRefresher:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica

    async def run(self) -> None:
        """Compute a new view's similarity rows, so that early queries need not."""
        warmed = None
        while True:
            if (state := self._replica.view.state) is not warmed:
                # Under a backlog, rows would go out of date as fast as they were made.
                warmed, most = state, state.totals["changes"] + 10 * _RATERS_AT_ONCE
                while state.totals["changes"] < most and state.cache_rows(_RATERS_AT_ONCE):
                    await asyncio.sleep(0.005)
            await asyncio.sleep(0.2)
