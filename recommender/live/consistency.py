"""The differences between a state that has followed events and one built afresh."""

from collections.abc import Iterator

import numpy as np

from matinee.recommender.live.similarity import exact_row
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import CUT_ROW, ITEM, NO_ROW

_EVENT_FIELDS = ("time", "rating", "weight", "type")
# All but what depends on when this process computed a row or met an edit.
_COUNTS = [
    n for n in ITEM.names or () if n not in ("hash", "edited", "computed", "pairs", "drift", "row")
]
_SUMS = ("sum", "after", "count")
_TOTALS = (
    "users",
    "events",
    "star_count",
    "star_sum",
    "activity",
    "trusted_count",
    "trusted_interest",
)
_NEAREST = 20


class ConsistencyCheck:
    """The two number their users and items differently, so all goes by id or by its hash."""

    def __init__(self, served: State, fresh: State) -> None:
        self._states = self._served, self._fresh = served, fresh

    def user_ids(self) -> list[str]:
        return list(self._served.users.numbers | self._fresh.users.numbers)

    def item_ids(self) -> list[str]:
        return list(self._served.items.numbers | self._fresh.items.numbers)

    def totals(self) -> list[str]:
        served, fresh = self._served.totals, self._fresh.totals
        return [
            f"the total of {name} is {served[name]}, and the profiles give {fresh[name]}"
            for name in _TOTALS
            if served[name] != fresh[name]
        ]

    def users(self, ids: list[str]) -> Iterator[tuple[str, str]]:
        for user in ids:
            (count, served), (stored_count, stored) = (_history(s, user) for s in self._states)
            if served != stored:
                yield user, f"the {count} events served differ from the {stored_count} stored"

    def items(self, ids: list[str]) -> Iterator[tuple[str, str]]:
        numbers = [state.items.find(ids) for state in self._states]
        stats = [_rows(s.item_stats, own) for s, own in zip(self._states, numbers, strict=True)]
        trends = [_rows(s.trends(), own) for s, own in zip(self._states, numbers, strict=True)]
        for name in _COUNTS:
            for at in np.flatnonzero(stats[0][name] != stats[1][name]).tolist():
                yield ids[at], f"{name} is {stats[0][name][at]}, not {stats[1][name][at]} as stored"
        for at in np.flatnonzero((trends[0] != trends[1]).any(axis=1)).tolist():
            yield ids[at], "its trend differs from what the profiles give"
        for item, served, fresh in zip(ids, *(own.tolist() for own in numbers), strict=True):
            entries = (
                state.catalogue[number] if number >= 0 else None
                for state, number in zip(self._states, (served, fresh), strict=True)
            )
            if next(entries) != next(entries):
                yield item, "its catalogue entry differs from the stored one"
            if served >= 0 and fresh >= 0 and not self._row_holds(served, fresh):
                yield item, "its similarity row differs from what the profiles give"

    def missing_neighbours(self, ids: list[str]) -> Iterator[tuple[str, str]]:
        """(item, neighbour) where a cut row lacks one of the nearest that a fresh one has."""
        served, fresh = self._states
        for item in ids:
            own, theirs = (state.items.numbers.get(item, -1) for state in self._states)
            if min(own, theirs) >= 0 and served.item_stats["row"][own] == CUT_ROW:
                nearest = exact_row(
                    fresh.tables, theirs, min(_NEAREST, fresh.model_config.row_size)
                )
                held = served.item_stats["hash"][served.row(own)["item"]]
                lacked = ~np.isin(fresh.item_stats["hash"][nearest["item"]], held)
                yield from ((item, fresh.items.ids[other]) for other in nearest["item"][lacked])

    def _row_holds(self, served: int, fresh: int) -> bool:
        """Every entry must be exact; only a cut row may lack some. No cached row, no fault."""
        kind = self._served.item_stats["row"][served]
        if kind == NO_ROW:
            return True
        row = self._served.row(served)
        exact = exact_row(self._fresh.tables, fresh, len(self._fresh.items))
        hashes = self._served.item_stats["hash"][row["item"]]
        exact_hashes = self._fresh.item_stats["hash"][exact["item"]]
        _, own, theirs = np.intersect1d(hashes, exact_hashes, return_indices=True)
        return (
            len(own) == len(row)
            and (kind == CUT_ROW or len(row) == len(exact))
            and all((row[name][own] == exact[name][theirs]).all() for name in _SUMS)
        )


def _history(state: State, user: str) -> tuple[int, list[bytes]]:
    number = state.users.numbers.get(user)
    if number is None or not state.standing[number]:
        return 0, []
    line = state.timeline(number)
    columns = [state.item_stats["hash"][line["item"]], *(line[name] for name in _EVENT_FIELDS)]
    return len(line), [column.tobytes() for column in columns]


def _rows(table: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """With zeros for the number -1."""
    rows = np.zeros((len(numbers), *table.shape[1:]), table.dtype)
    rows[numbers >= 0] = table[numbers[numbers >= 0]]
    return rows
