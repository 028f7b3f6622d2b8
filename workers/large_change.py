"""What waits when the lists of many of an agent's users are queued in bulk, as after an import."""

import time

from matinee.store.database import Store
from matinee.workers.backlog import Backlog
from matinee.workers.scheduler import Lane, RefreshScheduler
from matinee.workers.serving_state import ServingState

# It is large if so many of the users wait, for so many of the events, as that changes the rows.
_USERS_SHARE, _EVENTS_SHARE = 0.05, 0.2
# Bulk records that come for longer than this, and make no backlog, are a site's steady traffic.
_ARRIVAL_SECONDS, _QUIET_SECONDS = 3, 1


class LargeChange:
    """Those lists wait until every agent has published its rows, and the sweep waits for them."""

    def __init__(
        self, store: Store, serving: ServingState, scheduler: RefreshScheduler, backlog: Backlog
    ) -> None:
        self._store, self._serving = store, serving
        self._scheduler, self._backlog = scheduler, backlog
        # When it became large, and when it last grew.
        self._began: float | None = None
        self._grew, self._events = 0.0, 0
        self._waits = False
        # The shards' streams' heads when it was first asked, and then the shared stream's.
        self._heads: list[int] | None = None
        self._shared_head: int | None = None

    def note(self, events: int) -> None:
        """Users' lists have been queued in bulk, for so many events."""
        self._grew, self._events = time.monotonic(), self._events + events
        is_large = self._events > _EVENTS_SHARE * self._serving.state.own.totals["events"]
        if self._began is None and is_large and self._many_wait():
            self._began = self._grew
        if self._is_arriving():
            self._waits, self._heads, self._shared_head = True, None, None

    def has_ended(self) -> bool:
        """True once for each."""
        if self._many_wait():
            return False
        began, self._began, self._events = self._began, None, 0
        return began is not None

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

    def _many_wait(self) -> bool:
        users = self._serving.state.own.totals["users"]
        return bool(self._scheduler.waiting(Lane.BULK) > _USERS_SHARE * users)

    def _is_arriving(self) -> bool:
        if self._began is None:
            return False
        is_new = time.monotonic() < self._began + _ARRIVAL_SECONDS
        return is_new or (bool(self._backlog) and not self._backlog.is_long)
