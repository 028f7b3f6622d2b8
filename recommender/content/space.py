"""The names behind one set of Vectors, and their upkeep."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from recommender.content.vectors import (
    ENTRY,
    GROUP,
    MEMBER,
    NO_CONTENT,
    POSTING,
    TOKEN,
    Vectors,
    post,
    regroup,
    reserve,
)
from recommender.items import Item


def with_room(values: np.ndarray, needed: int) -> np.ndarray:
    """The array itself if it is long enough, else a longer copy that ends in zeros."""
    if needed <= len(values):
        return values
    longer = np.zeros(needed * 3 // 2, values.dtype)
    longer[: len(values)] = values
    return longer


class Space:
    """`vectors` is for kernels. It is replaced by an edit, so read it afresh each time."""

    def __init__(
        self, describe: Callable[[Item], dict[str, set[str]]], weights: dict[str, float]
    ) -> None:
        self._describe = describe
        self._weights = weights
        self._clear()

    def _clear(self) -> None:
        kinds = (MEMBER, GROUP, ENTRY, TOKEN, POSTING, np.float64, np.int32)
        self.vectors = Vectors(*(np.zeros(1, kind) for kind in kinds))
        self.fields: dict[str, int] = {}
        self._vocabulary: list[defaultdict[str, int]] = []
        self._field_weights = array("d")
        self._new_token = itertools.count().__next__
        self._groups = {b"": NO_CONTENT}
        self._entries = self._live_entries = self._postings = 0

    def token(self, field: str, label: str) -> int:
        """Its number, or -1."""
        number = self.fields.get(field)
        return -1 if number is None else self._vocabulary[number].get(label, -1)

    def fields_in_use(self) -> set[str]:
        tokens = self.vectors.tokens
        used = set(np.unique(tokens["field"][tokens["items"] > 0]).tolist())
        return {name for name, number in self.fields.items() if number in used}

    def has_field(self, field: str) -> bool:
        """Whether any item has it now."""
        if field not in self.fields:
            return False
        counts = self.vectors.tokens["items"]
        return any(counts[token] for token in self._vocabulary[self.fields[field]].values())

    def fit(self, count: int) -> None:
        """Make room for this many items."""
        if count > len(self.vectors.members):
            self.vectors = self.vectors._replace(members=with_room(self.vectors.members, count))

    def update(self, catalogue: Sequence[Item | None], items: np.ndarray) -> None:
        """Take in these items as the catalogue now has them."""
        self.fit(len(catalogue))
        groups = self._find_groups(catalogue[item] for item in items.tolist())
        self._live_entries += regroup(self.vectors, items, groups)
        # Edits leave vectors and words that no item has. Starting over once those outweigh
        # the rest keeps memory flat, at a constant cost for each edit.
        if self._entries > 2 * self._live_entries + len(catalogue):
            self._clear()
            self.update(catalogue, np.arange(len(catalogue)))

    def _find_groups(self, items: Iterable[Item | None]) -> np.ndarray:
        known = len(self._groups)
        groups, tokens, lengths = array("i"), array("i"), array("i")
        runs: list[int] = []
        for item in items:
            own, own_runs = array("i"), []
            for name, found in sorted(self._describe(item).items()) if item else ():
                field = self._field(name)
                own.extend(sorted(map(self._vocabulary[field].__getitem__, sorted(found))))
                own_runs += [field, len(found)]
            count = len(self._groups)
            groups.append(self._groups.setdefault(own.tobytes(), count))
            if len(self._groups) > count:
                tokens += own
                runs += own_runs
                lengths.append(len(own))
        if lengths:
            self._add_groups(known, np.asarray(lengths), np.asarray(tokens), np.array(runs))
        return np.asarray(groups)

    def _field(self, name: str) -> int:
        if name not in self.fields:
            self.fields[name] = len(self.fields)
            self._vocabulary.append(defaultdict(self._new_token))
            self._field_weights.append(self._weights.get(name, 1.0))
        return self.fields[name]

    def _add_groups(
        self, first: int, lengths: np.ndarray, numbers: np.ndarray, runs: np.ndarray
    ) -> None:
        """`numbers` holds the groups' tokens end to end, in `runs` of (field, size)."""
        old, last = self.vectors, first + len(lengths)
        start, self._entries = self._entries, self._entries + len(numbers)
        fields, sizes = runs[::2], runs[1::2]

        groups = with_room(old.groups, last)
        added = groups[first:last]
        added["end"] = start + np.cumsum(lengths)
        added["start"], added["first"] = added["end"] - lengths, -1

        entries = with_room(old.entries, self._entries)
        added = entries[start : self._entries]
        added["token"] = numbers
        added["weight"] = np.repeat(np.sqrt(np.array(self._field_weights)[fields] / sizes), sizes)

        tokens = with_room(old.tokens, int(numbers.max()) + 1)
        tokens["field"][numbers] = np.repeat(fields.astype(np.int32), sizes)
        free, self._postings = self._postings, self._postings + reserve(tokens, added)
        postings = with_room(old.postings, self._postings)

        scratch = with_room(old.sums, last), with_room(old.met, last + 1)
        self.vectors = Vectors(old.members, groups, entries, tokens, postings, *scratch)
        post(self.vectors, first, last, free)
