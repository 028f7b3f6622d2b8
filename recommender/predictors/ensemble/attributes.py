"""Items' attributes, encoded as numeric features."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.stats import rankdata

from matinee.recommender.schema.items import Item

NUMBERS = 6


def encode(catalogue: Sequence[Item | None], n_items: int) -> tuple[Any, np.ndarray]:
    """Unit rows of the values that items share, and their numbers as ranks about 0.

    The numbers are the year, then the commonest numeric attributes. A missing one is 0.
    """
    item_lists: dict[tuple, list[int]] = defaultdict(list)
    numeric: dict[str | None, dict[int, float]] = defaultdict(dict)
    for number, item in enumerate(catalogue[:n_items]):
        if item is None:
            continue
        if item.year is not None:
            numeric[None][number] = item.year
        for name, value in item.attributes.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                numeric[name][number] = min(max(value, -1e300), 1e300)
            else:
                for each in dict.fromkeys(value if isinstance(value, list) else [value]):
                    item_lists[name, each].append(number)

    ranks = np.zeros((n_items, NUMBERS), np.float32)
    sizes = Counter({name: len(known) for name, known in numeric.items() if name is not None})
    for column, key in enumerate([None, *(name for name, _ in sizes.most_common(NUMBERS - 1))]):
        if known := numeric[key]:
            share = (rankdata(list(known.values())) - 0.5) / len(known)
            ranks[list(known), column] = (share - 0.5) * 12**0.5
    return _unit_rows([items for items in item_lists.values() if len(items) > 1], n_items), ranks


def _unit_rows(item_lists: list[list[int]], n_items: int) -> Any:
    rows = np.array([item for items in item_lists for item in items], np.int32)
    columns = np.repeat(np.arange(len(item_lists)), [len(items) for items in item_lists])
    matrix = csr_array((np.ones(len(rows)), (rows, columns)), (n_items, len(item_lists)))
    return diags_array(np.maximum(matrix.sum(axis=1), 1) ** -0.5) @ matrix
