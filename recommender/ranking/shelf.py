"""What ranking reads of the catalogue, worked out once for each edit."""

import numpy as np

from recommender.content.index import YEAR, ContentIndex
from recommender.selection import top

_NEWCOMERS = 128


class Shelf:
    """Call `refresh` before reading.

    facts      [item, (year, log of its first numeric attribute)], 0 where unknown, and a last
               row for all later items
    newcomers  the items without events that were catalogued last; then the latest by year
    """

    def __init__(self, content: ContentIndex) -> None:
        self._content = content
        self._edits = self._merges = -1
        self.facts = np.zeros((1, 2), np.float32)
        self.newcomers = np.zeros(0, np.int32)

    def refresh(self) -> None:
        state = self._content.state
        if state.edits != self._edits:
            self._read_facts()
            self._find_newcomers()
        elif state.merges != self._merges and state.item_stats["count"][self.newcomers].any():
            self._find_newcomers()
        self._edits, self._merges = state.edits, state.merges

    def _read_facts(self) -> None:
        content = self._content
        self.facts = np.zeros((len(content.year) + 1, 2), np.float32)
        self.facts[:-1, 0] = np.nan_to_num(content.year).clip(-9999, 9999)
        for field in [name for name in content.numeric_fields if name != YEAR][:1]:
            self.facts[:-1, 1] = np.log1p(np.abs(np.nan_to_num(content.column(field))).clip(0, 1e9))

    def _find_newcomers(self) -> None:
        stats = self._content.state.item_stats[: len(self.facts) - 1]
        waiting = np.flatnonzero((stats["count"] == 0) & stats["catalogued"] & ~stats["withheld"])
        keys = stats["edited"][waiting] * 20_000.0 + self.facts[waiting, 0]
        keys += stats["hash"][waiting] * 1e-20
        self.newcomers = waiting[top(keys, _NEWCOMERS)].astype(np.int32)
