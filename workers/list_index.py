"""Which items each stored list holds, so that a hide needs no reading of the lists."""

from collections.abc import Sequence

import numpy as np

from matinee.recommender.live.state import IdIndex
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.schema.query import ItemList


class ListedItems:
    """For the lists of users, or for those of items, by number. It takes four bytes an entry."""

    def __init__(self, items: IdIndex, list_size: int) -> None:
        self._items = items
        # Item numbers, padded with -1.
        self._table = np.zeros((0, list_size), np.int32)
        self._known = np.zeros(0, bool)

    def remember(self, owners: Sequence[int], lists: Sequence[ItemList | None]) -> set[int]:
        """Returns the owners of lists that do not fit: too long, or with an unknown item."""
        self._fit(max(owners, default=-1) + 1)
        numbers, width, unfit = self._items.numbers, self._table.shape[1], set()
        for owner, stored in zip(owners, lists, strict=True):
            row = [numbers.get(entry.item, -1) for entry in stored.items] if stored else []
            fits = self._known[owner] = len(row) <= width and -1 not in row
            if fits:
                self._table[owner] = row + [-1] * (width - len(row))
            else:
                unfit.add(owner)
        return unfit

    def forget(self) -> None:
        self._known[:] = False

    def unknown(self, owners: np.ndarray) -> np.ndarray:
        self._fit(owners.max(initial=-1) + 1)
        return owners[~self._known[owners]]

    def holding(self, owners: np.ndarray, items: np.ndarray) -> set[int]:
        """Those of the owners whose remembered list holds an item that is set in the mask."""
        # The added place stands for the padding, and for items newer than the mask.
        mask, rows = np.append(items, False), self._table[owners].view(np.uint32)
        hits = np.flatnonzero(mask.take(rows, mode="clip")) // rows.shape[1]
        return set(owners[hits].tolist())

    def _fit(self, count: int) -> None:
        if (old := len(self._known)) < count:
            self._table, self._known = with_room(self._table, count), with_room(self._known, count)
            self._table[old:] = -1
