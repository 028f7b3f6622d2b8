"""Regularised SVD by alternating least squares (Zhou, Wilkinson, Schreiber and Pan, 2008).

With z = (r − μ) / σ, so that one penalty suits any scale, it minimises

    Σ (z_ui − b_u − b_i − p_u · q_i)² + λ (Σ‖p_u‖² + Σ‖q_i‖²) + λ_b (Σ b_u² + Σ b_i²)

over the observed ratings. Each epoch solves for every user with the items fixed, then for every
item. An unknown user or item has no bias and no factors.
"""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.predictors import linear
from matinee.recommender.predictors.base import Fit, Method, Ratings
from matinee.recommender.predictors.grouping import Groups, by_item, by_user
from matinee.recommender.predictors.linear import FACTORS, OFFSET, ONE, new_table, penalties, solve
from matinee.recommender.predictors.settings import Epochs, Factors, MethodSettings, Penalty, Seed

# Each solve starts from the last epoch's answer, so a few steps are enough.
STEPS = 3


class RsvdSettings(MethodSettings, frozen=True):
    factors: Factors = 14
    epochs: Epochs = 8
    regularisation: Penalty = 14.0
    bias_regularisation: Penalty = 3.0
    seed: Seed = 0


def fit(ratings: Ratings, settings: RsvdSettings) -> Fit:
    users, items = by_user(ratings), by_item(ratings)
    for side in (users, items):
        side.values[:] = (side.values - ratings.mean) / ratings.spread
    table, user_vectors = initial_factors(ratings, settings)
    penalty = penalties(settings.bias_regularisation, settings.regularisation, settings.factors)
    for _ in range(settings.epochs):
        solve_all(table, penalty, users, OFFSET, user_vectors)
        solve_all(user_vectors, penalty, items, ONE, table)
    table[:, OFFSET] = ratings.mean + ratings.spread * table[:, OFFSET]
    return Fit({"table": table, "penalty": penalty})


def initial_factors(ratings: Ratings, settings: RsvdSettings) -> tuple[np.ndarray, np.ndarray]:
    """Small random factors for the items, and zero factors for the users."""
    table = new_table(ratings.n_items, settings.factors, 0.0)
    rated = np.flatnonzero(ratings.item_counts)
    random = np.random.default_rng(settings.seed)
    table[rated, FACTORS:] = random.normal(0, 0.1, (len(rated), settings.factors))
    user_vectors = np.zeros((ratings.n_users, table.shape[1]), np.float32)
    user_vectors[:, OFFSET] = 1
    return table, user_vectors


@kernel
def solve_all(
    fixed: np.ndarray, penalty: np.ndarray, groups: Groups, held: int, solved: np.ndarray
) -> None:
    """Half an epoch: improve each row of `solved` on its own group of ratings."""
    others, values, work = groups.others, groups.values, np.empty((3, len(penalty)), np.float32)
    for row in range(len(solved)):
        span = slice(groups.starts[row], groups.starts[row + 1])
        solve(fixed, penalty, others[span], values[span], np.int64(STEPS), held, solved[row], work)


_GRID = {
    "factors": (14, 30),
    "regularisation": (8.0, 14.0, 24.0),
    "bias_regularisation": (1.5, 3.0, 6.0),
}
METHOD = Method(RsvdSettings, fit, linear.RidgeScorer, grid=_GRID)
