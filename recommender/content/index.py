"""The catalogue in the forms that content methods read, kept in step with the live state."""

import re
import sys
from collections import Counter
from functools import cache

import numpy as np

from matinee.recommender.content.embeddings import Embeddings
from matinee.recommender.content.nearest import is_known
from matinee.recommender.content.neighbour_cache import CACHE_RECORD
from matinee.recommender.content.text import TITLE, is_number, split_year, title_sets, value_sets
from matinee.recommender.content.titles import TitleIndex
from matinee.recommender.content.values import AllValues, InformativeValues
from matinee.recommender.live.state import State
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import Item

YEAR = "year"
_NO_NUMBERS: dict[str, float] = {}
_CACHED_COLUMNS = 64
_LARGEST = 1e150  # its square is still finite
_IDENTIFIER = re.compile(
    r"(.*[\W_])?((item|product|variant|movie|imdb|tmdb)?id|sku|barcode|ean|upc|gtin|isbn|mpn)_?\d*"
)


class ContentIndex:
    """Call `refresh` before reading it. Attribute names are kept case-folded.

    all_values, all_titles  every value of the attributes that are sets, and every title word
    values, titles          the informative ones; `content` is the sum of the two dot products
    embeddings              dense vectors, whose dot product is added to that if it is above 0
    numbers                 each item's numeric attributes, and its year
    names                   whole titles, for search
    neighbour_cache         each item's nearest by content, for `similar`
    """

    def __init__(self, state: State) -> None:
        self.state = state
        configured = state.model_config.attribute_weights
        self.weights = {name.casefold(): weight for name, weight in configured.items()}
        self.all_values = AllValues(value_sets, self.weights)
        self.all_titles = AllValues(title_sets, self.weights)
        self.values = InformativeValues(self.all_values)
        self.titles = InformativeValues(self.all_titles)
        self.embeddings = Embeddings(self.weights)
        self.names = TitleIndex(state)
        self.neighbour_cache = np.zeros(0, CACHE_RECORD)
        self._edits = 0
        self.numbers: list[dict[str, float]] = []
        self._numeric: Counter[str] = Counter()
        self._columns: dict[str, np.ndarray] = {}
        self._summaries: dict[str, tuple[float, float, float]] = {}

    def refresh(self) -> None:
        """Catch up with the catalogue. It costs nothing when nothing has changed."""
        state, known = self.state, len(self.numbers)
        if (count := len(state.items)) > known:
            self.numbers += [_NO_NUMBERS] * (count - known)
            for index in (self.all_values, self.all_titles, self.values, self.titles):
                index.resize(count)
            self.embeddings.resize(count)
            for name, column in self._columns.items():
                self._columns[name] = column = with_room(column, count)
                column[known:count] = np.nan
        if state.edits != self._edits:
            edited = np.flatnonzero(state.item_stats["edited"] > self._edits)
            catalogued = int(np.count_nonzero(state.item_stats["catalogued"]))
            self.values.update(state.catalogue, edited, catalogued)
            self.titles.update(state.catalogue, edited, catalogued)
            self.embeddings.update(state.catalogue, edited.tolist())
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

    @property
    def measures(self) -> list[str]:
        """The numeric fields that are quantities, and not identifiers such as `id` or `barcode`."""
        return [field for field in self.numeric_fields if not _IDENTIFIER.fullmatch(field)]

    def is_numeric(self, field: str) -> bool:
        return self._numeric[field] > 0

    def find(self, item: str) -> int:
        """The item's number, or -1 for one that is deleted or has neither entry nor events."""
        self.refresh()
        number = self.state.items.numbers.get(item, -1)
        return number if number >= 0 and is_known(self.state.item_stats, number) else -1

    def summary(self, field: str) -> tuple[float, float, float]:
        """The mean, range and standard deviation of a numeric field."""
        if field not in self._summaries:
            column = self.column(field)
            known = column[~np.isnan(column)]
            self._summaries[field] = known.mean(), np.ptp(known), known.std()
        return self._summaries[field]

    def column(self, field: str) -> np.ndarray:
        """Each item's number in that field, or NaN. A view to read at once."""
        if field not in self._columns:
            if len(self._columns) == _CACHED_COLUMNS:
                del self._columns[next(iter(self._columns))]
            self._columns[field] = np.array([own.get(field, np.nan) for own in self.numbers], float)
        return self._columns[field][: len(self.numbers)]

    def field(self, name: str, *, others: tuple[str, ...] = ()) -> str:
        """The case-folded name. If the catalogue has attributes, some item must have had it."""
        field, others = name.casefold(), (*others, TITLE, YEAR)
        if field in others or field in self.state.former_fields:
            return field
        known = self.all_values.fields_in_use().union(self.numeric_fields, self.embeddings.names)
        if not known:
            return field
        listed = ", ".join(sorted(known.union(others))[:40])
        raise BadInput(f"no item has the attribute {name[:80]!r}; the catalogue has: {listed}")

    def _update_numbers(self, edited: list[int]) -> None:
        self._summaries.clear()
        self._numeric.subtract(name for item in edited for name in self.numbers[item])
        for item in edited:
            self.numbers[item] = _numbers_of(self.state.catalogue[item])
        self._numeric.update(name for item in edited for name in self.numbers[item])
        if len(self._numeric) > _CACHED_COLUMNS:
            self._numeric = +self._numeric
        for name, column in self._columns.items():
            column[edited] = [self.numbers[item].get(name, np.nan) for item in edited]


def _numbers_of(item: Item | None) -> dict[str, float]:
    if item is None:
        return {}
    numbers = {
        sys.intern(name.casefold()): value
        for name, value in item.attributes.items()
        if is_number(value) and abs(value) < _LARGEST
    }
    year = item.year if item.year is not None else split_year(item.title or "")[1]
    if year is None:
        return numbers or _NO_NUMBERS
    return numbers | {YEAR: year} if numbers else _only_year(year)


@cache
def _only_year(year: int) -> dict[str, float]:
    """Items share these, as a dictionary for each would take more than its title."""
    return {YEAR: year}
