"""One user's ratings as a Gaussian process (Rasmussen and Williams, 2006).

What is left of a rating after the item's bias, e = z − b_i, has the covariance K = Σ_k w_k K_k.
Each K_k is one way for two ratings to be alike: the items' audiences, attributes, years or
factors, or the time between the ratings. The prediction is K_* (K + noise · I)⁻¹ e, so fitting a
user and folding one in are the same solve.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from matinee.recommender.predictors.ensemble import layout
from matinee.recommender.schema.events import DAY_MS

# A minute, half an hour, three days and 200 days.
TIME_SCALES = np.array([60e3, 1800e3, 3 * DAY_MS, 200 * DAY_MS], np.float32)
KERNELS = 8 + len(TIME_SCALES)
# The kernels that are never negative and fade quickly, and so can weight a plain mean.
LOCAL = slice(5, KERNELS)
_ROUNDS = 12


class Points(NamedTuple):
    """Items, as their rows, at times."""

    rows: np.ndarray
    times: np.ndarray

    def take(self, span: slice) -> "Points":
        return Points(self.rows[span], self.times[span])


def kernels(left: Points, right: Points) -> Iterator[np.ndarray]:
    """Each K_k, as [left, right]. The time kernels have one row if `left` has one time."""

    def dot(columns: slice) -> np.ndarray:
        return left.rows[:, columns] @ right.rows[:, columns].T

    audience, content = (1 + dot(layout.AUDIENCE)) / 2, (1 + dot(layout.CONTENT)) / 2
    audience *= audience
    content *= content
    yield np.ones((1, len(right.rows)), np.float32)
    yield dot(slice(layout.BIAS, layout.BIAS + 1))
    yield dot(slice(layout.POPULARITY, layout.POPULARITY + 1))
    yield dot(layout.FACTORS)
    yield audience
    yield np.square(np.square(np.square(audience)))
    yield np.square(content)
    yield np.exp(-np.abs(left.rows[:, layout.YEAR, None] - right.rows[:, layout.YEAR]))
    times = left.times if np.ptp(left.times) else left.times[:1]
    gaps = np.abs(times[:, None] - right.times).astype(np.float32)
    for scale in TIME_SCALES:
        # The floor keeps clear of denormal numbers, which are slow.
        yield np.exp(np.maximum(gaps / -scale, -30))


def learn_weights(users: list[tuple[Points, np.ndarray]]) -> np.ndarray:
    """The weights, noise last, that make these users' residuals likeliest.

    At the optimum αᵀ K_k α = tr(K⁻¹ K_k), summed over users, with α = K⁻¹ e. Each round scales
    w_k by the ratio of the two.
    """
    weights = np.array([*[0.03] * KERNELS, 0.5], np.float32)
    stacks = [
        np.stack(np.broadcast_arrays(*kernels(points, points), np.eye(len(e), dtype=np.float32)))
        for points, e in users
    ]
    for _ in range(_ROUNDS):
        # One pseudo-observation on each side keeps a weight unchanged when there is no data.
        observed, expected = np.ones(len(weights)), np.ones(len(weights))
        for stack, (_, e) in zip(stacks, users, strict=True):
            flat = stack.reshape(len(stack), -1)
            inverse = np.linalg.inv((weights @ flat).reshape(len(e), -1))
            alpha = inverse @ e
            observed += flat @ np.outer(alpha, alpha).ravel()
            expected += flat @ inverse.ravel()
        weights *= np.clip(observed / expected, 0.2, 5)
        weights[-1] = max(weights[-1], 0.05)
    return weights
