"""Small networks of ReLU layers with one linear output, and the optimiser that fits them.

`layers` is [weights, bias, weights, bias, ..., output weights]. Any leading axes hold separate
networks.
"""

from collections.abc import Sequence

import numpy as np

Layers = Sequence[np.ndarray]


def forward(layers: Layers, x: np.ndarray) -> list[np.ndarray]:
    """The input, each hidden layer's units, and the output."""
    values = [x]
    for weights, bias in zip(layers[:-1:2], layers[1::2], strict=True):
        units = values[-1] @ weights
        units += bias
        values.append(np.maximum(units, 0, out=units))
    return [*values, values[-1] @ layers[-1]]


def backward(layers: Layers, values: Layers, error: np.ndarray) -> list[np.ndarray]:
    """The gradient of each of `layers`, given `forward`'s values and the gradient at the output."""
    gradients, error = [values[-2].mT @ error], error * layers[-1].mT
    for depth in reversed(range(len(layers) // 2)):
        error *= values[depth + 1] > 0
        gradients += [error.sum(axis=-2, keepdims=True), values[depth].mT @ error]
        error = error @ layers[2 * depth].mT if depth else error
    return gradients[::-1]


class AdamW:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019). It works in place.

    The rate rises over `warmup` steps, and falls in a straight line to 0 at the last of `steps`.
    """

    def __init__(self, parameters: Layers, rate: float, decay: float, warmup: int, steps: int):
        self._moments = [(each, np.zeros_like(each), np.zeros_like(each)) for each in parameters]
        self._rates = (rate * min((done + 1) / warmup, 1 - done / steps) for done in range(steps))
        self._decay, self._unfilled = decay, 1.0

    def step(self, gradients: Layers) -> None:
        rate, self._unfilled = next(self._rates), 0.99 * self._unfilled
        for (value, mean, square), gradient in zip(self._moments, gradients, strict=True):
            # The tiny terms keep an unused unit's moments from becoming subnormal, which is slow.
            mean += 0.1 * (gradient - mean) + 1e-20
            square += 0.01 * (gradient * gradient - square) + 1e-20
            size = np.sqrt(square / (1 - self._unfilled)) + 1e-6
            value -= rate * (mean / size + self._decay * value)
