"""Truncated SVD of the mean-filled matrix (after Sarwar, Karypis, Konstan and Riedl, 2000).

Filling a user's gaps with their mean μ_u and then centring leaves zeros in the gaps, so the
matrix X, with x_ui = r_ui − μ_u, stays sparse. With V its k leading right singular vectors,

    r̂_u = μ_u + x_u V Vᵀ

An unknown item gets the user's mean, and an unknown user the overall mean.
"""

import numpy as np

from matinee.recommender.predictors.base import Fit, Method, Ratings, rows_of
from matinee.recommender.predictors.decomposition import right_vectors
from matinee.recommender.predictors.linear import FACTORS, LinearScorer, new_table
from matinee.recommender.predictors.settings import Factors, PredictorSettings


class TruncatedSvdSettings(PredictorSettings, frozen=True):
    factors: Factors = 5


def fit(ratings: Ratings, settings: TruncatedSvdSettings) -> Fit:
    from scipy.sparse import csr_array

    sums = np.bincount(ratings.user, ratings.value, ratings.n_users)
    centred = ratings.value - (sums / np.maximum(ratings.user_counts, 1))[ratings.user]
    matrix = csr_array((centred, (ratings.user, ratings.item)), (ratings.n_users, ratings.n_items))
    table = new_table(ratings.n_items, settings.factors, ratings.mean)
    _, table[:, FACTORS:] = right_vectors(matrix, settings.factors)
    return Fit({"table": table})


class ProjectionScorer(LinearScorer):
    def user_vector(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        mean = ratings.mean() if len(ratings) else self.mean
        projection = (ratings - mean) @ rows_of(self.table, items)[:, FACTORS:]
        return np.array([1, mean - self.mean, *projection], np.float32)


METHOD = Method(TruncatedSvdSettings, fit, ProjectionScorer, grid={"factors": (2, 5, 10, 20)})
