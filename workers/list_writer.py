"""Keeping the stored lists true.

The process that holds a shard writes the lists of the users and items whose ids fall in it, in
short turns from several lanes. It marks how far in the streams each lane is done, and the shard is
listed up to the least of those marks. A crash before that leaves the changes in the streams for
the next holder.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from itertools import islice

from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.membership import ClusterState, reached
from matinee.workers.backlog import Backlog
from matinee.workers.changes import Change
from matinee.workers.compaction import Compactor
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
_HELD_BY_BACKLOG = {Lane.BULK, Lane.SWEEP}
_RETRY_SECONDS = 0.02


class ListWriter:
    def __init__(self, store: Store, replica: Replica, settings: WorkerSettings, name: str) -> None:
        self._store, self._replica, self._settings, self._name = store, replica, settings, name
        self.backlog = Backlog()
        self.compactor = Compactor(store)
        self.shards: frozenset[int] = frozenset()
        self.written = 0
        # Seconds from sending to storing, for the lists that were finished last.
        self.last_delay: float | None = None
        self._refresher: _Refresher | None = None

    @property
    def waiting(self) -> float | None:
        """The age of the oldest record whose lists are not written, if there is one."""
        oldest = self._refresher.oldest if self._refresher and self.shards else math.inf
        return max(0.0, time.time() - oldest) if oldest < math.inf else None

    @property
    def freshness(self) -> float | None:
        return max((s for s in (self.waiting, self.last_delay) if s is not None), default=None)

    def follow(self, cluster: ClusterState) -> None:
        if (shards := cluster.shards_of(self._name)) != self.shards:
            self.shards = shards
            self._replica.changed.set()
        if self._refresher:
            self._refresher.forget_listed(cluster.all_listed)

    async def run(self) -> None:
        while True:
            pause = None if self._replica.loading else await self._step()
            if pause != 0:
                await self._replica.changed.wait(pause)

    async def _step(self) -> float | None:
        serving, refresher = self._replica.serving, self._refresher
        if refresher is None or refresher.serving is not serving or refresher.shards != self.shards:
            refresher = self._refresher = _Refresher(self, self._store, serving, self._settings)
        try:
            return await refresher.step()
        except Overtaken:
            # Start over from the last mark, with positions above any that the other writer had.
            self._refresher = None
            await with_retries(self._store.changelog.touch)
            return _RETRY_SECONDS


class _Refresher:
    """The writing of one set of shards from one serving state."""

    def __init__(
        self, writer: ListWriter, store: Store, serving: ServingState, settings: WorkerSettings
    ):
        self._writer, self._membership, self.serving = writer, store.membership, serving
        self._held = ShardLists(store, serving, writer.shards, settings.list_size)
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
        backlog, started = self._writer.backlog, time.monotonic()
        self._collect()
        if waiting := len(self.serving.patches):
            backlog.note(0, waiting)
        ready = self._scheduler.ready() | ({Lane.SWEEP} if self._sweep.wait() == 0 else set())
        held = ready & _HELD_BY_BACKLOG if backlog.holds_lists else set()
        lane = self._scheduler.choose(ready - held)
        short = backlog.has_live_traffic or Lane.SEARCH in ready or lane == Lane.SWEEP
        if lane:
            await self._turn(lane, short)
            self._scheduler.charge(lane, time.monotonic() - started)
        if lane in _HELD_BY_BACKLOG:
            backlog.note_lists(started)
        await self._mark()
        if lane is None:
            await self._held.flush()
            return _RETRY_SECONDS if held else self._sweep.wait()
        return _PAUSE_SECONDS if short and lane != Lane.LIVE else 0

    def _new_changes(self) -> list[Change]:
        changes = self.serving.changes
        return list(islice(reversed(changes), len(changes) - self._collected))[::-1]

    def _collect(self, inherited: bool = False) -> None:
        """Inherited changes are no longer live: they can be all that came during a long backlog."""
        for change in self._new_changes():
            for touch in change.touches:
                lists = self._held.among(touch.users, touch.items)
                if touch.awaited:
                    self._scheduler.promote(touch.lane, lists)
                elif touch.lane == Lane.LIVE and inherited:
                    self._scheduler.add(Lane.BULK, lists, touch.sent)
                else:
                    self._scheduler.add(touch.lane, lists, touch.sent)
                if touch.lane == Lane.LIVE and len(touch.users) and not inherited:
                    self._writer.backlog.note_live()
            self._scheduler.advance(change.positions)
        self._collected = len(self.serving.changes)

    async def _turn(self, lane: Lane, short: bool) -> None:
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
            await with_retries(lambda: self._membership.mark_swept(self.shards, sweep.started))

    def _cache_rows(self, lane: Lane) -> bool:
        """A long queue needs most similarity rows, which are quicker to compute together."""
        state, before = self.serving.state, self._merges
        self._merges = state.merges
        return (
            state.merges == before
            and not self._writer.backlog
            and self._scheduler.users_waiting(lane) > _LONG_QUEUE
            and state.cache_rows(_RATERS_AT_ONCE)
        )

    async def _write(self, lane: Lane, lists: ListSet, size: int) -> None:
        seconds = await self._held.write(lists)
        self._writer.written += len(lists)
        if len(lists) >= size:
            self._lists_per_second[lane] = size / seconds
        await self._writer.compactor.compact(self.serving, list(lists.users))

    async def _mark(self) -> None:
        if not (closed := self._scheduler.close_rounds()) or not self.shards:
            return
        done, sent = closed
        await self._held.flush()
        # One state's positions only rise, so they compare as lists.
        listed = min(done.values())
        ahead = {lane.value: positions for lane, positions in done.items() if positions != listed}
        await with_retries(lambda: self._membership.mark_listed(self.shards, listed, ahead))
        if sent < math.inf:
            self._writer.last_delay = max(0.0, time.time() - sent)
