"""How well a candidate's attributes and title fit the seeds'."""

import numpy as np

from matinee.recommender.ranking.stages import Candidates, Feature, Scope

SCOPE = Scope.CANDIDATE
FEATURES = [
    Feature("attributes like the last item", "content", 0.2, personal=True),
    Feature("attributes like the last few", "content", 0.6, personal=True),
    Feature("attributes like all", "content", 1.0, personal=True),
]


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    rows[:, : len(candidates.items)] = candidates.content_fit[:3]
