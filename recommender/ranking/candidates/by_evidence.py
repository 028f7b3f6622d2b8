"""The items with the most evidence from the user's seeds."""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import roughly_top
from matinee.recommender.ranking import evidence as e
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.ranking.stages import Offer

COUNT = 230


def offer(ranker: Ranker, user: UserEvidence, found: int) -> list[Offer]:
    _, met, sums, size = ranker.accumulator
    items = _strongest(met, sums, size[0] + 1, ranker.marks, ranker.stamp)
    return [(items, len(items))]


@kernel
def _strongest(
    met: np.ndarray, sums: np.ndarray, size: int, marks: np.ndarray, stamp: int
) -> np.ndarray:
    values = np.empty(size, np.float32)
    for slot in range(size):
        value = sums[slot, e.MEDIUM] + sums[slot, e.AFTER] + sums[slot, e.SHORT] / 2
        value += (sums[slot, e.LONG] + sums[slot, e.SHARED]) / 4
        value += 3 * (sums[slot, e.RARE] + sums[slot, e.TITLE])
        values[slot] = value * (marks[np.uint32(met[slot])] != stamp)
    return roughly_top(values, met, COUNT)
