"""Updating a fitted predictor's item rows from ratings that the fit did not see.

The ratings come a page of users at a time and none is kept, so memory depends on the items alone.
Each user is folded in as for a query. Their vector then stands still while their items move.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.predictors import coclustering, linear
from matinee.recommender.predictors.base import Arrays, Ratings
from matinee.recommender.predictors.grouping import Groups, by_user
from matinee.recommender.predictors.linear import FACTORS, OFFSET, ONE

_FOLD_IN_STEPS = 3


class ItemUpdate(Protocol):
    def add(self, users: Groups, n_items: int) -> None:
        """Learn from these users' ratings. `n_items` may have grown since the fit."""

    def table(self, n_items: int) -> np.ndarray: ...


class RidgeUpdate:
    """Recursive least squares with a diagonal precision. For a rating r by a user [1, b_u, p]:

        e = (r − r̂) / (1 + 1/β + ‖p‖²/γ)    b_i += e/β    q_i += e·p/γ

    β is the bias's penalty plus the item's ratings so far, and γ the factors' penalty plus the
    sum of those raters' mean p_f². So a well-known item hardly moves, and a new one is solved for.
    """

    def __init__(self, arrays: Arrays, fitted_on: Ratings) -> None:
        self._table, self._penalty = arrays["table"], arrays["penalty"]
        self._mean, self._variance = fitted_on.mean, fitted_on.spread**2
        # What the ratings so far add to each item's β and γ.
        self._precisions = np.zeros((fitted_on.n_items, 2), np.float32)
        # Surprise may have seen only some of these ratings, and left items without factors.
        unfitted = np.count_nonzero(self._table[:, FACTORS:], axis=1) == 0
        self._table[unfitted, OFFSET] = self._mean
        self._learn(by_user(fitted_on), unfitted)

    def add(self, users: Groups, n_items: int) -> None:
        self.table(n_items)
        self._learn(users, np.ones(n_items, bool))

    def table(self, n_items: int) -> np.ndarray:
        known = len(self._table)
        self._table = with_room(self._table, n_items)
        self._precisions = with_room(self._precisions, n_items)
        self._table[known:, OFFSET], self._table[known:, ONE] = self._mean, 1
        return self._table[:n_items]

    def _learn(self, users: Groups, moving: np.ndarray) -> None:
        _update_rows(self._table, self._precisions, self._penalty, self._variance, users, moving)


@kernel(fastmath=True)
def _update_rows(
    table: np.ndarray,
    precisions: np.ndarray,
    penalty: np.ndarray,
    variance: float,
    users: Groups,
    moving: np.ndarray,
) -> None:
    # User vectors are in stars, so the factors' penalty is scaled by the ratings' variance.
    bias_penalty, factor_penalty = penalty[ONE], penalty[-1] * variance
    for number in range(len(users.starts) - 1):
        span = slice(users.starts[number], users.starts[number + 1])
        items, ratings = users.others[span], users.values[span]
        user = linear.fold_in(table, penalty, items, ratings, np.int64(_FOLD_IN_STEPS))
        squares = 0.0
        for f in range(FACTORS, len(user)):
            squares += user[f] * user[f]
        for n in range(len(items)):
            item = items[n]
            if moving[item]:
                error = ratings[n]
                for f in range(len(user)):
                    error -= table[item, f] * user[f]
                beta = bias_penalty + precisions[item, 0]
                gamma = factor_penalty + precisions[item, 1]
                step = error / (1 + 1 / beta + squares / gamma)
                table[item, OFFSET] += step / beta
                rate = np.float32(step / gamma)
                for f in range(FACTORS, len(user)):
                    table[item, f] += rate * user[f]
            precisions[item, 0] += 1
            precisions[item, 1] += squares / (len(user) - FACTORS)


class ClusterUpdate:
    """Co-clustering: each item's mean over all ratings, and the cluster that fits them best.

    The clusters' own means stay. With d_k = r − (C_uk + μ_u − C_u − C_k), the squared error of an
    item in cluster k is Σ (d_k − μ_i)², which follows from the sums of d_k and of d_k².
    """

    def __init__(self, arrays: Arrays, fitted_on: Ratings) -> None:
        table, self._clusters, self._mean = arrays["table"], arrays["clusters"], fitted_on.mean
        # The last row stands for the items that the fit did not know.
        unknown = linear.new_table(1, table.shape[1] - FACTORS, self._mean)
        self._fitted = np.concatenate([table, unknown])
        # For each item: [count, Σ r, Σ d_k…] and [0, 0, Σ d_k²…].
        self._sums = np.zeros((0, 2, self._fitted.shape[1]))
        self.add(by_user(fitted_on), fitted_on.n_items)

    def add(self, users: Groups, n_items: int) -> None:
        self._sums = with_room(self._sums, n_items)
        _sum_errors(self._fitted, self._clusters, users, self._sums)

    def table(self, n_items: int) -> np.ndarray:
        sums = with_room(self._sums, n_items)[:n_items]
        rated = np.flatnonzero(sums[:, 0, 0])
        plain, squares = sums[rated, 0], sums[rated, 1]
        means = plain[:, 1] / plain[:, 0]
        best = (squares - 2 * means[:, None] * plain)[:, FACTORS:].argmin(axis=1)
        table = linear.new_table(n_items, sums.shape[2] - FACTORS, self._mean)
        table[rated, OFFSET] = means - self._clusters[-1, FACTORS + best]
        table[rated, FACTORS + best] = 1
        return table


@kernel
def _sum_errors(table: np.ndarray, clusters: np.ndarray, users: Groups, sums: np.ndarray) -> None:
    for number in range(len(users.starts) - 1):
        span = slice(users.starts[number], users.starts[number + 1])
        items, ratings = users.others[span], users.values[span]
        user = coclustering.fold_in(table, clusters, items, ratings)
        for n in range(len(items)):
            sums[items[n], 0, 0] += 1
            sums[items[n], 0, 1] += ratings[n]
            for f in range(FACTORS, len(user)):
                difference = ratings[n] - user[ONE] - user[f] + clusters[-1, f]
                sums[items[n], 0, f] += difference
                sums[items[n], 1, f] += difference * difference


# The predictors that can be updated, by name.
UPDATES: dict[str, Callable[[Arrays, Ratings], ItemUpdate]] = {
    "svd": RidgeUpdate,
    "rsvd": RidgeUpdate,
    "coclustering": ClusterUpdate,
}
