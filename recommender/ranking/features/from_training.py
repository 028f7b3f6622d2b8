"""What the last training found of each candidate."""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.evidence import SEEN
from matinee.recommender.ranking.features import neighbours
from matinee.recommender.ranking.learned import REPEATED
from matinee.recommender.ranking.stages import Candidates, Feature, Scope
from matinee.recommender.ranking.whole_history import place_of

SCOPE = Scope.CANDIDATE
FEATURES = [
    Feature("suits the whole history", "history", 0.3, 0.005, personal=True),
    Feature("goes against the whole history", "history", 0.0, 0.005, personal=True),
    Feature("had before, and repeated by others", "repeats", personal=True),
]


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    learned = candidates.ranker.learned
    sources = learned.item_weights.places, candidates.user.history, learned.priors
    _fill(rows, candidates.items, candidates.rows[neighbours][SEEN], *sources)


@kernel(_nrt=False)
def _fill(
    rows: np.ndarray,
    items: np.ndarray,
    seen: np.ndarray,
    places: np.ndarray,
    scores: np.ndarray,
    priors: np.ndarray,
) -> None:
    for column in range(len(items)):
        score, known = scores[place_of(places, items[column])], min(items[column], len(priors) - 1)
        rows[0, column], rows[1, column] = max(score, 0), max(-score, 0)
        rows[2, column] = 4 * priors[known, REPEATED] * (seen[column] > 0)
