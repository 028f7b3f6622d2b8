"""Queueing what an agent's partial index lacks, in the scheduler that its lists are in."""

import math
from functools import partial

from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.workers.backlog import Backlog
from matinee.workers.changes import Touch
from matinee.workers.index_writer import IndexWriter
from matinee.workers.scheduler import Lane, ListSet, RefreshScheduler
from matinee.workers.serving_state import ServingState

_BLOCKED_SECONDS = 0.02


class IndexLane:
    def __init__(
        self, store: Store, serving: ServingState, scheduler: RefreshScheduler, backlog: Backlog
    ) -> None:
        self._store, self._serving = store, serving
        self._scheduler, self._backlog = scheduler, backlog
        self.writer: IndexWriter | None = None
        # The items of the agent's users' events, until there is an index to publish them in.
        self._counted = set[int]()

    async def begin(self, agent: str, shards: frozenset[int]) -> None:
        if index := await with_retries(partial(self._store.indexes.begin, agent, shards)):
            self.writer = IndexWriter(self._store, self._serving.state, index)
            self.writer.touch(Lane.BULK, self._counted)
            self._counted = set()

    def note(self, touch: Touch, lane: Lane) -> None:
        items, writer = touch.counted.tolist(), self.writer
        if not writer:
            self._counted.update(items)
        elif not touch.awaited:
            writer.touch(lane, items)
        elif writer.is_complete and len(touch.rows):
            writer.touch(touch.lane, items)
            self._scheduler.add(touch.lane, ListSet(rows=set(touch.rows.tolist())), math.inf)

    def collect(self) -> float | None:
        """Start a round if one is due. Returns the seconds until the next, if there is work.

        Every change so far must have been noted.
        """
        scheduler, writer = self._scheduler, self.writer
        if not writer:
            return None
        if self._backlog.holds_lists or Lane.INDEX in scheduler.ready():
            scheduler.add(Lane.LIVE, writer.live_rows(), math.inf)
            return _BLOCKED_SECONDS
        if (seconds := writer.wait()) == 0:
            scheduler.add(Lane.INDEX, writer.start_round(self._backlog.has_live_traffic), math.inf)
        if not seconds or not writer.lacks_events():
            scheduler.advance_index(self._serving.positions)
        return seconds
