"""The three predictors as features: will the user like it, rather than choose it?"""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.predictors import coclustering, linear
from matinee.recommender.predictors.base import Scorer
from matinee.recommender.ranking.features import FIRST_PREDICTOR, PREDICTORS

# Enough to rank by. `predict` folds in every rating, exactly.
_RATINGS, _EVENTS_READ, _STEPS = 48, 400, 3


class Stars:
    def __init__(self, scorers: dict[str, Scorer], star: float) -> None:
        svd, rsvd, clusters = (scorers[name] for name in PREDICTORS)
        assert isinstance(svd, linear.RidgeScorer) and isinstance(rsvd, linear.RidgeScorer)
        assert isinstance(clusters, coclustering.ClusterScorer)
        self._ridges = [(svd.table, svd.penalty), (rsvd.table, rsvd.penalty)]
        self._clusters = (clusters.table, clusters.clusters)
        self._mean, self._unit = np.float32(svd.mean), np.float32(2 / star)

    def describe(self, x: np.ndarray, line: np.ndarray, items: np.ndarray) -> None:
        """Each predicted rating, in half stars above the overall mean."""
        rated, ratings = _latest_ratings(line)
        rows = x[FIRST_PREDICTOR : FIRST_PREDICTOR + len(PREDICTORS)]
        for index, (table, penalty) in enumerate(self._ridges):
            taste = linear.fold_in(table, penalty, rated, ratings, _STEPS)
            linear.score(table, taste, items, rows[index])
        taste = coclustering.fold_in(*self._clusters, rated, ratings)
        linear.score(self._clusters[0], taste, items, rows[2])
        rows -= self._mean
        rows *= self._unit


@kernel
def _latest_ratings(line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    items, ratings, size = np.empty(_RATINGS, np.int32), np.empty(_RATINGS, np.float32), 0
    for k in range(min(len(line), _EVENTS_READ)):
        event = line[len(line) - 1 - k]
        if size < _RATINGS and event.rating == event.rating:
            items[size], ratings[size] = event.item, event.rating
            size += 1
    return items[:size], ratings[:size]
