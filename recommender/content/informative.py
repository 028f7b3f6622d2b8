"""The values that items are compared by. It depends on the catalogue alone, not on its history.

Left out:    a common value, which three quarters of the catalogue have
             a time or a stock state
             an item's attribute, if no other item has any of its values
Low weight:  a flag, which has a few values that are yes and no, or of which one is common

Leaving values out, where a weight of 0 would give the same scores, lets items that differ only in
their URL or stock share a vector.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from matinee.recommender.content.inverted_index import InvertedIndex, batches, runs
from matinee.recommender.content.values import AllValues
from matinee.recommender.content.vectors import Vectors
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.schema.items import Item

# Among a handful of items, a value that all share may still be why they are there.
_COMMON_SHARE, _COMMON_ITEMS = 0.75, 20
_FLAG_VALUES, _FLAG_WEIGHT = 4, 0.01
_YES_OR_NO = frozenset({"true", "false", "yes", "no"})


class InformativeValues(InvertedIndex):
    """A subset of `source`, with the same numbers for tokens and fields. It updates both."""

    def __init__(self, source: AllValues) -> None:
        self.source = source
        super().__init__()

    def _clear(self) -> None:
        super()._clear()
        self._common = np.zeros(0, np.int64)
        self._weights = np.zeros(0)  # for each field

    def update(self, catalogue: Sequence[Item | None], items: np.ndarray, catalogued: int) -> None:
        """Index these items, and the others whose values now count differently."""
        source, count = self.source, len(catalogue)
        before = source.entries(items)[0]["token"]
        if source.update(catalogue, items) or self._is_wasteful(count):
            self._clear()
            items, before = np.arange(count), before[:0]
        after = source.entries(items)[0]["token"]
        fields = np.unique(source.vectors.tokens["field"][np.append(before, after)]).tolist()
        changed = np.concatenate(
            (self._find_shared(before, after), self._find_common(catalogued), self._weigh(fields))
        )
        affected = _items_with(source.vectors, changed[~source.is_transient(changed)])
        others = np.unique(affected[~np.isin(affected, items)])
        self._derive(np.append(items, others), count)

    def _find_shared(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The tokens that one unedited item has begun or ceased to share with the edited ones."""
        counts = self.source.vectors.tokens["items"]
        tokens, edited = np.unique(after, return_counts=True)
        gained, lost = tokens[counts[tokens] == edited + 1], before[counts[before] == 1]
        return np.append(np.setdiff1d(gained, before), np.setdiff1d(lost, tokens))

    def _find_common(self, catalogued: int) -> np.ndarray:
        """Returns the tokens that have begun or ceased to be common."""
        counts, old = self.source.vectors.tokens["items"], self._common
        self._common = np.flatnonzero(counts >= _common_count(catalogued))
        return np.setxor1d(old, self._common, assume_unique=True)

    def _weigh(self, fields: list[int]) -> np.ndarray:
        """Returns the tokens of those fields whose weight has changed."""
        source, changed = self.source, []
        self._weights = with_room(self._weights, len(source.fields))
        configured = {source.fields.get(name) for name in source.weights}
        for field in fields:
            flag = field not in configured and self._is_flag(field)
            weight = _FLAG_WEIGHT if flag else source.field_weights[field]
            # A new field has no items but the edited ones.
            if self._weights[field] not in (0, weight):
                changed += list(source.labels[field].values())
            self._weights[field] = weight
        return np.array(changed, np.int64)

    def _is_flag(self, field: int) -> bool:
        counts, labels = self.source.vectors.tokens["items"], self.source.labels[field]
        in_use = ((label, counts[t]) for label, t in reversed(labels.items()) if counts[t])
        uses = dict(islice(in_use, _FLAG_VALUES + 1))
        return len(uses) <= _FLAG_VALUES and (
            uses.keys() <= _YES_OR_NO or max(uses.values()) >= _common_count(sum(uses.values()))
        )

    def _derive(self, items: np.ndarray, count: int) -> None:
        self.resize(count)
        for batch in batches(items):
            entries, owners = self.source.entries(batch)
            tokens = entries["token"]
            records = self.source.vectors.tokens.take(tokens)
            fields, run = records["field"], runs(owners, records["field"])
            kept = ~(self.source.is_transient(tokens) | np.isin(tokens, self._common))
            kept &= self._weights[fields] > 0
            kept &= np.bincount(run, kept & (records["items"] > 1))[run] > 0
            self._assign(batch, owners[kept], tokens[kept], fields[kept], self._weights)


def _common_count(total: int) -> float:
    return max(_COMMON_ITEMS, _COMMON_SHARE * total)


@kernel
def _items_with(vectors: Vectors, tokens: np.ndarray) -> np.ndarray:
    """The items that have each token, end to end."""
    size = 0
    for token in tokens:
        size += vectors.tokens[token].items
    items, size = np.empty(size, np.int64), 0
    for token in tokens:
        start = vectors.tokens[token].start
        for at in range(start, start + vectors.tokens[token].length):
            item = vectors.groups[vectors.postings[at].group].first
            while item >= 0:
                items[size] = item
                item, size = vectors.members[item].next, size + 1
    return items
