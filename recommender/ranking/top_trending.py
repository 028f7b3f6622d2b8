"""The items with the highest trends, kept exact without a pass over the catalogue for each event.

For each span, the list holds every listable item whose key is above that span's floor. An event
moves only its own item, which `totals.changed_items` names. The lists are built again when the
trends are, when the catalogue is edited, or when more events have come than that holds.
"""

from typing import Any

import numpy as np

from matinee.recommender.live.bursts import refresh_bursts
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import (
    CHANGES_KEPT,
    FIRST_BURST,
    ONE,
    TREND_DAYS,
    TRENDING,
    Tables,
    listable,
)
from matinee.recommender.live.trends import refresh_trends
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import top

SPANS = np.array([FIRST_BURST, *map(TREND_DAYS.index, (3, 90, 1000)), TRENDING])
_ROOM = 256


class TopTrending:
    """`lists[s]` are the best for SPANS[s], in order. Call `refresh` before reading."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._items = np.zeros((len(SPANS), _ROOM + 1), np.int32)
        self._sizes = np.zeros(len(SPANS), np.int64)
        self._keys = np.zeros(self._items.shape)
        self._floors = np.zeros(len(SPANS))
        self._version = self._basis = (-1, -1)
        self._changes = self._due = self._latest = 0
        # Moving the trends' "now" sums them all again. A replay of years lets it lag by this many
        # events, which serving never does.
        self.allowed_lag = 0
        self.lists: list[np.ndarray] = []

    def refresh(self) -> None:
        state = self._state
        if self._version == (state.merges, state.edits):
            return
        changes = int(state.totals["changes"])
        if changes >= self._due:
            refresh_trends(state.tables)
            self._due = changes + self.allowed_lag
        else:
            refresh_bursts(state.tables)
        basis = int(state.totals["summings"]), state.edits
        lists = (self._items, self._keys, self._sizes, self._floors)
        stale = basis != self._basis or changes - self._changes > CHANGES_KEPT
        if stale or not _follow(state.tables, self._changes, *lists):
            for index in range(len(SPANS)):
                self._build(index)
        elif self._latest != state.totals["latest"]:
            self._build(0)
        self._latest = int(state.totals["latest"])
        self.lists = [items[:size] for items, size in zip(self._items, self._sizes, strict=True)]
        self._version, self._basis, self._changes = (state.merges, state.edits), basis, changes

    def _build(self, index: int) -> None:
        keys = trend_keys(self._state.tables, SPANS[index])
        best = top(keys, _ROOM + 1)
        self._items[index, : len(best)], self._keys[index, : len(best)] = best, keys[best]
        self._sizes[index] = min(len(best), _ROOM)
        self._floors[index] = keys[best[-1]] if len(best) > _ROOM else -np.inf


@kernel(inline="always")
def _key(trend: int, stats: Any) -> float:
    """The trend. Ties go by all-time interest, and then by hash."""
    if not listable(stats):
        return -np.inf
    return (trend + 1 - 1 / (stats.interest / ONE + 2)) * (1 + stats.hash * 1e-30)


@kernel
def trend_keys(tables: Tables, span: int) -> np.ndarray:
    """What orders all items by that trend: -inf for those that may not be listed."""
    keys, trends, items = np.empty(tables.totals[0].items), tables.trends, tables.items
    for item in range(len(keys)):
        keys[item] = _key(trends[item, span], items[item])
    return keys


@kernel
def _follow(
    tables: Tables,
    since: int,
    items: np.ndarray,
    keys: np.ndarray,
    sizes: np.ndarray,
    floors: np.ndarray,
) -> bool:
    """Move the items that changed. False if that leaves a list too short to serve."""
    totals, trends, stats = tables.totals[0], tables.trends, tables.items
    for index in range(len(SPANS)):
        size = sizes[index]
        for change in range(since, totals.changes):
            item = totals.changed_items[change % CHANGES_KEPT]
            at = 0
            while at < size and items[index, at] != item:
                at += 1
            key, size = _key(trends[item, SPANS[index]], stats[item]), size + (at == size)
            while at + 1 < size and keys[index, at + 1] > key:
                items[index, at], keys[index, at] = items[index, at + 1], keys[index, at + 1]
                at += 1
            while at > 0 and keys[index, at - 1] < key:
                items[index, at], keys[index, at] = items[index, at - 1], keys[index, at - 1]
                at -= 1
            items[index, at], keys[index, at] = item, key
            if size > _ROOM or keys[index, size - 1] <= floors[index]:
                size -= 1
                floors[index] = max(floors[index], keys[index, size])
        sizes[index] = size
        if size < _ROOM and floors[index] > -np.inf:
            return False
    return True
