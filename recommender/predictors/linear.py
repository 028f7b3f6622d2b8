"""Models whose rating is one dot product, of an item's row and a user's vector.

    row = [μ + b_i, 1, q_i]    user = [1, b_u, p_u]    r̂ = row · user

An unknown item has the row [μ, 1, 0], and a user with no ratings the vector [1, 0, 0].
"""

from abc import abstractmethod

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.predictors.base import LoadedArrays, RatingHistory, Scorer

OFFSET, ONE, FACTORS = 0, 1, 2
# A limit on steps that conjugate gradients never reach: they stop once they have converged.
EXACT = 200


def new_table(n_items: int, factors: int, mean: float) -> np.ndarray:
    """Rows for items of which nothing is known."""
    table = np.zeros((n_items, FACTORS + factors), np.float32)
    table[:, OFFSET], table[:, ONE] = mean, 1
    return table


def penalties(bias: float, factor: float, factors: int) -> np.ndarray:
    return np.array([bias, bias, *[factor] * factors], np.float32)


@kernel(inline="always")
def row_number(table: np.ndarray, item: int) -> int:
    return item if 0 <= item < len(table) else len(table) - 1


@kernel(fastmath=True, _nrt=False)
def score(table: np.ndarray, user: np.ndarray, items: np.ndarray, out: np.ndarray) -> None:
    """out[n] = the row of items[n] · user."""
    for n in range(len(items)):
        row = row_number(table, items[n])
        total = np.float32(0)
        for f in range(len(user)):
            total += table[row, f] * user[f]
        out[n] = total


@kernel
def fold_in(
    table: np.ndarray, penalty: np.ndarray, items: np.ndarray, ratings: np.ndarray, steps: int
) -> np.ndarray:
    """The user vector that `solve` reaches from zero."""
    user = np.zeros(table.shape[1], np.float32)
    user[OFFSET] = 1
    work = np.empty((3, len(user)), np.float32)
    solve(table, penalty, items, ratings, np.int64(steps), np.int64(OFFSET), user, work)
    return user


@kernel(fastmath=True, _nrt=False)
def solve(
    table: np.ndarray,
    penalty: np.ndarray,
    rows: np.ndarray,
    ratings: np.ndarray,
    steps: int,
    held: int,
    x: np.ndarray,
    work: np.ndarray,
) -> None:
    """Move x towards the minimum of Σ (r − row · x)² + Σ penalty_f x_f², with x[held] fixed.

    By conjugate gradients, which never form the normal equations. `work` is [3, len(x)].
    """
    residual, direction, product = work[0], work[1], work[2]
    width = len(x)
    for f in range(width):
        direction[f] = x[f]
    norm = tolerance = np.float32(0)
    # Step 0 finds the first residual, with the same pass over the rows.
    for step in range(steps + 1):
        for f in range(width):
            product[f] = penalty[f] * direction[f]
        for n in range(len(rows)):
            row = row_number(table, rows[n])
            dot = np.float32(0) if step else -ratings[n]
            for f in range(width):
                dot += table[row, f] * direction[f]
            for f in range(width):
                product[f] += dot * table[row, f]
        product[held] = 0
        curvature = np.float32(0)
        for f in range(width):
            curvature += direction[f] * product[f]
        step_size = norm / curvature if step else np.float32(0)
        before, norm = norm, np.float32(0)
        for f in range(width):
            x[f] += step_size * direction[f]
            residual[f] = residual[f] - step_size * product[f] if step else -product[f]
            norm += residual[f] * residual[f]
        if not step:
            tolerance = np.float32(1e-10) * norm + np.float32(1e-20)
        if norm <= tolerance:
            return
        beta = norm / before if step else np.float32(0)
        for f in range(width):
            direction[f] = residual[f] + beta * direction[f]


class LinearScorer(Scorer):
    def __init__(self, model: LoadedArrays) -> None:
        super().__init__(model)
        factors = model.arrays["table"].shape[1] - FACTORS
        self.table = model.by_item("table", new_table(1, factors, self.mean))

    @abstractmethod
    def user_vector(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray: ...

    def _estimate(
        self, history: RatingHistory, items: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty(len(items), np.float32)
        score(self.table, self.user_vector(history.items, history.ratings), items, out)
        return out, self._is_cold_start(history, items)


class RidgeScorer(LinearScorer):
    """Folds a user in with one ridge regression on the rows of the items that they rated."""

    def __init__(self, model: LoadedArrays) -> None:
        super().__init__(model)
        self.penalty = np.array(model.arrays["penalty"], np.float32)
        if self.penalty.shape != self.table.shape[1:]:
            raise ValueError("the model's penalties do not match its factors")

    def user_vector(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return fold_in(self.table, self.penalty, items, ratings, EXACT)
