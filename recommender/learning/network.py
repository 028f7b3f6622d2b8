"""Fitting a ranking model: the softmax over each sample's columns should give those picked.

    loss = −Σ target · ln softmax(logit + offset)

What is fitted is a correction to the default weights that starts at zero, so little data moves it
little.
"""

import numpy as np

from matinee.recommender.learning.samples import TrainingSamples
from matinee.recommender.numeric import mlp
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking.model import RankingModel
from matinee.recommender.ranking.stages import FeatureSet

EPOCHS, BATCH = 7, 64
RATE, DECAY, WARMUP = 0.02, 0.25, 20
# A model with no hidden units needs less decay.
_LINEAR_DECAY = 0.05
# The features that describe the user get noise, or the network would learn who is who.
_NOISE = 0.25
_WHITENING = 0.3


def fit(
    samples: TrainingSamples, features: FeatureSet, units: int, epochs: int = EPOCHS
) -> RankingModel:
    defaults, first_user, _ = features
    count, columns, width = samples.x.shape
    mean, whiten = _whitening(samples.x[:: max(1, count // 2000)].reshape(-1, width))
    x = np.empty((count, columns, width), np.float32)
    for start in range(0, count, BATCH):
        x[start : start + BATCH] = (samples.x[start : start + BATCH] - mean) @ whiten
    offsets = samples.offsets + samples.x @ defaults[:width]
    targets = samples.targets / samples.targets.sum(axis=1).mean()

    random = np.random.default_rng(0)
    hidden, bias = np.split(random.normal(0, width**-0.5, (width + 1, units)).astype("f4"), [width])
    linear, output = np.zeros((width, 1), np.float32), np.zeros((units, 1), np.float32)
    order = np.concatenate([random.permutation(count) for _ in range(epochs)])
    batches = np.array_split(order, max(1, len(order) // BATCH))
    parameters = [linear, hidden, bias, output]
    optimiser = mlp.AdamW(parameters, RATE, DECAY if units else _LINEAR_DECAY, WARMUP, len(batches))
    for batch in batches:
        inputs, noise = (
            x[batch],
            random.standard_normal((len(batch), 1, width - first_user), "f4"),
        )
        inputs[:, :, first_user:] += _NOISE * noise
        optimiser.step(gradients(parameters, inputs, offsets[batch], targets[batch]))

    unwhitened = np.ascontiguousarray((whiten @ hidden).T)
    correction = np.pad(whiten @ linear[:, 0], (0, len(defaults) - width))
    return RankingModel(
        defaults + correction, unwhitened, bias[0] - unwhitened @ mean, output[:, 0]
    )


def shrunk(model: RankingModel, features: FeatureSet, share: float) -> RankingModel:
    """With only this share of its correction to the default weights."""
    linear = features.defaults + np.float32(share) * (model.linear - features.defaults)
    return model._replace(linear=linear, output=np.float32(share) * model.output)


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
    parameters: list[np.ndarray], x: np.ndarray, offsets: np.ndarray, targets: np.ndarray
) -> list[np.ndarray]:
    """Of the mean loss over a batch."""
    (linear, *layers), rows = parameters, x.reshape(-1, x.shape[2])
    values = mlp.forward(layers, rows)
    logits = (rows @ linear + values[-1]).reshape(offsets.shape) + offsets
    chances = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    chances *= (targets.sum(axis=1) / chances.sum(axis=1))[:, None]
    errors = ((chances - targets) / len(x)).reshape(-1, 1)
    return [rows.T @ errors, *mlp.backward(layers, values, errors)]


def signal_shares(ranking_model: RankingModel, samples: TrainingSamples) -> dict[str, float]:
    """How far each signal sets candidates apart, as shares of 1."""
    sizes = np.zeros(len(f.SIGNALS))
    for sample in samples.x[-200:]:
        x = np.pad(sample.T, ((0, len(f.FEATURES) - f.LEARNED), (0, 0)))
        sizes += np.abs(f.BY_SIGNAL @ ranking_model.contributions(x, x.mean(axis=1))).sum(axis=1)
    if not sizes.any():
        sizes = f.BY_SIGNAL @ np.abs(ranking_model.linear).astype(np.float64)
    shares = (sizes / sizes.sum()).tolist()
    return {name: share for name, share in zip(f.SIGNALS, shares, strict=True) if share > 1e-4}
