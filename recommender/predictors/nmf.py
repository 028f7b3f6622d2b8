"""Surprise's non-negative matrix factorisation (Luo, Zhou, Xia and Zhu, 2014): r̂ = q_i · p_u.

A user is folded in by the fit's own update, with the items fixed:

    p_f ← p_f · Σ q_if r_ui / (Σ q_if r̂_ui + λ |I_u| p_f)

An unknown item gets the overall mean. A user with no ratings gets the average p when served, and
the overall mean from Surprise itself.
"""

import numpy as np

from matinee.recommender.predictors.base import Fit, LoadedArrays, Method, Ratings, rows_of
from matinee.recommender.predictors.linear import FACTORS, OFFSET, LinearScorer
from matinee.recommender.predictors.settings import Epochs, Factors, MethodSettings, Penalty, Seed

FOLD_IN_STEPS = 50


class NmfSettings(MethodSettings, frozen=True):
    factors: Factors = 15
    epochs: Epochs = 50
    regularisation: Penalty = 0.06
    seed: Seed = 0


def fit(ratings: Ratings, settings: NmfSettings) -> Fit:
    from surprise import NMF

    from matinee.recommender.predictors.trainset import LISTED_RATINGS, Trainset

    trainset = Trainset(ratings, LISTED_RATINGS)
    penalty = {"reg_pu": settings.regularisation, "reg_qi": settings.regularisation}
    algorithm = NMF(settings.factors, settings.epochs, **penalty, random_state=settings.seed)
    fitted = algorithm.fit(trainset)
    # The average user, who stands in for one with no ratings.
    typical = trainset.stretch * fitted.pu.sum(axis=0) / max(trainset.n_users, 1)
    arrays = {"table": trainset.table(0.0, fitted.qi), "typical": typical}
    return Fit(arrays, trainset.estimate(fitted))


class NmfScorer(LinearScorer):
    def __init__(self, model: LoadedArrays) -> None:
        super().__init__(model)
        self.typical = model.arrays["typical"]
        self.regularisation = model.settings.regularisation

    def user_vector(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        rows = rows_of(self.table, items).astype(np.float64)
        fitted = rows[:, FACTORS:].any(axis=1)
        q, residuals = rows[fitted, FACTORS:], (ratings - rows[:, OFFSET])[fitted]
        numerator = np.maximum(residuals @ q, 0)
        gram = q.T @ q + self.regularisation * len(q) * np.eye(q.shape[1])
        p = self.typical
        for _ in range(FOLD_IN_STEPS if len(q) else 0):
            p = p * numerator / np.maximum(gram @ p, 1e-30)
        return np.array([1, 0, *p], np.float32)


_GRID = {"factors": (15, 40), "regularisation": (0.06, 0.12, 0.2)}
METHOD = Method(NmfSettings, fit, NmfScorer, grid=_GRID)
