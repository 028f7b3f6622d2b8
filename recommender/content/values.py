"""Every value that items have, under its field and label."""

from array import array
from collections.abc import Callable, Sequence

import numpy as np

from matinee.recommender.content.inverted_index import InvertedIndex, batches
from matinee.recommender.content.text import is_time_or_stock
from matinee.recommender.schema.items import Item


class _Tokens(dict[str, int]):
    """One field's labels. A new label gets the next number in `transient`, which fields share."""

    def __init__(self, transient: bytearray) -> None:
        self._transient = transient

    def __missing__(self, label: str) -> int:
        token = self[label] = len(self._transient)
        self._transient.append(is_time_or_stock(label))
        return token


class AllValues(InvertedIndex):
    """`labels[fields[name]]` maps a field's labels to their tokens, the oldest first."""

    def __init__(
        self, describe: Callable[[Item], dict[str, set[str]]], weights: dict[str, float]
    ) -> None:
        self._describe = describe
        self.weights = weights
        super().__init__()

    def _clear(self) -> None:
        super()._clear()
        self.fields: dict[str, int] = {}
        self.labels: list[_Tokens] = []
        self.field_weights = array("d")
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
                sets += owner, field, len(found)
        owners, fields, sizes = np.array(sets, np.int32).reshape(-1, 3).T
        owners, fields = owners.repeat(sizes), fields.repeat(sizes)
        weights = np.array(self.field_weights)
        self._assign(items, owners, np.array(tokens, np.int32), fields, weights)

    def _field(self, name: str) -> int:
        if name not in self.fields:
            self.fields[name] = len(self.fields)
            self.labels.append(_Tokens(self._transient))
            self.field_weights.append(self.weights.get(name, 1.0))
        return self.fields[name]
