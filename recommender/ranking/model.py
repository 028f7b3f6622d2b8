"""Stage 3: the network that turns a candidate's features x into a logit.

    logit = linear · x + output · relu(hidden · x + bias)

The default ranking model has no hidden units. A learned one starts from it.

A candidate's score is p^¼, where p is the softmax of the logits: the model's chance that it is
the next pick. The root spreads those small chances over 0 to 1.
"""

from typing import NamedTuple

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking import features as f

ROOT = 4


class RankingModel(NamedTuple):
    """All float32. The number of units is even."""

    linear: np.ndarray  # [feature]
    hidden: np.ndarray  # [unit, learned feature]
    bias: np.ndarray  # [unit]
    output: np.ndarray  # [unit]

    def contributions(self, x: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """[feature, column]: parts that sum to each column's logit less that of `reference`.

        Each unit's change is shared among its inputs in proportion to theirs: the rescale rule
        of DeepLIFT (Shrikumar, Greenside and Kundaje, 2017).
        """
        change, learned = x - reference[:, None], slice(self.hidden.shape[1])
        before = (self.hidden @ reference[learned] + self.bias)[:, None]
        step = self.hidden @ change[learned]
        gain = np.maximum(before + step, 0) - np.maximum(before, 0)
        slopes = np.divide(gain, step, out=np.zeros_like(gain), where=step != 0)
        parts = self.linear[:, None] * change
        parts[learned] += (self.hidden.T * self.output) @ slopes * change[learned]
        return parts


def linear_model(weights: np.ndarray, learned: int = f.LEARNED) -> RankingModel:
    none = np.zeros(0, np.float32)
    return RankingModel(weights, np.zeros((0, learned), np.float32), none, none)


DEFAULT = linear_model(f.DEFAULTS)
# For a user whose items have no neighbours, content leads and the rest breaks ties.
BY_CONTENT = linear_model(f.DEFAULTS * (1 + 5 * f.BY_SIGNAL[f.SIGNALS.index("content")]))
# With stated tastes and no history, there is no evidence to take popularity out of.
BY_PREFERENCES = linear_model(np.abs(f.DEFAULTS))


def logits(model: RankingModel, x: np.ndarray, count: int) -> np.ndarray:
    """For the first `count` columns of x."""
    return logits_of(*model, x, count, f.FIRST_USER)


@kernel(fastmath={"contract"})
def logits_of(
    linear: np.ndarray,
    hidden: np.ndarray,
    bias: np.ndarray,
    output: np.ndarray,
    x: np.ndarray,
    count: int,
    first_user: int,
) -> np.ndarray:
    """The matrix products written out, so that a column's result does not depend on its place."""
    width = min((count + f.PADDING - 1) // f.PADDING * f.PADDING, x.shape[1])
    total, y, z = np.zeros(width), np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(len(x)):
        weight = linear[row]
        for n in range(width):
            total[n] += weight * x[row, n]
    # Loop unrolling: two units and four rows a pass keep the values in registers.
    for unit in range(0, len(hidden) if count else 0, 2):
        v, w = hidden[unit], hidden[unit + 1]
        v_start, w_start = bias[unit], bias[unit + 1]
        for row in range(first_user, len(v)):
            v_start, w_start = v_start + v[row] * x[row, 0], w_start + w[row] * x[row, 0]
        for n in range(width):
            y[n], z[n] = v_start, w_start
        for row in range(0, first_user - 3, 4):
            v0, v1, v2, v3 = v[row], v[row + 1], v[row + 2], v[row + 3]
            w0, w1, w2, w3 = w[row], w[row + 1], w[row + 2], w[row + 3]
            for n in range(width):
                a, b, c, d = x[row, n], x[row + 1, n], x[row + 2, n], x[row + 3, n]
                y[n] = y[n] + v0 * a + v1 * b + v2 * c + v3 * d
                z[n] = z[n] + w0 * a + w1 * b + w2 * c + w3 * d
        for row in range(first_user // 4 * 4, first_user):
            v0, w0 = v[row], w[row]
            for n in range(width):
                y[n], z[n] = y[n] + v0 * x[row, n], z[n] + w0 * x[row, n]
        v0, w0, zero = output[unit], output[unit + 1], np.float32(0)
        for n in range(width):
            total[n] += v0 * max(y[n], zero) + w0 * max(z[n], zero)
    return total[:count]


@kernel
def to_scores(total: np.ndarray, items: np.ndarray, stats: np.ndarray) -> None:
    """Logits become scores. Each item's hash breaks ties, alike in every process."""
    peak, mass = -np.inf, 0.0
    for logit in total:
        peak = max(peak, logit)
    for column in range(len(total)):
        below = max(total[column] - peak, -200.0) + (stats[items[column]].hash - 1e19) * 1e-28
        total[column] = np.exp(below / ROOT)
        mass += total[column] ** ROOT
    scale = mass ** (-1 / ROOT)
    for column in range(len(total)):
        total[column] *= scale
