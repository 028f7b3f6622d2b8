"""Publishing the partial index of the shards that an agent holds."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import msgspec
import numpy as np

from matinee.recommender.live import partial_index
from matinee.recommender.live.partial_index import BLOCK_ITEMS
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import COUNTS
from matinee.recommender.live.tables import ROW as ROW_CHANGES
from matinee.recommender.live.trends import refresh_trends
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.notices import Published
from matinee.store.partial_indexes import RATERS, ROW, SUMMARY, PartialIndex, block_fields
from matinee.workers.scheduler import Lane, ListSet
from matinee.workers.shard_lists import Overtaken

# After a round comes a pause this many times as long as its work, within these bounds.
_PAUSE_PER_SECOND, _LEAST_PAUSE_SECONDS, _ROUND_SECONDS = 40, 0.01, 0.25
# One event changes the rows of up to `window` earlier items a little. Beside live traffic, only so
# many of those are published, the most changed first. One that waits gains this much each round.
_ROWS_PER_SECOND, _MOST_SAVED_ROWS, _GAIN = 400, 2000, 1.1


class IndexWriter:
    """Changes are gathered in rounds. Readers hear of none until the first round is over."""

    def __init__(self, store: Store, state: State, index: PartialIndex) -> None:
        self._store, self._state, self.index = store, state, index
        self.begun = time.monotonic()
        self.is_complete = self._has_started = False
        # By lane, the items that have had events and are not published yet.
        self._touched = defaultdict[Lane, set[int]](set)
        self._unannounced = defaultdict[str, list[str]](list)
        self._looked_at: tuple[int, int] | None = None
        self._summarised: tuple[int, int] | None = None
        self._round_at, self._saved_rows = 0.0, float(_MOST_SAVED_ROWS)
        # The processor time of the last round, and `State.merges` when no counts last waited.
        self._spent, self._merges = 0.0, -1
        self._writing: asyncio.Task[None] | None = None
        state.own.unpublished[:] = (state.own.items["count"] > 0)[:, None]

    def touch(self, lane: Lane, items: Iterable[int]) -> None:
        self._touched[lane].update(items)
        self._looked_at = None

    def wait(self) -> float | None:
        """The seconds until the next round may start, or None if all is published."""
        state = self._state
        if self._looked_at == (version := (state.merges, state.recomputations)):
            return None
        if self.lacks_events():
            pause = min(max(_PAUSE_PER_SECOND * self._spent, _LEAST_PAUSE_SECONDS), _ROUND_SECONDS)
        elif state.own.unpublished.max(initial=0):
            pause = _ROUND_SECONDS
        else:
            self._looked_at = version
            return None
        return max(0.0, self._round_at + pause - time.monotonic())

    def lacks_events(self) -> bool:
        """Whether more waits than the rows that earlier rounds have put off."""
        if any(self._touched.values()):
            return True
        if self._merges != self._state.merges:
            refresh_trends(self._state.own.tables)
            if self._state.own.unpublished[:, COUNTS].any():
                return True
            self._merges = self._state.merges
        return False

    def start_round(self, beside_live_traffic: bool) -> ListSet:
        own, now, started = self._state.own, time.monotonic(), time.thread_time()
        refresh_trends(own.tables)
        self._saved_rows += (now - self._round_at) * _ROWS_PER_SECOND
        self._round_at, self._saved_rows = now, min(self._saved_rows, _MOST_SAVED_ROWS)
        changes = own.unpublished[:, ROW_CHANGES]
        rows = np.flatnonzero(changes)
        if beside_live_traffic and self._has_started and not self._touched[Lane.BULK]:
            shares = changes[rows] / (own.items["count"][rows] + 1)
            changes[rows] = np.minimum(changes[rows] * _GAIN, 1e30)
            rows = rows[np.argsort(-shares)[: int(self._saved_rows)]]
            self._saved_rows -= len(rows)
        self._has_started = True
        counted = np.flatnonzero(own.unpublished[: len(self._state.items), COUNTS])
        self._spent = time.thread_time() - started
        return ListSet(
            rows=set(rows.tolist()).union(*self._touched.values()),
            blocks=set((counted // BLOCK_ITEMS).tolist()),
        )

    def live_rows(self) -> ListSet:
        """Those of live events' items, at the pace of rounds, for while no round can start."""
        now, rows = time.monotonic(), self._touched[Lane.LIVE]
        if not rows or not self.is_complete or now < self._round_at + _ROUND_SECONDS:
            return ListSet()
        self._round_at = now
        return ListSet(rows=set(rows))

    async def write(self, work: ListSet) -> float:
        """Redis takes these while the next are being made. Returns the processor time spent."""
        await self.flush()
        state, started = self._state, time.thread_time()
        refresh_trends(state.own.tables)
        rows, unpublished = np.fromiter(work.rows, np.int32), state.own.unpublished
        blocks = [*work.blocks.union((rows[unpublished[rows, COUNTS] > 0] // BLOCK_ITEMS).tolist())]
        ids = [state.items.ids[item].encode() for item in rows.tolist()]
        names = block_fields(blocks)
        names += [prefix + item for prefix in (ROW, RATERS) for item in ids]
        values = partial_index.packed_blocks(state, blocks)
        values += partial_index.packed_rows(state, rows) + partial_index.packed_raters(state, rows)
        unpublished[rows, ROW_CHANGES] = 0
        counted = partial_index.items_of_blocks(blocks)
        unpublished[counted[counted < len(unpublished)], COUNTS] = 0
        fields = dict(zip(names, values, strict=True)) | self._changed_summary()
        notice = Published(self.index.number, blocks, rows.tolist(), self._take_touched(work.rows))
        self._writing = asyncio.create_task(with_retries(partial(self._write, fields, notice)))
        self._spent += (seconds := time.thread_time() - started)
        return seconds

    async def flush(self) -> None:
        """Wait until all that was written is stored."""
        if self._writing:
            await asyncio.shield(self._writing)

    async def complete(self) -> None:
        """Have readers use the index."""
        await self.write(ListSet())
        await self.flush()
        if not await with_retries(partial(self._store.indexes.complete, self.index)):
            raise Overtaken
        self.is_complete = True
        await self.write(ListSet())
        await self.flush()
        await with_retries(self._store.indexes.remove_unused)

    async def _write(self, fields: dict[bytes, bytes], notice: Published) -> None:
        store = self._store
        if not await store.indexes.write(self.index, fields):
            raise Overtaken
        if self.is_complete:
            await store.changelog.post(store.keys.shared_stream, notice.entry())

    def _changed_summary(self) -> dict[bytes, bytes]:
        version = int(self._state.own.totals["changes"]), len(self._state.items)
        if self._summarised == version:
            return {}
        self._summarised = version
        return {SUMMARY: msgspec.msgpack.encode(partial_index.summary_of(self._state))}

    def _take_touched(self, rows: set[int]) -> dict[str, list[str]]:
        for lane, items in self._touched.items():
            # An agent that holds every shard writes those lists itself.
            if not self._state.whole:
                self._unannounced[lane.value] += (self._state.items.ids[i] for i in rows & items)
            items -= rows
        if not self.is_complete:
            return {}
        found, self._unannounced = self._unannounced, defaultdict(list)
        return dict(found)
