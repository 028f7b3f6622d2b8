"""Items' dense vectors, which are compared by cosine.

A space is a name and a length. An item's row has its unit vector in each space, times the root of
that name's weight, end to end. So the dot product of two rows is Σ over spaces of w · cosine.
"""

from array import array
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from matinee.recommender.content.approximate import ApproximateIndex
from matinee.recommender.live.tables import listable
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.top_k import top
from matinee.recommender.schema import limits
from matinee.recommender.schema.items import Item, is_embedding

Space = tuple[str, int]

# A pass over this many numbers takes under a millisecond.
_EXACT_NUMBERS = 2_000_000


def _vectors_of(item: Item | None) -> dict[Space, array]:
    if item is None:
        return {}
    named: dict[str, Any] = {
        name: own for name, own in item.attributes.items() if is_embedding(name, own)
    }
    found = {name.casefold(): array("f", own) for name, own in (named | item.vectors).items()}
    return {(name, len(own)): own for name, own in found.items()}


class Embeddings:
    """`rows` is float32 [item, number], with spare rows. It has no columns if no item has any."""

    def __init__(self, weights: dict[str, float]) -> None:
        self._weights = weights
        self.rows = np.zeros((0, 0), np.float32)
        self._columns: dict[Space, slice] = {}
        self._spaces: dict[int, list[Space]] = {}
        self._counts: Counter[Space] = Counter()
        self._approximate: ApproximateIndex | None = None

    @property
    def empty(self) -> bool:
        return not self._columns

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self._columns}

    def resize(self, count: int) -> None:
        self.rows = with_room(self.rows, count)

    def mask(self, names: Collection[str]) -> np.ndarray:
        """1 in the columns of these case-folded names or, with none, in all."""
        mask = np.zeros(self.rows.shape[1], np.float32)
        for (name, _), columns in self._columns.items():
            mask[columns] = not names or name in names
        return mask

    def update(self, catalogue: Sequence[Item | None], items: list[int]) -> None:
        changed = []
        for item in items:
            old, new = self._spaces.pop(item, []), list(_vectors_of(catalogue[item]))
            if new:
                self._spaces[item] = new
            if old or new:
                self._counts.subtract(old)
                self._counts.update(new)
                changed.append(item)
        if not changed:
            return
        self._counts = +self._counts
        if (columns := self._chosen_columns()) != self._columns:
            width = max((own.stop for own in columns.values()), default=0)
            self._columns, self.rows = columns, np.zeros((len(self.rows), width), np.float32)
            changed, self._approximate = list(self._spaces), None
        for item in changed:
            if (self.rows[item] != (row := self._row(catalogue[item]))).any():
                self.rows[item] = row
                if self._approximate:
                    self._approximate.update(item, self.rows[item].copy())

    def nearest(self, query: np.ndarray, n: int, stats: np.ndarray) -> np.ndarray:
        """Up to n listable items with the highest dot products above 0. `stats` has their ITEMs."""
        if not query.any():
            return np.zeros(0, np.int32)
        if len(stats) * len(query) > _EXACT_NUMBERS:
            if not self._approximate:
                self._approximate = ApproximateIndex(self.rows, list(self._spaces))
            found = self._approximate.search(query, 2 * n + 32)
            # Otherwise the index is still being built, or a filter leaves few of the nearest.
            if len(found := found[listable.py_func(stats[found])]) >= n:
                return found[top(_positive(self.rows[found] @ query), n)]
        scores = self.rows[: len(stats)] @ query
        return top(_positive(scores * listable.py_func(stats)), n)

    def _chosen_columns(self) -> dict[Space, slice]:
        """The commonest spaces, as many as one item may have."""
        chosen, room = list[Space](), limits.NUMBERS_IN_VECTORS
        for _, space in sorted((-count, space) for space, count in self._counts.items()):
            fits = 0 < space[1] <= room and len(chosen) < limits.VECTORS_PER_ITEM
            if fits and self._weights.get(space[0], 1):
                chosen.append(space)
                room -= space[1]
        columns, start = {}, 0
        for space in sorted(chosen):
            columns[space] = slice(start, start := start + space[1])
        return columns

    def _row(self, item: Item | None) -> np.ndarray:
        row = np.zeros(self.rows.shape[1], np.float32)
        for space, numbers in _vectors_of(item).items():
            vector = np.array(numbers, np.float64)
            if space in self._columns and 0 < (norm := np.linalg.norm(vector)) < np.inf:
                row[self._columns[space]] = vector / norm * self._weights.get(space[0], 1) ** 0.5
        return row


def _positive(scores: np.ndarray) -> np.ndarray:
    return np.where(scores > 0, scores, -np.inf).astype(np.float64)
