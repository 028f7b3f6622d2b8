"""Fitting the blend: the softmax over each sample's columns should pick column 0.

    loss = −Σ weight · ln softmax(logit + offset)[0]

It is minimised by Adam with decoupled weight decay (Loshchilov and Hutter, 2019). What is fitted
is a correction to the default blend that starts at zero, so little data moves it little.
"""

import numpy as np

from matinee.recommender.learning.samples import TrainingSamples
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking.blend import RankingModel

UNITS, EPOCHS, BATCH = 48, 7, 64
RATE, DECAY = 0.02, 0.5
# The features that describe the user are blurred, or the network would learn who is who.
_BLUR = 0.5
_WHITENING = 0.3


def fit(samples: TrainingSamples) -> RankingModel:
    count, columns, width = samples.x.shape
    mean, whiten = _whitening(samples.x[:: max(1, count // 2000)].reshape(-1, width))
    x = np.ones((count, columns, width + 1), np.float32)
    for start in range(0, count, BATCH):
        x[start : start + BATCH, :, :width] = (samples.x[start : start + BATCH] - mean) @ whiten
    offsets = samples.offsets + samples.x @ f.DEFAULTS[:width]
    weights = samples.weights / samples.weights.mean()

    random = np.random.default_rng(0)
    hidden = random.normal(0, width**-0.5, (width + 1, UNITS)).astype(np.float32)
    parameters = [np.zeros(width + 1, np.float32), hidden, np.zeros(UNITS, np.float32)]
    means, squares = ([np.zeros_like(each) for each in parameters] for _ in range(2))
    order = np.concatenate([random.permutation(count) for _ in range(EPOCHS)])
    batches = np.array_split(order, max(1, len(order) // BATCH))
    for step, batch in enumerate(batches, 1):
        rate, inputs = RATE * min(step / 20, 1 - (step - 1) / len(batches)), x[batch]
        noise = random.standard_normal((len(batch), 1, width - f.HISTORY), np.float32)
        inputs[:, :, f.HISTORY : width] += _BLUR * noise
        slopes = gradients(parameters, inputs, offsets[batch], weights[batch])
        for value, slope, first, second in zip(parameters, slopes, means, squares, strict=True):
            first += 0.1 * (slope - first)
            second += 0.01 * (slope * slope - second)
            value -= rate * (first / (np.sqrt(second / (1 - 0.99**step)) + 1e-6) + DECAY * value)

    linear, hidden, output = parameters
    unwound = np.ascontiguousarray((whiten @ hidden[:width]).T)
    linear = f.DEFAULTS + np.pad(whiten @ linear[:width], (0, len(f.DEFAULTS) - width))
    return RankingModel(linear, unwound, hidden[width] - unwound @ mean, output)


def _whitening(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mean and a matrix that leave features near unit spread, and less correlated.

    Much of the signal is in small differences, such as that between two trends. A feature that
    never varied here is dropped, so that it keeps its default weight for the day that it does.
    """
    spread = rows.std(axis=0, dtype=np.float64)
    scale = (spread > 1e-6) / (spread + 0.05)
    sizes, axes = np.linalg.eigh(np.cov((rows * scale).T))
    whiten = scale[:, None] * (axes / np.sqrt(sizes + _WHITENING)) @ axes.T
    return rows.mean(axis=0), whiten.astype(np.float32)


def gradients(
    parameters: list[np.ndarray], x: np.ndarray, offsets: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Of the mean loss over a batch."""
    linear, hidden, output = parameters
    rows = x.reshape(-1, x.shape[2])
    units = rows @ hidden
    np.maximum(units, 0, out=units)
    logits = (rows @ linear + units @ output).reshape(offsets.shape) + offsets
    chances = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    chances /= chances.sum(axis=1, keepdims=True)
    chances[:, 0] -= 1
    errors = (chances * (weights / len(x))[:, None]).ravel()
    return [errors @ rows, rows.T @ ((units > 0) * errors[:, None]) * output, errors @ units]


def signal_shares(blend: RankingModel, samples: TrainingSamples) -> dict[str, float]:
    """How far each signal sets candidates apart, as shares of 1."""
    sizes = np.zeros(len(f.SIGNALS))
    for sample in samples.x[-200:]:
        x = np.pad(sample.T, ((0, len(f.FEATURES) - f.LEARNED), (0, 0)))
        sizes += np.abs(f.BY_SIGNAL @ blend.contributions(x, x.mean(axis=1))).sum(axis=1)
    if not sizes.any():
        sizes = f.BY_SIGNAL @ np.abs(blend.linear).astype(np.float64)
    shares = (sizes / sizes.sum()).tolist()
    return {name: share for name, share in zip(f.SIGNALS, shares, strict=True) if share > 1e-4}
