"""How near a candidate is to what the user disliked, by its users and by its content."""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.evidence import OPPOSED, Accumulator
from matinee.recommender.ranking.seeds import AGAINST, MEDIUM
from matinee.recommender.ranking.stages import Candidates, Feature, Scope

SCOPE = Scope.FIXED
FEATURES = [
    Feature("near disliked items", "dislike", -3.0, personal=True),
    Feature("attributes like disliked items", "dislike", -1.5, personal=True),
]


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    weights, fit = candidates.user.seeds.weights, candidates.content_fit[3]
    _fill(rows, candidates.ranker.accumulator, candidates.columns, weights, fit)


@kernel
def _fill(
    rows: np.ndarray, found: Accumulator, columns: np.ndarray, weights: np.ndarray, fit: np.ndarray
) -> None:
    slots, _, sums, _ = found
    disliked = liked = 0.0
    for seed in range(len(weights)):
        disliked, liked = disliked + weights[seed, AGAINST], liked + weights[seed, MEDIUM]
    if disliked == 0:
        return
    share, most = disliked / (disliked + liked), 1e-6
    for item in columns:
        most = max(most, sums[slots[item], OPPOSED])
    for column in range(len(fit)):
        own = sums[slots[columns[column]]]
        rows[0, column] = own[OPPOSED] / (own[OPPOSED] + 2 * own[MEDIUM] + most / 4)
        rows[1, column] = share * fit[column]
