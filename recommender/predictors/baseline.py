"""Surprise's BaselineOnly (Koren, 2010): r̂ = μ + b_u + b_i, by alternating least squares.

An unknown user or item has no bias. Folding a user in is the fit's own last step,
b_u = Σ (r − μ − b_i) / (λ_u + |I_u|).
"""

import numpy as np

from matinee.recommender.predictors.base import Fit, Method, Ratings
from matinee.recommender.predictors.linear import RidgeScorer, penalties
from matinee.recommender.predictors.settings import Epochs, MethodSettings, Penalty


class BaselineSettings(MethodSettings, frozen=True):
    epochs: Epochs = 10
    user_regularisation: Penalty = 15.0
    item_regularisation: Penalty = 10.0


def fit(ratings: Ratings, settings: BaselineSettings) -> Fit:
    from surprise import BaselineOnly

    from matinee.recommender.predictors.trainset import LISTED_RATINGS, Trainset

    trainset = Trainset(ratings, LISTED_RATINGS)
    reg_u, reg_i = settings.user_regularisation, settings.item_regularisation
    options = {"n_epochs": settings.epochs, "reg_u": reg_u, "reg_i": reg_i}
    fitted = BaselineOnly(options, verbose=False).fit(trainset)
    table = trainset.table(trainset.global_mean + fitted.bi, np.empty((trainset.n_items, 0)))
    return Fit({"table": table, "penalty": penalties(reg_u, 0, 0)}, trainset.estimate(fitted))


_GRID = {"user_regularisation": (2.0, 5.0, 15.0), "item_regularisation": (2.0, 10.0)}
METHOD = Method(BaselineSettings, fit, RidgeScorer, grid=_GRID)
