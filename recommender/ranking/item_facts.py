"""What ranking reads of the catalogue, worked out once for each edit."""

import numpy as np

from matinee.recommender.content.index import YEAR, ContentIndex
from matinee.recommender.live.tables import ONE
from matinee.recommender.numeric.top_k import top

_NEW_ITEMS = 128
# A crawler's view, or a few strangers', leave an item new.
_NEXT_TO_NO_USERS = ONE // 4


class ItemFacts:
    """Call `refresh` before reading.

    facts      [item, (year, log of its first numeric attribute)], 0 where unknown, and a last
               row for all later items
    new_items  the items with next to no events that were catalogued last; then the latest by year
    """

    def __init__(self, content: ContentIndex) -> None:
        self._content = content
        self._edits = self._merges = self._summings = self._events = -1
        self._fields: list[str] = []
        self.facts = np.zeros((1, 2), np.float32)
        self.new_items = np.zeros(0, np.int32)

    def refresh(self) -> None:
        state = self._content.state
        if state.edits != self._edits:
            self._read_facts()
            self._find_new_items()
        elif state.merges != self._merges and (
            state.totals["summings"] != self._summings
            # A removal can make an item new again.
            or state.totals["events"] < self._events
            or (state.item_stats["trusted_count"][self.new_items] > _NEXT_TO_NO_USERS).any()
        ):
            self._find_new_items()
        self._edits, self._merges = state.edits, state.merges
        self._events = int(state.totals["events"])

    def _read_facts(self) -> None:
        """Only those of the edited items, unless another attribute has become the first."""
        content = self._content
        fields = [name for name in content.measures if name != YEAR][:1]
        if fields != self._fields:
            self._fields, self._edits, self.facts = fields, -1, np.zeros((1, 2), np.float32)
        if missing := len(content.year) + 1 - len(self.facts):
            self.facts = np.pad(self.facts, ((0, missing), (0, 0)))
        edited = np.flatnonzero(content.state.item_stats["edited"] > self._edits)
        self.facts[edited, 0] = np.nan_to_num(content.year[edited]).clip(-9999, 9999)
        for field in fields:
            values = np.abs(np.nan_to_num(content.column(field)[edited]))
            self.facts[edited, 1] = np.log1p(values.clip(0, 1e9))

    def _find_new_items(self) -> None:
        state, known = self._content.state, slice(len(self.facts) - 1)
        stats, self._summings = state.item_stats[known], int(state.totals["summings"])
        new = (stats["trusted_count"] <= _NEXT_TO_NO_USERS) & stats["catalogued"]
        waiting = np.flatnonzero(new & state.listable(known))
        keys = stats["edited"][waiting] * 20_000.0 + self.facts[waiting, 0]
        keys += stats["hash"][waiting] * 1e-20
        self.new_items = waiting[top(keys, _NEW_ITEMS)].astype(np.int32)
