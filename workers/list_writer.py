"""Keeping the stored lists true, and starting over when an agent's shards or its state change.

An agent writes the lists of the users and items whose ids fall in its shards.
"""

import math
import time

from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.membership import ClusterState
from matinee.store.partial_indexes import is_latest
from matinee.workers.compaction import Compactor
from matinee.workers.index_writer import IndexWriter
from matinee.workers.refresher import Refresher, WriterState
from matinee.workers.replica import Replica
from matinee.workers.settings import WorkerSettings
from matinee.workers.shard_lists import Overtaken

_RETRY_SECONDS = 0.02


class ListWriter(WriterState):
    def __init__(self, store: Store, replica: Replica, settings: WorkerSettings, name: str) -> None:
        self._store, self.replica, self._settings, self.name = store, replica, settings, name
        super().__init__(Compactor(store))
        self._refresher: Refresher | None = None

    @property
    def shards(self) -> frozenset[int]:
        return self.replica.shards

    @property
    def retention(self) -> float | None:
        return self._settings.retention

    @property
    def index_writer(self) -> IndexWriter | None:
        return self._refresher.index.writer if self._refresher and self._is_current() else None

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
        if not own:
            self.replica.changed.set()
        elif is_assigned and own.begun < asked_at and not is_latest(own.index, cluster.indexes):
            self._start_over()

    def _start_over(self) -> None:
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
        serving, refresher = self.replica.serving, self._refresher
        if not refresher or not self._is_current():
            refresher = self._refresher = Refresher(self, self._store, serving, self._settings)
        is_ready = self.shards == self.replica.assigned and not serving.is_loading_shard
        if is_ready and self.shards and not refresher.index.writer:
            await refresher.index.begin(self.name, self.shards)
        try:
            return await refresher.step()
        except Overtaken:
            self._start_over()
            # So that its positions are above any that the other writer had.
            await with_retries(self._store.changelog.touch)
            return _RETRY_SECONDS
