"""How near each of a few items is to each of some others."""

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.vectors import Vectors
from matinee.recommender.live.tables import Tables
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.evidence import row_scale


def resemblance(
    content: ContentIndex, items: np.ndarray, others: np.ndarray, scratch: np.ndarray
) -> np.ndarray:
    """[item, other]: the sum of the cosines of their attributes, titles and vectors, up to 1."""
    found = by_attributes(content, items, others, scratch)
    if not content.titles.empty:
        found += by_content(content.titles.vectors, items, others, scratch)
    return np.minimum(found, 1)


def by_attributes(
    content: ContentIndex, items: np.ndarray, others: np.ndarray, scratch: np.ndarray
) -> np.ndarray:
    """[item, other]: the cosine of their attributes plus that of their vectors."""
    found = by_content(content.values.vectors, items, others, scratch)
    if not content.embeddings.empty:
        rows = content.embeddings.rows
        found += (rows[items] @ rows[others].T).clip(min=0)
    return found


@kernel
def by_users(tables: Tables, items: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[item, other]: v, as `evidence` defines it. The rows of `items` must be cached."""
    found, slots = np.zeros((len(items), len(others)), np.float32), tables.slots
    for column in range(len(others)):
        slots[others[column]] = column
    for index in range(len(items)):
        scale = row_scale(tables.items[items[index]])
        for neighbour in tables.rows[items[index]]:
            if slots[neighbour.item] >= 0:
                found[index, slots[neighbour.item]] = neighbour.sum * scale
    for other in others:
        slots[other] = -1
    return found


@kernel
def by_content(
    vectors: Vectors, items: np.ndarray, others: np.ndarray, scratch: np.ndarray
) -> np.ndarray:
    """[item, other]: the cosine of their vectors. `scratch[token]` is left at zero.

    A vector shorter than 1, as that of a flag alone is, counts as of length 1.
    """
    members, groups, entries = vectors.members, vectors.groups, vectors.entries
    found = np.zeros((len(items), len(others)), np.float32)
    for index in range(len(items)):
        own, own_square = groups[members[items[index]].group], 0.0
        for at in range(own.start, own.end):
            scratch[entries[at].token, 0] = entries[at].weight
            own_square += entries[at].weight ** 2
        for column in range(len(others)):
            group, product, square = groups[members[others[column]].group], 0.0, 0.0
            for at in range(group.start, group.end):
                product += entries[at].weight * scratch[entries[at].token, 0]
                square += entries[at].weight ** 2
            found[index, column] = product / np.sqrt(max(square, 1.0) * max(own_square, 1.0))
        for at in range(own.start, own.end):
            scratch[entries[at].token, 0] = 0
    return found
