"""Training samples: the features of the items picked and of their rivals, as they stood before."""

from typing import NamedTuple

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.stages import FeatureSet

COLUMNS, _MOST_PICKED = 48, 12


class TrainingSamples(NamedTuple):
    """The items picked come first. Rivals are drawn by their default scores.

    An offset is what to add to a logit so that the few drawn stand for all of the candidates
    (−ln of the expected number of draws), plus the part of it that is not learned.
    """

    x: np.ndarray  # float32 [sample, column, learned feature]
    offsets: np.ndarray  # float32 [sample, column]
    targets: np.ndarray  # float32 [sample, column]: the weight of each pick, and 0 for a rival


class SampleCollector:
    def __init__(self, features: FeatureSet, most: int) -> None:
        self._features, self._size, self._random = features, 0, np.random.default_rng(0)
        x = np.empty((most, COLUMNS, features.learned), np.float32)
        self._room = TrainingSamples(x, *np.zeros((2, most, COLUMNS), np.float32))

    @property
    def samples(self) -> TrainingSamples:
        return TrainingSamples(*(array[: self._size] for array in self._room))

    def add(
        self, x: np.ndarray, items: np.ndarray, picked: np.ndarray, weights: np.ndarray
    ) -> None:
        """x is [feature, column] for the candidates. A pick that is not one teaches nothing."""
        into = [array[self._size] for array in self._room]
        draw, defaults = self._random.random(), self._features.defaults
        self._size += _fill(x, defaults, items, picked, weights, draw, *into)


@kernel
def _fill(
    x: np.ndarray,
    defaults: np.ndarray,
    items: np.ndarray,
    picked: np.ndarray,
    weights: np.ndarray,
    draw: float,
    sample: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
) -> bool:
    logits, columns = np.zeros(len(items)), np.empty(COLUMNS, np.int64)
    for row in range(len(x)):
        for column in range(len(items)):
            logits[column] += defaults[row] * x[row, column]
    chances = np.exp(np.maximum((logits - logits.max()) / 2, -30)) if len(items) else logits
    size, kept, total = 0, 0.0, 0.0
    for index, item in enumerate(picked):
        for column in range(len(items)):
            if items[column] == item and chances[column] and weights[index] > 0:
                total += weights[index]
                if size < _MOST_PICKED:
                    columns[size], targets[size], chances[column] = column, weights[index], 0
                    size, kept = size + 1, kept + weights[index]
    if size in (0, len(items)):
        targets[:] = 0
        return False
    targets *= total / kept
    bounds = chances.cumsum()
    step = bounds[-1] / (COLUMNS - size)
    for at in range(COLUMNS):
        offsets[at] = 0
        if at >= size:
            point = min((at - size + draw) * step, bounds[-1] * (1 - 1e-12))
            columns[at] = np.searchsorted(bounds, point, side="right")
            offsets[at] = np.log(step / chances[columns[at]])
        for row in range(sample.shape[1]):
            sample[at, row] = x[row, columns[at]]
        for row in range(sample.shape[1], len(x)):
            offsets[at] += defaults[row] * x[row, columns[at]]
    return True
