"""Holding many lists back until every agent has published what the same events changed."""

from matinee.store.database import Store
from matinee.workers.scheduler import Lane
from matinee.workers.serving_state import ServingState


class IndexWait:
    """Without it, the lists of an import would be made from the rows of before the import."""

    def __init__(self, store: Store, serving: ServingState) -> None:
        self._store, self._serving = store, serving
        self._is_on = False
        # The shards' streams' heads when it was first asked, and then the shared stream's.
        self._heads: list[int] | None = None
        self._shared_head: int | None = None

    def start(self) -> None:
        self._is_on, self._heads, self._shared_head = True, None, None

    async def is_over(self) -> bool:
        store, index = self._store, self._serving.index
        if index and self._is_on:
            self._heads = self._heads or [*(await store.changelog.heads())[:-2], 0, 0]
            if self._shared_head is None:
                if not await store.membership.has_listed(Lane.INDEX, self._heads):
                    return False
                self._shared_head = await store.changelog.head(store.keys.shared_stream)
            self._is_on = self._serving.positions[store.keys.shared_stream] < self._shared_head
        return not index or (index.covers_all and not self._is_on)
