"""Keeping the stored lists true.

The agent that holds a shard writes the lists of the users and items whose ids fall in it, and its
partial index, in short turns from several lanes. It marks how far in the streams each lane is done,
and the shard is listed up to the least of those marks. A crash before that leaves the changes in
the streams for the next holder.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from functools import partial
from itertools import islice

import numpy as np

from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.membership import ClusterState, reached
from matinee.store.partial_indexes import is_latest
from matinee.workers.backlog import Backlog
from matinee.workers.changes import Change, Touch
from matinee.workers.compaction import Compactor
from matinee.workers.index_wait import IndexWait
from matinee.workers.index_writer import IndexWriter
from matinee.workers.replica import Replica
from matinee.workers.scheduler import Lane, ListSet, RefreshScheduler
from matinee.workers.serving_state import ServingState
from matinee.workers.settings import WorkerSettings
from matinee.workers.shard_lists import Overtaken, ShardLists
from matinee.workers.sweep import Sweep

# A live event passes through the event loop a dozen times, and can meet a turn each time. So beside
# live traffic, turns are short and have a pause between them. Long ones cost less for each list.
_SHORT_TURN_SECONDS, _LONG_TURN_SECONDS, _PAUSE_SECONDS = 0.002, 0.025, 0.001
_LIVE_LISTS, _FEWEST_LISTS, _MOST_LISTS = 16, 2, 96
_LONG_QUEUE, _RATERS_AT_ONCE = 1000, 20_000
_HELD_BY_BACKLOG = {Lane.BULK, Lane.SWEEP, Lane.INDEX}
_NEED_OTHERS_ROWS = {Lane.BULK, Lane.SWEEP}
# Bulk changes to so many of its users change the rows enough to wait for those of other agents.
_LARGE_SHARE = 0.05
_RETRY_SECONDS = 0.02


class ListWriter:
    def __init__(self, store: Store, replica: Replica, settings: WorkerSettings, name: str) -> None:
        self._store, self.replica, self._settings, self.name = store, replica, settings, name
        self.backlog = Backlog()
        self.compactor = Compactor(store)
        self.written = self.turns = 0
        # Seconds from sending to storing, for the lists that were finished last.
        self.last_delay: float | None = None
        self._refresher: _Refresher | None = None

    @property
    def shards(self) -> frozenset[int]:
        return self.replica.shards

    @property
    def index_writer(self) -> IndexWriter | None:
        return self._refresher.index_writer if self._refresher and self._is_current() else None

    @property
    def waits_for_others(self) -> bool:
        return not self.index_writer or bool(self._refresher and self._refresher.waits_for_rows)

    @property
    def waiting(self) -> float | None:
        """The age of the oldest record whose lists are not written, if there is one."""
        oldest = self._refresher.oldest if self._refresher and self.shards else math.inf
        return max(0.0, time.time() - oldest) if oldest < math.inf else None

    @property
    def freshness(self) -> float | None:
        return max((s for s in (self.waiting, self.last_delay) if s is not None), default=None)

    def follow(self, cluster: ClusterState, asked_at: float) -> None:
        """`asked_at` is when Redis was asked for the cluster's state."""
        if any(member.has_backlog and member.name != self.name for member in cluster.members):
            self.backlog.note_elsewhere()
        if self._refresher:
            self._refresher.forget_listed(cluster.all_listed)
        own, is_assigned = self.index_writer, self.shards == self.replica.assigned
        if (
            is_assigned
            and own
            and own.begun < asked_at
            and not is_latest(own.index, cluster.indexes)
        ):
            self.start_over()
        elif not own:
            self.replica.changed.set()

    def start_over(self) -> None:
        """From the last mark, and with a new partial index."""
        self._refresher = None
        self.replica.changed.set()

    async def run(self) -> None:
        while True:
            pause = None if self.replica.loading else await self._step()
            if pause != 0:
                await self.replica.changed.wait(pause)

    def _is_current(self) -> bool:
        refresher, serving = self._refresher, self.replica.serving
        return bool(refresher and refresher.serving is serving and refresher.moves == serving.moves)

    async def _step(self) -> float | None:
        if not self._refresher or not self._is_current():
            self._refresher = _Refresher(self, self._store, self.replica.serving, self._settings)
        try:
            return await self._refresher.step()
        except Overtaken:
            self.start_over()
            # So that its positions are above any that the other writer had.
            await with_retries(self._store.changelog.touch)
            return _RETRY_SECONDS


