"""Indexes of every value that items have, and of the informative values that they are compared by.

Which values are informative depends on the catalogue alone, not on its history.

Left out:    a common value, which three quarters of the catalogue have
             a time or a stock state
             an item's attribute, if no other item has any of its values
Low weight:  a flag, which has a few values that are yes and no, or of which one is common

Leaving values out, where a weight of 0 would give the same scores, lets items that differ only in
their URL or stock share a vector.
"""

import re
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from matinee.recommender.content.inverted_index import InvertedIndex, batches, runs
from matinee.recommender.content.text import Words
from matinee.recommender.content.vectors import ENTRY, Vectors
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.schema.items import Item

# Among a handful of items, a value that all share may still be why they are there.
_COMMON_SHARE, _COMMON_ITEMS = 0.75, 20
_FLAG_VALUES, _FLAG_WEIGHT = 4, 0.01
# An ISO date or time, or a stock state as product feeds write them.
_TIME_OR_STOCK = re.compile(
    r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d.*)?"
    r"|(https?://schema\.org/)?(in.?stock|out.?of.?stock|sold.?out|pre.?order|(on)?back.?order)"
)
_YES_OR_NO = frozenset({"true", "false", "yes", "no"})


class _Tokens(dict[str, int]):
    """One field's labels. A new label gets the next number in `transient`, which fields share."""

    def __init__(self, transient: bytearray) -> None:
        self._transient = transient

    def __missing__(self, label: str) -> int:
        token = self[label] = len(self._transient)
        self._transient.append(_TIME_OR_STOCK.fullmatch(label) is not None)
        return token


class AllValues(InvertedIndex):
    """`labels[fields[name]]` maps a field's labels to their tokens, the oldest first."""

    def __init__(
        self, describe: Callable[[Item], dict[str, set[str]]], weights: dict[str, float]
    ) -> None:
        self._describe = describe
        self.weights = weights
        self._clear()

    def _clear(self) -> None:
        super()._clear()
        self.fields: dict[str, int] = {}
        self.labels: list[_Tokens] = []
        self._transient = bytearray()

    def token(self, field: str, label: str) -> int:
        """Its number, or -1."""
        number = self.fields.get(field)
        return -1 if number is None else self.labels[number].get(label, -1)

    def is_transient(self, tokens: np.ndarray) -> np.ndarray:
        """Which of these tokens are times or stock states."""
        return np.frombuffer(self._transient, bool)[tokens]

    def fields_in_use(self) -> set[str]:
        tokens = self.vectors.tokens
        used = set(np.unique(tokens["field"][tokens["items"] > 0]).tolist())
        return {name for name, number in self.fields.items() if number in used}

    def has_field(self, field: str) -> bool:
        """Whether any item has it now."""
        if field not in self.fields:
            return False
        counts = self.vectors.tokens["items"]
        return any(counts[token] for token in self.labels[self.fields[field]].values())

    def update(self, catalogue: Sequence[Item | None], items: np.ndarray) -> bool:
        """Index these items as they now are. True if tokens and fields were renumbered."""
        self.resize(len(catalogue))
        for batch in batches(items):
            self._read(catalogue, batch)
        if rebuilt := self._is_wasteful(len(catalogue)):
            self._clear()
            self.update(catalogue, np.arange(len(catalogue)))
        return rebuilt

    def _read(self, catalogue: Sequence[Item | None], items: np.ndarray) -> None:
        tokens: list[int] = []
        sets: list[int] = []
        for owner, number in enumerate(items.tolist()):
            item = catalogue[number]
            for name, found in sorted(self._describe(item).items()) if item else ():
                field = self._field(name)
                tokens += map(self.labels[field].__getitem__, sorted(found))
                sets += owner, field, isinstance(found, Words), len(found)
        *columns, sizes = np.array(sets, np.int32).reshape(-1, 4).T
        entries = np.zeros(len(tokens), ENTRY)
        owners, fields, entries["is_word"] = (column.repeat(sizes) for column in columns)
        entries["token"] = tokens
        self._assign(items, owners, entries, fields)

    def _field(self, name: str) -> int:
        if name not in self.fields:
            self.fields[name] = len(self.fields)
            self.labels.append(_Tokens(self._transient))
            self.field_weights = with_room(self.field_weights, len(self.fields))
            self.field_weights[self.fields[name]] = self.weights.get(name, 1.0)
        return self.fields[name]


class InformativeValues(InvertedIndex):
    """A subset of `source`, with the same numbers for tokens and fields. It updates both."""

    def __init__(self, source: AllValues) -> None:
        self.source = source
        self._clear()

    def _clear(self) -> None:
        super()._clear()
        self._common = np.zeros(0, np.int64)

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
        source.weigh_words(catalogued)
        self.weigh_words(catalogued)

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
        self.field_weights = with_room(self.field_weights, len(source.fields))
        configured = {source.fields.get(name) for name in source.weights}
        for field in fields:
            flag = field not in configured and self._is_flag(field)
            weight = _FLAG_WEIGHT if flag else source.field_weights[field]
            # A new field has no items but the edited ones.
            if self.field_weights[field] not in (0, weight):
                changed += list(source.labels[field].values())
            self.field_weights[field] = weight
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
            kept &= self.field_weights[fields] > 0
            kept &= np.bincount(run, kept & (records["items"] > 1))[run] > 0
            self._assign(batch, owners[kept], entries[kept], fields[kept])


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
