"""The catalogue in the forms that content methods read, kept in step with the live state."""

import sys
from collections import Counter

import numpy as np

from recommender.content.space import Space, with_room
from recommender.content.text import is_number, split_year, title_sets, value_sets
from recommender.content.titles import TitleIndex
from recommender.errors import BadInput
from recommender.items import Item
from recommender.live.state import State

YEAR = "year"
_CACHED_COLUMNS = 64
_LARGEST = 1e300


class ContentIndex:
    """Call `refresh` before reading it. Attribute names are kept case-folded.

    values  the attributes that are sets; a dot product is the `content` similarity
    titles  every item's title words, with tokens of their own; a dot product is their cosine
    names   whole titles, for search
    """

    def __init__(self, state: State) -> None:
        self.state = state
        weights = {name.casefold(): w for name, w in state.tuning.attribute_weights.items()}
        self.weights = weights
        self.values = Space(value_sets, weights)
        self.titles = Space(title_sets, {})
        self.names = TitleIndex(state)
        self._edits = 0
        self._numbers: list[dict[str, float]] = []
        self._numeric: Counter[str] = Counter()
        self._columns: dict[str, np.ndarray] = {}

    def refresh(self) -> None:
        """Catch up with the catalogue. It costs nothing when nothing has changed."""
        state, known = self.state, len(self._numbers)
        if (count := len(state.items)) > known:
            self._numbers += [{}] * (count - known)
            self.values.fit(count)
            self.titles.fit(count)
            for name, column in self._columns.items():
                self._columns[name] = column = with_room(column, count)
                column[known:count] = np.nan
        if state.edits != self._edits:
            edited = np.flatnonzero(state.item_stats["edited"] > self._edits)
            self.values.update(state.catalogue, edited)
            self.titles.update(state.catalogue, edited)
            self._update_numbers(edited.tolist())
            self._edits = state.edits

    @property
    def year(self) -> np.ndarray:
        """float64 for each item, NaN where unknown."""
        return self.column(YEAR)

    @property
    def numeric_fields(self) -> list[str]:
        """The fields in which some item has a number, `year` among them."""
        return sorted(+self._numeric)

    def is_numeric(self, field: str) -> bool:
        return self._numeric[field] > 0

    def column(self, field: str) -> np.ndarray:
        """Each item's number in that field, or NaN. A view to read at once."""
        if field not in self._columns:
            if len(self._columns) == _CACHED_COLUMNS:
                del self._columns[next(iter(self._columns))]
            self._columns[field] = np.array(
                [own.get(field, np.nan) for own in self._numbers], float
            )
        return self._columns[field][: len(self._numbers)]

    def field(self, name: str, *, others: tuple[str, ...] = ()) -> str:
        """The name as it is kept. If the catalogue has attributes, it must be one of them."""
        field = name.casefold()
        if field in others or self.is_numeric(field) or self.values.has_field(field):
            return field
        known = self.values.fields_in_use().union(self.numeric_fields)
        if not known:
            return field
        listed = ", ".join(sorted(known.union(others))[:40])
        raise BadInput(f"no item has the attribute {name[:80]!r}; the catalogue has: {listed}")

    def _update_numbers(self, edited: list[int]) -> None:
        self._numeric.subtract(name for item in edited for name in self._numbers[item])
        for item in edited:
            self._numbers[item] = _numbers_of(self.state.catalogue[item])
        self._numeric.update(name for item in edited for name in self._numbers[item])
        if len(self._numeric) > _CACHED_COLUMNS:
            self._numeric = +self._numeric
        for name, column in self._columns.items():
            column[edited] = [self._numbers[item].get(name, np.nan) for item in edited]


def _numbers_of(item: Item | None) -> dict[str, float]:
    if item is None:
        return {}
    numbers = {
        sys.intern(name.casefold()): value
        for name, value in item.attributes.items()
        if is_number(value) and abs(value) < _LARGEST
    }
    year = item.year if item.year is not None else split_year(item.title or "")[1]
    return numbers if year is None else numbers | {YEAR: year}
