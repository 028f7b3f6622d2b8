"""What waits when the lists of many of an agent's users are queued in bulk, as after an import."""

import time

from matinee.store.database import Store
from matinee.workers.backlog import Backlog
from matinee.workers.scheduler import Lane, RefreshScheduler
from matinee.workers.serving_state import ServingState

# So many users change the rows enough to matter.
_LARGE_SHARE = 0.05
# Bulk records that come for longer than this, and make no backlog, are a site's steady traffic.
_ARRIVAL_SECONDS, _QUIET_SECONDS = 10, 1


class LargeChange:
    """Those lists wait until every agent has published its rows, and the sweep waits for them."""

    def __init__(
        self, store: Store, serving: ServingState, scheduler: RefreshScheduler, backlog: Backlog
    ) -> None:
        self._store, self._serving = store, serving
        self._scheduler, self._backlog = scheduler, backlog
        # When it became large, and when it last grew.
        self._began: float | None = None
        self._grew = 0.0
        self._waits = False
        # The shards' streams' heads when it was first asked, and then the shared stream's.
        self._heads: list[int] | None = None
        self._shared_head: int | None = None

    def note(self) -> None:
        """Users' lists have been queued in bulk."""
        self._grew = time.monotonic()
        if self._began is None and self._is_large():
            self._began = self._grew
        if self._is_arriving():
            self._waits, self._heads, self._shared_head = True, None, None

    def has_ended(self) -> bool:
        """True once for each."""
        if ended := self._began is not None and not self._is_large():
            self._began = None
        return ended

    @property
    def holds_sweep(self) -> bool:
        """A sweep would write many of the same lists a second time."""
        is_quiet = time.monotonic() > self._grew + _QUIET_SECONDS
        return self._began is not None and (is_quiet or self._is_arriving())

    async def has_rows(self) -> bool:
        """Otherwise an import's lists would be made from the rows of before the import."""
        store, index = self._store, self._serving.index
        if index and self._waits:
            self._heads = self._heads or [*(await store.changelog.heads())[:-2], 0, 0]
            if self._shared_head is None:
                if not await store.membership.has_listed(Lane.INDEX, self._heads):
                    return False
                self._shared_head = await store.changelog.head(store.keys.shared_stream)
            self._waits = self._serving.positions[store.keys.shared_stream] < self._shared_head
        return not index or (index.covers_all and not self._waits)

    def _is_large(self) -> bool:
        users = self._serving.state.own.totals["users"]
        return bool(self._scheduler.waiting(Lane.BULK) > _LARGE_SHARE * users)

    def _is_arriving(self) -> bool:
        if self._began is None:
            return False
        is_new = time.monotonic() < self._began + _ARRIVAL_SECONDS
        return is_new or (bool(self._backlog) and not self._backlog.is_long)
