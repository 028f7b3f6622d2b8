"""The network that turns a candidate's features x into a logit.

    logit = linear · x + output · relu(hidden · x + bias)

The default blend has no hidden units. A learned one starts from it.
"""

from typing import NamedTuple

import numpy as np

from recommender.compiled import kernel
from recommender.ranking import features as f


class Blend(NamedTuple):
    """All float32."""

    linear: np.ndarray  # [feature]
    hidden: np.ndarray  # [unit, learned feature]
    bias: np.ndarray  # [unit]
    output: np.ndarray  # [unit]

    def contributions(self, x: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """[feature, column]: parts that sum to each column's logit less that of `reference`.

        Each unit's change is shared among its inputs in proportion to theirs: the rescale rule
        of DeepLIFT (Shrikumar, Greenside and Kundaje, 2017).
        """
        change = x - reference[:, None]
        before = (self.hidden @ reference[: f.LEARNED] + self.bias)[:, None]
        step = self.hidden @ change[: f.LEARNED]
        gain = np.maximum(before + step, 0) - np.maximum(before, 0)
        slopes = np.divide(gain, step, out=np.zeros_like(gain), where=step != 0)
        parts = self.linear[:, None] * change
        parts[: f.LEARNED] += (self.hidden.T * self.output) @ slopes * change[: f.LEARNED]
        return parts


def linear_blend(weights: np.ndarray) -> Blend:
    none = np.zeros(0, np.float32)
    return Blend(weights, np.zeros((0, f.LEARNED), np.float32), none, none)


DEFAULT = linear_blend(f.DEFAULTS)
# For a user whose items have no neighbours, content leads and the rest breaks ties.
BY_CONTENT = linear_blend(
    f.DEFAULTS * np.where(f.SIGNAL_OF[f.FIT] == f.SIGNAL_OF, 6, 1).astype("f4")
)


@kernel(fastmath={"contract"})
def logits(blend: Blend, x: np.ndarray) -> np.ndarray:
    """One for each column of x, by the same arithmetic wherever the column stands."""
    linear, hidden, bias, output = blend
    width, inputs = x.shape[1], hidden.shape[1]
    total, z = np.zeros(width, np.float32), np.empty(width, np.float32)
    for row in range(len(x)):
        weight = linear[row]
        for n in range(width):
            total[n] += weight * x[row, n]
    for unit in range(len(hidden)):
        w, offset, gain = hidden[unit], bias[unit], output[unit]
        for n in range(width):
            z[n] = offset
        # Four rows a pass keep the loop busy with arithmetic rather than with memory.
        for row in range(0, inputs - 3, 4):
            a, b, c, d = w[row], w[row + 1], w[row + 2], w[row + 3]
            for n in range(width):
                z[n] = (
                    z[n] + a * x[row, n] + b * x[row + 1, n] + c * x[row + 2, n] + d * x[row + 3, n]
                )
        for row in range(inputs // 4 * 4, inputs):
            a = w[row]
            for n in range(width):
                z[n] += a * x[row, n]
        for n in range(width):
            total[n] += gain * max(z[n], np.float32(0))
    return total
