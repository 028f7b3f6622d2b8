"""Truncated SVD of the mean-filled matrix (after Sarwar, Karypis, Konstan and Riedl, 2000).

Filling a user's gaps with their mean μ_u and then centring leaves zeros in the gaps, so the
matrix X, with x_ui = r_ui − μ_u, stays sparse. With V its k leading right singular vectors,

    r̂_u = μ_u + x_u V Vᵀ

An unknown item gets the user's mean, and an unknown user the overall mean.
"""

from typing import Any

import numpy as np

from matinee.recommender.predictors.base import Fit, Method, Ratings, rows_of
from matinee.recommender.predictors.linear import FACTORS, LinearScorer, new_table
from matinee.recommender.predictors.settings import Factors, MethodSettings

# ARPACK needs room beyond the vectors asked for, and small matrices are quicker dense.
_SMALL_SIDE = 64


class TruncatedSvdSettings(MethodSettings, frozen=True):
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


def right_vectors(matrix: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k largest singular values, and their vectors as columns. Zeros pad a lower rank."""
    from scipy.sparse.linalg import svds

    values, vectors = np.zeros(k), np.zeros((matrix.shape[1], k))
    if not matrix.count_nonzero():
        return values, vectors
    if min(matrix.shape) > max(k + 1, _SMALL_SIDE):
        start = np.random.default_rng(0).normal(size=min(matrix.shape))
        _, found, rows = svds(matrix, k, v0=start, tol=1e-4, return_singular_vectors="vh")
    else:
        _, found, rows = np.linalg.svd(matrix.toarray(), full_matrices=False)
    kept = np.argsort(-found)[: min(k, np.count_nonzero(found > 1e-6 * found.max()))]
    values[: len(kept)], vectors[:, : len(kept)] = found[kept], rows[kept].T
    return values, vectors


METHOD = Method(TruncatedSvdSettings, fit, ProjectionScorer, grid={"factors": (2, 5, 10, 20)})
