"""Each default predictor's rating, in half stars above the overall mean.

Their weights are fixed. A replay has only old predictors, from which training would learn that an
item which they do not know is a new one.
"""

from typing import Any

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.predictors import coclustering, linear
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.stages import Candidates, Feature, Scope

SCOPE = Scope.FIXED
_WEIGHTS = {"svd": 0.02, "rsvd": 0.04, "coclustering": 0.01}
FEATURES = [Feature(f"{name} rating", name, weight) for name, weight in _WEIGHTS.items()]
# Enough to rank by. `predict` folds in every rating, exactly.
_RATINGS, _EVENTS_READ, _STEPS = 48, 400, 3


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    predict(rows, candidates.ranker, candidates.user.line, candidates.items)


def predict(rows: np.ndarray, ranker: Ranker, line: np.ndarray, items: np.ndarray) -> None:
    predictors: dict[str, Any] = ranker.learned.predictors
    if predictors:
        svd, rsvd, clusters = map(predictors.__getitem__, _WEIGHTS)
        rated = _latest_ratings(line)
        for row, own in enumerate((svd, rsvd)):
            taste = linear.fold_in(own.table, own.penalty, *rated, _STEPS)
            linear.score(own.table, taste, items, rows[row])
        taste = coclustering.fold_in(clusters.table, clusters.clusters, *rated)
        linear.score(clusters.table, taste, items, rows[2])
        rows -= svd.mean
        rows *= 2 / ranker.state.scale.star


@kernel
def _latest_ratings(line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    items, ratings, size = np.empty(_RATINGS, np.int32), np.empty(_RATINGS, np.float32), 0
    for k in range(min(len(line), _EVENTS_READ)):
        event = line[len(line) - 1 - k]
        if size < _RATINGS and event.rating == event.rating:
            items[size], ratings[size] = event.item, event.rating
            size += 1
    return items[:size], ratings[:size]
