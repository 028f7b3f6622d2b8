"""USearch's graph of nearest neighbours (HNSW), built and kept up in a thread of its own."""

import threading
from itertools import islice

import numpy as np

# Adding this many takes a few milliseconds, for which a search may wait.
_AT_ONCE, _WAIT_SECONDS = 16, 0.02
_MOST_WAITING = 1000
_NONE = np.zeros(0, np.int32)


class ApproximateIndex:
    """It finds the highest dot products. One thread at a time may call it."""

    def __init__(self, rows: np.ndarray, items: list[int]) -> None:
        from usearch.index import Index

        self._graph = Index(ndim=rows.shape[1], metric="ip", dtype="f16")
        self._using_graph, self._using_queue = threading.Lock(), threading.Lock()
        self._waiting, self._is_building = dict[int, np.ndarray](), False
        for item in items:
            self.update(item, rows[item])

    def update(self, item: int, row: np.ndarray) -> None:
        """A row of zeros removes the item."""
        with self._using_queue:
            self._waiting[item] = row
            if not self._is_building:
                self._is_building = True
                threading.Thread(target=self._build, daemon=True).start()

    def search(self, query: np.ndarray, n: int) -> np.ndarray:
        """About the n nearest, and all that wait to be added. None while very many do."""
        with self._using_queue:
            if len(self._waiting) > _MOST_WAITING:
                return _NONE
            waiting = np.fromiter(self._waiting, np.int32)
        if not self._using_graph.acquire(timeout=_WAIT_SECONDS):
            return _NONE
        try:
            return np.union1d(
                self._graph.search(query, n, threads=1).keys.astype(np.int32), waiting
            )
        finally:
            self._using_graph.release()

    def _build(self) -> None:
        while batch := self._next_batch():
            items, rows = np.array(list(batch)), np.array(list(batch.values()))
            with self._using_graph:
                self._graph.remove(items)
                if (kept := rows.any(axis=1)).any():
                    self._graph.add(items[kept], rows[kept], threads=1)
            with self._using_queue:
                for item, row in batch.items():
                    if self._waiting[item] is row:
                        del self._waiting[item]

    def _next_batch(self) -> dict[int, np.ndarray]:
        with self._using_queue:
            self._is_building = bool(self._waiting)
            return dict(islice(reversed(self._waiting.items()), _AT_ONCE))
