"""How well items' attributes fit a user's seeds.

A taste is a weighted sum of the seeds' vectors, with each token times its rarity
ln(2 + items / items that have it). A fit is the cosine of a taste and an item's vector. A vector
shorter than 1, as that of a flag alone is, counts as of length 1, in a taste too.
"""

import numpy as np

from matinee.recommender.content.vectors import Vectors
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.seeds import AGAINST, LAST, LONG, SHORT

# The columns of the seeds' weights that make a taste each.
TASTES = (LAST, SHORT, LONG, AGAINST)
# A word's weight holds its rarity already, so it gets that of a usual value.
_WORD_RARITY = np.float32(3)


def embedding_fits(
    rows: np.ndarray, seeds: np.ndarray, weights: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Like `fits`, for dense vectors. A cosine below 0 counts as 0."""
    tastes = weights[:, TASTES].T @ rows[seeds["item"]]
    tastes /= np.linalg.norm(tastes, axis=1, keepdims=True) + 1e-9
    return _positive_products(tastes, rows, items)


@kernel(fastmath=True)
def _positive_products(tastes: np.ndarray, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    """It copies no row, and a column's result does not depend on its place."""
    found = np.empty((len(tastes), len(items)), np.float32)
    for column, item in enumerate(items):
        for taste in range(len(tastes)):
            total = np.float32(0)
            for at in range(rows.shape[1]):
                total += tastes[taste, at] * rows[item, at]
            found[taste, column] = max(total, np.float32(0))
    return found


@kernel(fastmath={"contract"})
def fits(
    vectors: Vectors,
    seeds: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    catalogue_size: int,
    scratch: np.ndarray,
) -> np.ndarray:
    """float32 [taste, item]. `scratch` is [token, taste], and is left at zero."""
    members, groups, entries = vectors.members, vectors.groups, vectors.entries
    squares = np.zeros(len(TASTES), np.float32)
    for seed in range(len(seeds)):
        group = groups[members[seeds[seed].item].group]
        for at in range(group.start, group.end):
            token = entries[at].token
            rarity = np.log(np.float32(2 + catalogue_size / vectors.tokens[token].items))
            rarity = _WORD_RARITY if entries[at].is_word else rarity
            for taste in range(len(TASTES)):
                added = np.float32(entries[at].weight) * rarity * weights[seed, TASTES[taste]]
                squares[taste] += added * (added + 2 * scratch[token, taste])
                scratch[token, taste] += added
    for taste in range(len(TASTES)):
        least = np.float32(1e-12)
        for seed in range(len(seeds)):
            least += weights[seed, TASTES[taste]] ** 2
        squares[taste] = 1 / np.sqrt(max(squares[taste], least))

    found = np.empty((len(TASTES), len(items)), np.float32)
    for column in range(len(items)):
        group = groups[members[items[column]].group]
        last = short = long = against = np.float32(0)
        square = np.float32(0)
        for at in range(group.start, group.end):
            token, weight = np.uint32(entries[at].token), np.float32(entries[at].weight)
            last += weight * scratch[token, 0]
            short += weight * scratch[token, 1]
            long += weight * scratch[token, 2]
            against += weight * scratch[token, 3]
            square += weight * weight
        scale = np.float32(1) / np.sqrt(max(square, np.float32(1)))
        found[0, column], found[1, column] = last * scale * squares[0], short * scale * squares[1]
        found[2, column], found[3, column] = long * scale * squares[2], against * scale * squares[3]

    for seed in range(len(seeds)):
        group = groups[members[seeds[seed].item].group]
        for at in range(group.start, group.end):
            for taste in range(len(TASTES)):
                scratch[entries[at].token, taste] = 0
    return found