class _Refresher:
    """The writing of one set of shards from one serving state."""

    def __init__(
        self, writer: ListWriter, store: Store, serving: ServingState, settings: WorkerSettings
    ):
        self._writer, self._store, self.serving, self.moves = writer, store, serving, serving.moves
        self._held = ShardLists(store, serving, serving.shards, settings.list_size)
        self.index_writer: IndexWriter | None = None
        self._index_wait, self.waits_for_rows = IndexWait(store, serving), False
        # The items of its users' events, until there is a partial index to publish them in.
        self._counted: list[Touch] = []
        self._scheduler = RefreshScheduler()
        self._sweep = Sweep(serving, self._held, settings.list_age)
        self._search: AsyncIterator[ListSet] | None = None
        self._lists_per_second = dict.fromkeys(Lane, _FEWEST_LISTS / _SHORT_TURN_SECONDS)
        self._collected = 0
        self._merges = -1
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
        await self._begin_index()
        started = time.monotonic()
        self._collect()
        if waiting := len(self.serving.patches):
            backlog.note(0, waiting)
        next_round = self._collect_rows()
        ready = scheduler.ready() | ({Lane.SWEEP} if self._sweep.wait() == 0 else set())
        held = ready & await self._held_lanes(ready)
        lane = scheduler.choose(ready - held)
        short = backlog.has_live_traffic or Lane.SEARCH in ready or lane == Lane.SWEEP
        if lane:
            await self._turn(lane, short)
            scheduler.charge(lane, time.monotonic() - started)
        if lane in _HELD_BY_BACKLOG:
            backlog.note_lists(started)
        await self._mark()
        if lane is None:
            await self._held.flush()
            pauses = _RETRY_SECONDS if held else self._sweep.wait(), next_round
            return min((pause for pause in pauses if pause is not None), default=None)
        return _PAUSE_SECONDS if short and lane != Lane.LIVE else 0

    async def _held_lanes(self, ready: set[Lane]) -> set[Lane]:
        if self._writer.backlog.holds_lists:
            return _HELD_BY_BACKLOG
        self.waits_for_rows = bool(ready & _NEED_OTHERS_ROWS) and not await with_retries(
            self._index_wait.is_over
        )
        return _NEED_OTHERS_ROWS if self.waits_for_rows else set()

    async def _begin_index(self) -> None:
        """Once it holds just the shards that are assigned to it."""
        writer, shards, serving = self._writer, self.shards, self.serving
        if self.index_writer or serving.is_loading_shard or shards != writer.replica.assigned:
            return
        begin = partial(self._store.indexes.begin, writer.name, shards)
        if shards and (index := await with_retries(begin)):
            self.index_writer = IndexWriter(self._store, serving.state, index)
            while self._counted:
                self.index_writer.touch(Lane.BULK, self._counted.pop().counted)

    def _collect_rows(self) -> float | None:
        """Start a round of the partial index if one is due. Returns the seconds until the next."""
        if not self.index_writer:
            return None
        if self._writer.backlog.holds_lists or Lane.INDEX in self._scheduler.ready():
            self._scheduler.add(Lane.LIVE, self.index_writer.live_rows(), math.inf)
            return _RETRY_SECONDS
        if (seconds := self.index_writer.wait()) == 0:
            work = self.index_writer.start_round(self._writer.backlog.has_live_traffic)
            self._scheduler.add(Lane.INDEX, work, math.inf)
        if not seconds:
            self._scheduler.advance_index(self.serving.positions)
        return seconds

    def _new_changes(self) -> list[Change]:
        changes = self.serving.changes
        return list(islice(reversed(changes), len(changes) - self._collected))[::-1]

    def _collect(self, inherited: bool = False) -> None:
        """Inherited changes are no longer live: they can be all that came during a long backlog."""
        for change in self._new_changes():
            for touch in change.touches:
                self._queue(
                    touch, Lane.BULK if inherited and touch.lane == Lane.LIVE else touch.lane
                )
            self._scheduler.advance(change.positions)
        self._collected = len(self.serving.changes)

    def _queue(self, touch: Touch, lane: Lane) -> None:
        scheduler, state, index_writer = self._scheduler, self.serving.state, self.index_writer
        # Otherwise an item's list waits until its agent hears that the new counts are published.
        items = np.concatenate([touch.items, touch.counted]) if state.whole else touch.items
        lists, share = self._held.among(touch.users, items), self._bulk_share()
        if touch.awaited:
            scheduler.promote(touch.lane, lists)
            if index_writer and index_writer.is_complete and len(touch.rows):
                index_writer.touch(touch.lane, touch.counted)
                scheduler.add(touch.lane, ListSet(rows=set(touch.rows.tolist())), math.inf)
        else:
            scheduler.add(lane, lists, touch.sent)
            if index_writer:
                index_writer.touch(lane, touch.counted)
            else:
                self._counted.append(touch)
        if lane == Lane.LIVE and len(touch.users):
            self._writer.backlog.note_live()
        # Under a backlog that never ends, the wait must still end.
        starts = share <= _LARGE_SHARE or not self._writer.backlog.is_long
        if lane == Lane.BULK and len(lists.users) and starts and self._bulk_share() > _LARGE_SHARE:
            self._index_wait.start()

    def _bulk_share(self) -> float:
        return self._scheduler.waiting(Lane.BULK) / (self.serving.state.own.totals["users"] + 1)

    async def _turn(self, lane: Lane, short: bool) -> None:
        self._writer.turns += 1
        fitting = self._lists_per_second[lane] * (
            _SHORT_TURN_SECONDS if short else _LONG_TURN_SECONDS
        )
        size = min(max(round(fitting), _FEWEST_LISTS), _MOST_LISTS)
        if lane == Lane.LIVE:
            await self._write(lane, self._scheduler.pop(lane, _LIVE_LISTS), _LIVE_LISTS)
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
        sweep.charge(time.monotonic() - started)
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
        if self.index_writer and (lists.rows or lists.blocks):
            seconds += await self.index_writer.write(lists)
        if len(lists) >= size:
            self._lists_per_second[lane] = size / seconds
        await self._writer.compactor.compact(self.serving, list(lists.users))

    async def _mark(self) -> None:
        if not (closed := self._scheduler.close_rounds()) or not self.shards:
            return
        done, sent = closed
        await self._held.flush()
        if self.index_writer:
            await self.index_writer.flush()
        # Shards have moved meanwhile, so the profiles may not have been those of these shards.
        if self.moves != self.serving.moves:
            return
        if self.index_writer and done[Lane.INDEX] and not self.index_writer.is_complete:
            await self.index_writer.complete()
        # One state's positions only rise, so they compare as lists.
        listed = min(done.values())
        ahead = {lane.value: positions for lane, positions in done.items() if positions != listed}
        await with_retries(lambda: self._store.membership.mark_listed(self.shards, listed, ahead))
        if sent < math.inf:
            self._writer.last_delay = max(0.0, time.time() - sent)
