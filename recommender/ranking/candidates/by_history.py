"""The items that the last training found to suit this whole history."""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import roughly_top
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.ranking.stages import Offer

_COUNT = 15


def offer(ranker: Ranker, user: UserEvidence, found: int) -> list[Offer]:
    best = _best(user.history, ranker.learned.item_weights.items, ranker.marks, ranker.stamp)
    return [(best, len(best))]


@kernel
def _best(scores: np.ndarray, items: np.ndarray, marks: np.ndarray, stamp: int) -> np.ndarray:
    values = np.empty(len(items), np.float32)
    for place, item in enumerate(items):
        is_open = (item >= 0) & (marks[np.uint32(max(item, 0))] != stamp)
        values[place] = max(scores[place], np.float32(0)) * is_open
    return roughly_top(values, items, _COUNT)
