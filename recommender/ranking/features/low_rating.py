"""−ln of the chance that the user would not rate the candidate low, by the predicted ratings.

Training asks only whether an item is picked, so it has no say in this one's weight.
"""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.features import predicted_ratings
from matinee.recommender.ranking.stages import Candidates, Feature, Scope

SCOPE = Scope.FIXED
FEATURES = [Feature("chance of a low rating", "low-rating", -3.0, 1.0)]


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    if len(weights := candidates.ranker.learned.low_rating):
        _fill(rows[0], candidates.rows[predicted_ratings], weights, len(candidates.items))


@kernel(_nrt=False)
def _fill(row: np.ndarray, ratings: np.ndarray, weights: np.ndarray, count: int) -> None:
    for column in range(count):
        logit = weights[len(ratings)]
        for index in range(len(ratings)):
            logit += weights[index] * ratings[index, column]
        row[column] = np.exp(min(logit, np.float32(20)))
