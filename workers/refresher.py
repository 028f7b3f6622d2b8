"""Writing the lists and the partial index of one set of shards, from one serving state.

The work is done in short turns from several lanes. It marks how far in the streams each lane is
done, and a shard is listed up to the least of those marks. A crash before that leaves the changes
in the streams for the shard's next holder.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from matinee.memory import release_memory
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.membership import reached
from matinee.workers.backlog import Backlog
from matinee.workers.changes import Change, Touch
from matinee.workers.compaction import Compactor
from matinee.workers.index_lane import IndexLane
from matinee.workers.large_change import LargeChange
from matinee.workers.scheduler import Lane, ListSet, RefreshScheduler
from matinee.workers.serving_state import ServingState
from matinee.workers.settings import WorkerSettings
from matinee.workers.shard_lists import ShardLists
from matinee.workers.sweep import Sweep

# A live event passes through the event loop a dozen times, and can meet a turn each time. So beside
# live traffic, turns are short and have a pause between them. Long ones cost less for each list.
_SHORT_TURN_SECONDS, _LONG_TURN_SECONDS, _PAUSE_SECONDS = 0.002, 0.025, 0.001
_LIVE_LISTS, _FEWEST_LISTS, _MOST_LISTS = 16, 2, 96
_LONG_QUEUE, _RATERS_AT_ONCE = 1000, 20_000
_HELD_BY_BACKLOG = {Lane.BULK, Lane.SWEEP, Lane.INDEX}
_NEED_OTHERS_ROWS = {Lane.BULK, Lane.SWEEP}
_RETRY_SECONDS = 0.02


@dataclass
class WriterState:
    """What outlasts a refresher."""

    compactor: Compactor
    backlog: Backlog = field(default_factory=Backlog)
    written: int = 0
    turns: int = 0
    # Seconds from sending to storing, for the lists that were finished last.
    last_delay: float | None = None


class Refresher:
    def __init__(
        self, writer: WriterState, store: Store, serving: ServingState, settings: WorkerSettings
    ):
        self._writer, self._store, self.serving, self.moves = writer, store, serving, serving.moves
        self._held = ShardLists(store, serving, serving.shards, settings.list_size)
        self._scheduler = RefreshScheduler()
        self.index = IndexLane(store, serving, self._scheduler, writer.backlog)
        self._large_change = LargeChange(store, serving, self._scheduler, writer.backlog)
        self.waits_for_rows = False
        self._sweep = Sweep(serving, self._held, settings.list_age)
        self._search: AsyncIterator[ListSet] | None = None
        self._lists_per_second = dict.fromkeys(Lane, _FEWEST_LISTS / _SHORT_TURN_SECONDS)
        self._collected = 0
        self._merges = -1
        # Seconds: the processor time of the present turn, and the rest of a turn lately.
        self._worked = self._waited = 0.0
        self._collect(inherited=True)
        self._scheduler.advance(serving.positions)

    @property
    def shards(self) -> frozenset[int]:
        return self._held.shards

    @property
    def oldest(self) -> float:
        touches = (touch for change in self._new_changes() for touch in change.touches)
        return min([self._scheduler.oldest, *(touch.sent for touch in touches)])

    def forget_listed(self, listed: list[int]) -> None:
        changes = self.serving.changes
        while self._collected and reached(listed, changes[0].positions):
            changes.popleft()
            self._collected -= 1

    async def step(self) -> float | None:
        """Give one lane a turn, and return the seconds until the next."""
        backlog, scheduler = self._writer.backlog, self._scheduler
        started = time.monotonic()
        self._collect()
        if waiting := len(self.serving.patches):
            backlog.note(0, waiting)
        next_round = self.index.collect()
        sweeps = self._sweep.wait() == 0 and not self._large_change.holds_sweep
        ready = scheduler.ready() | ({Lane.SWEEP} if sweeps else set())
        held = ready & await self._held_lanes(ready)
        lane = scheduler.choose(ready - held)
        short = backlog.has_live_traffic or Lane.SEARCH in ready or lane == Lane.SWEEP
        if lane:
            await self._turn(lane, short)
            scheduler.charge(lane, time.monotonic() - started)
        if lane in _HELD_BY_BACKLOG:
            backlog.note_lists(started)
        await self._mark()
        if self._worked:
            waited = max(0.0, time.monotonic() - started - self._worked)
            self._waited += (min(waited, 4 * _LONG_TURN_SECONDS) - self._waited) / 8
        self._worked = 0.0
        if self._large_change.has_ended():
            release_memory()
        if lane is None:
            await self._held.flush()
            pauses = _RETRY_SECONDS if held else self._sweep.wait(), next_round
            return min((pause for pause in pauses if pause is not None), default=None)
        return _PAUSE_SECONDS if short and lane != Lane.LIVE else 0

    async def _held_lanes(self, ready: set[Lane]) -> set[Lane]:
        if self._writer.backlog.holds_lists:
            return _HELD_BY_BACKLOG
        self.waits_for_rows = bool(ready & _NEED_OTHERS_ROWS) and not await with_retries(
            self._large_change.has_rows
        )
        return _NEED_OTHERS_ROWS if self.waits_for_rows else set()

    def _new_changes(self) -> list[Change]:
        changes = self.serving.changes
        return list(islice(reversed(changes), len(changes) - self._collected))[::-1]

    def _collect(self, inherited: bool = False) -> None:
        """Inherited changes are no longer live: they can be all that came during a long backlog."""
        for change in self._new_changes():
            for touch in change.touches:
                is_old = inherited and touch.lane == Lane.LIVE
                self._queue(touch, Lane.BULK if is_old else touch.lane)
            self._scheduler.advance(change.positions)
        self._collected = len(self.serving.changes)

    def _queue(self, touch: Touch, lane: Lane) -> None:
        scheduler, state = self._scheduler, self.serving.state
        # Otherwise an item's list waits until its agent hears that the new counts are published.
        items = np.concatenate([touch.items, touch.counted]) if state.whole else touch.items
        lists = self._held.among(touch.users, items)
        if touch.awaited:
            scheduler.promote(touch.lane, lists)
        else:
            scheduler.add(lane, lists, touch.sent)
        self.index.note(touch, lane)
        if lane == Lane.LIVE and len(touch.users):
            self._writer.backlog.note_live()
        if lane == Lane.BULK and lists.users:
            self._large_change.note(len(touch.counted))

    async def _turn(self, lane: Lane, short: bool) -> None:
        self._writer.turns += 1
        # On a busy machine, a short turn would mostly wait for Redis and the event loop.
        overhead = 0 if lane == Lane.SWEEP else self._waited
        seconds = max(_SHORT_TURN_SECONDS, 2 * overhead) if short else math.inf
        fitting = self._lists_per_second[lane] * min(seconds, _LONG_TURN_SECONDS)
        size = min(max(round(fitting), _FEWEST_LISTS), _MOST_LISTS)
        if lane == Lane.LIVE:
            size = max(size, _LIVE_LISTS)
            await self._write(lane, self._scheduler.pop(lane, size), size)
        elif lane == Lane.SEARCH:
            await self._search_on()
        elif lane == Lane.SWEEP:
            await self._sweep_on(size)
        elif short or not self._cache_rows(lane):
            await self._write(lane, self._scheduler.pop(lane, size), size)
        await asyncio.sleep(0)

    async def _search_on(self) -> None:
        if self._search is None:
            self._scheduler.start_search()
            self._search = self._held.search()
        if (lists := await anext(self._search, None)) is None:
            self._scheduler.end_search()
            self._search = None
        else:
            self._scheduler.found(lists)

    async def _sweep_on(self, size: int) -> None:
        sweep, started = self._sweep, time.monotonic()
        lists = sweep.pop(size)
        self._scheduler.discard(lists)
        await self._write(Lane.SWEEP, lists, size)
        await self._held.flush()
        sweep.charge(time.monotonic() - started, len(lists))
        if not sweep.running:
            await with_retries(
                lambda: self._store.membership.mark_swept(self.shards, sweep.started)
            )

    def _cache_rows(self, lane: Lane) -> bool:
        """A long queue needs most similarity rows, which are quicker to compute together."""
        state, before = self.serving.state, self._merges
        self._merges = state.merges
        return (
            state.merges == before
            and state.whole
            and not self._writer.backlog
            and self._scheduler.waiting(lane) > _LONG_QUEUE
            and state.cache_rows(_RATERS_AT_ONCE)
        )

    async def _write(self, lane: Lane, lists: ListSet, size: int) -> None:
        seconds = await self._held.write(lists) if lists.lists else 0
        self._writer.written += lists.lists
        if self.index.writer and (lists.rows or lists.blocks):
            seconds += await self.index.writer.write(lists)
        self._worked = seconds
        if len(lists) >= size:
            self._lists_per_second[lane] = size / max(seconds, 1e-6)
        await self._writer.compactor.compact(self.serving, list(lists.users))

    async def _mark(self) -> None:
        if not (closed := self._scheduler.close_rounds()) or not self.shards:
            return
        done, sent = closed
        await self._held.flush()
        if self.index.writer:
            await self.index.writer.flush()
        # Shards have moved meanwhile, so the profiles may not have been those of these shards.
        if self.moves != self.serving.moves:
            return
        if self.index.writer and done[Lane.INDEX] and not self.index.writer.is_complete:
            await self.index.writer.complete()
        # One state's positions only rise, so they compare as lists.
        listed = min(done.values())
        ahead = {lane.value: positions for lane, positions in done.items() if positions != listed}
        await with_retries(lambda: self._store.membership.mark_listed(self.shards, listed, ahead))
        if sent < math.inf:
            self._writer.last_delay = max(0.0, time.time() - sent)
