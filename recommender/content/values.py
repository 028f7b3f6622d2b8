"""Every value that items have, under its field and label."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from matinee.recommender.content.space import Space, batches
from matinee.recommender.schema.items import Item


class AllValues(Space):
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
        self.labels: list[defaultdict[str, int]] = []
        self.field_weights = array("d")
        self._new_token = itertools.count().__next__

    def token(self, field: str, label: str) -> int:
        """Its number, or -1."""
        number = self.fields.get(field)
        return -1 if number is None else self.labels[number].get(label, -1)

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
        """Take in these items as they now are. True if tokens and fields were numbered afresh."""
        self.fit(len(catalogue))
        for batch in batches(items):
            self._read(catalogue, batch)
        if afresh := self._is_wasteful(len(catalogue)):
            self._clear()
            self.update(catalogue, np.arange(len(catalogue)))
        return afresh

    def _read(self, catalogue: Sequence[Item | None], items: np.ndarray) -> None:
        tokens, sets = array("i"), array("i")
        for owner, number in enumerate(items.tolist()):
            item = catalogue[number]
            for name, found in sorted(self._describe(item).items()) if item else ():
                field = self._field(name)
                tokens.extend(map(self.labels[field].__getitem__, sorted(found)))
                sets.extend((owner, field, len(found)))
        owners, fields, sizes = np.asarray(sets).reshape(-1, 3).T
        owners, fields = owners.repeat(sizes), fields.repeat(sizes)
        self._assign(items, owners, np.asarray(tokens), fields, np.array(self.field_weights))

    def _field(self, name: str) -> int:
        if name not in self.fields:
            self.fields[name] = len(self.fields)
            self.labels.append(defaultdict(self._new_token))
            self.field_weights.append(self.weights.get(name, 1.0))
        return self.fields[name]
