"""Surprise's SVD (Funk, 2006) and SVD++ (Koren, 2008), by stochastic gradient descent.

    svd:    r̂ = μ + b_u + b_i + q_i · p_u
    svdpp:  r̂ = μ + b_u + b_i + q_i · (p_u + |I_u|^−½ Σ_{j ∈ I_u} y_j)

An unknown user or item has no bias and no factors. Descent that stops early acts like a ridge
penalty of about 1 / (learning rate × epochs), so a user is folded in with one solve under that.
"""

from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from matinee.recommender.predictors.base import Fit, LoadedArrays, Method, Ratings, rows_of
from matinee.recommender.predictors.linear import FACTORS, RidgeScorer, penalties
from matinee.recommender.predictors.settings import Epochs, Factors, MethodSettings, Penalty, Seed

MAX_RATINGS = 20_000_000
# Surprise keeps 8 bytes for each user and factor.
MAX_USER_FACTORS = 50_000_000
# An epoch of SVD++ costs the sum of the squares of the users' numbers of ratings.
MAX_PAIRS = 200_000_000
Rate = Annotated[float, Meta(gt=0, le=1)]


class SvdSettings(MethodSettings, frozen=True):
    factors: Factors = 100
    epochs: Epochs = 20
    learning_rate: Rate = 0.005
    regularisation: Penalty = 0.02
    seed: Seed = 0


class SvdppSettings(SvdSettings, frozen=True):
    factors: Factors = 20
    learning_rate: Rate = 0.007


def fit(ratings: Ratings, settings: SvdSettings) -> Fit:
    from surprise import SVD, SVDpp

    from matinee.recommender.predictors.trainset import LISTED_RATINGS, Trainset

    if implicit := isinstance(settings, SvdppSettings):
        pairs = max(int(np.square(ratings.user_counts).sum()), 1)
        trainset = Trainset(ratings, min(LISTED_RATINGS, len(ratings) * MAX_PAIRS // pairs))
    else:
        trainset = Trainset(ratings, MAX_RATINGS, MAX_USER_FACTORS // settings.factors)
    fitted = (partial(SVDpp, cache_ratings=True) if implicit else SVD)(
        settings.factors,
        settings.epochs,
        lr_all=settings.learning_rate,
        reg_all=settings.regularisation,
        random_state=settings.seed,
    ).fit(trainset)
    penalty = 1 / (settings.learning_rate * settings.epochs)
    arrays = {
        "table": trainset.table(trainset.global_mean + fitted.bi, fitted.qi),
        "penalty": penalties(penalty / 2, penalty, settings.factors),
    }
    if implicit:
        arrays["implicit"] = np.zeros((ratings.n_items, settings.factors), np.float32)
        arrays["implicit"][trainset.items] = trainset.stretch * fitted.yj
    return Fit(arrays, trainset.estimate(fitted))


class ImplicitScorer(RidgeScorer):
    """SVD++: the rated items give the y term, and the solve explains what that leaves."""

    def __init__(self, model: LoadedArrays) -> None:
        super().__init__(model)
        self.implicit = model.by_item("implicit", 0)

    def user_vector(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        implied = rows_of(self.implicit, items).sum(axis=0) / max(len(items), 1) ** 0.5
        explained = rows_of(self.table, items)[:, FACTORS:] @ implied
        user = super().user_vector(items, ratings - explained)
        user[FACTORS:] += implied
        return user


_GRID = {"factors": (20, 100), "epochs": (20, 60), "regularisation": (0.02, 0.1, 0.2)}
METHOD = Method(SvdSettings, fit, RidgeScorer, grid=_GRID)
PLUS_PLUS = Method(SvdppSettings, fit, ImplicitScorer, grid={"regularisation": (0.02, 0.1)})
