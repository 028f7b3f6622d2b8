"""Checking what a process has derived from its profiles, with no second copy of them."""

from collections.abc import Iterator

import numpy as np

from matinee.recommender.live import profiles
from matinee.recommender.live.partial_index import ENTRY, SUMMED, SUMMED_TOTALS, counts_of
from matinee.recommender.live.similarity import exact_row, row
from matinee.recommender.live.state import State
from matinee.recommender.live.table_set import TableSet
from matinee.recommender.live.tables import CUT_ROW, NO_ROW
from matinee.recommender.live.trends import refresh_trends

_SUMS = ("sum", "after", "count")
_NEAREST = 20


class Recount:
    """Counts and trends, summed afresh. The profiles must not change from first to last."""

    def __init__(self, state: State) -> None:
        self._state, self._items = state, np.arange(len(state.items))
        self._fresh = TableSet(state.model_config, state.event_types.dislike_below)
        self._fresh.fit_items(len(self._items))
        self._fresh.set_other_times(*state.own.other_times)

    def run(self) -> None:
        """It takes time in proportion to the profiles, and may run in another thread."""
        profiles.recount(self._state.own.tables, self._fresh.tables)
        refresh_trends(self._fresh.tables)

    def differences(self) -> Iterator[str]:
        own, fresh, ids = self._state.own, self._fresh, self._state.items.ids
        refresh_trends(own.tables)
        held, right = counts_of(own, self._items), counts_of(fresh, self._items)
        names = [*SUMMED, "first_time"]
        for item, column in np.argwhere(held != right).tolist():
            name = names[column] if column < len(names) else "a trend"
            yield f"item {ids[item]}: {name} is {held[item, column]}, not {right[item, column]}"
        for name in SUMMED_TOTALS:
            if own.totals[name] != fresh.totals[name]:
                yield f"the total of {name} is {own.totals[name]}, not {fresh.totals[name]}"


def row_faults(state: State, item: int, published: bytes | None) -> Iterator[str]:
    """Of the item's cached row and, unless it is None, of its published one.

    Every entry must be exact, and only a cut row may lack some.
    """
    own = state.own
    kind, drift = own.items[["row", "drift"]][item].item()
    if kind == NO_ROW and published is None:
        return
    exact = exact_row(own.tables, item, len(state.items))
    if kind != NO_ROW:
        cached = row(own.tables, item)
        if not _is_part_of(cached, exact) or (kind != CUT_ROW and len(cached) < len(exact)):
            yield "its similarity row differs from what the profiles give"
    if published is not None:
        entries = np.frombuffer(published, ENTRY, len(published) // ENTRY.itemsize)
        # A cut row that has lost entries is about to be computed and published again.
        fewest = 0 if kind == CUT_ROW and drift else min(len(exact), own.totals["row_size"])
        if entries.nbytes < len(published) or len(entries) < fewest:
            yield "its similarity row in Redis is missing or cut short"
        elif not _is_part_of(entries, exact):
            yield "its similarity row in Redis differs from what the profiles give"


def missing_neighbours(state: State, item: int) -> list[int]:
    """Those of its nearest that the item's cut row lacks."""
    own = state.own
    if own.items["row"][item] != CUT_ROW:
        return []
    nearest = exact_row(own.tables, item, min(_NEAREST, int(own.totals["row_size"])))["item"]
    return np.setdiff1d(nearest, row(own.tables, item)["item"]).tolist()


def _is_part_of(entries: np.ndarray, exact: np.ndarray) -> bool:
    _, own, theirs = np.intersect1d(entries["item"], exact["item"], return_indices=True)
    return len(own) == len(entries) and all(
        (entries[name][own] == exact[name][theirs].astype(entries.dtype[name])).all()
        for name in _SUMS
    )
