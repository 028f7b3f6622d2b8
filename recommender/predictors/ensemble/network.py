"""A few small networks, averaged, that correct the Gaussian process, and their input features."""

import numpy as np

from matinee.recommender.numeric import mlp
from matinee.recommender.predictors.base import Arrays
from matinee.recommender.predictors.ensemble import gaussian_process, layout
from matinee.recommender.predictors.ensemble.gaussian_process import Points
from matinee.recommender.schema.events import DAY_MS

MEMBERS, HIDDEN, BATCH, EPOCHS = 4, 48, 256, 12
RATE, DECAY, WARMUP = 0.004, 0.3, 50
LAYERS = ("first", "first_bias", "second", "second_bias", "last")
# The solve takes the cube of this, so a longer history is cut to its latest ratings.
MAX_HISTORY = 2000
_CHUNK = 256
_USER_FEATURES = 11


def predict(network: Arrays, inputs: np.ndarray) -> np.ndarray:
    """With no ratings to learn from there is no network, and no correction."""
    if "last" not in network:
        return inputs[:, 0]
    values = mlp.forward([network[name] for name in LAYERS], _scaled(network, inputs))
    return inputs[:, 0] + values[-1].mean(axis=0)[:, 0]


def _scaled(network: Arrays, inputs: np.ndarray) -> np.ndarray:
    return np.clip((inputs - network["centre"]) / network["spread"], -5, 5)


def train(inputs: np.ndarray, z: np.ndarray, random: np.random.Generator) -> Arrays:
    """Each member minimises squared error on its own batches, from no correction at all."""
    width = inputs.shape[1]
    network = {
        "centre": inputs.mean(axis=0),
        "spread": inputs.std(axis=0) + 0.02,
        "first": random.normal(0, width**-0.5, (MEMBERS, width, HIDDEN)),
        "first_bias": np.zeros((MEMBERS, 1, HIDDEN)),
        "second": random.normal(0, HIDDEN**-0.5, (MEMBERS, HIDDEN, HIDDEN)),
        "second_bias": np.zeros((MEMBERS, 1, HIDDEN)),
        "last": np.zeros((MEMBERS, HIDDEN, 1)),
    }
    network = {name: array.astype(np.float32) for name, array in network.items()}
    x, y = _scaled(network, inputs), (z - inputs[:, 0])[:, None]
    layers, steps = [network[name] for name in LAYERS], EPOCHS * (len(x) // BATCH)
    optimiser = mlp.AdamW(layers, RATE, DECAY, WARMUP, steps)
    for _ in range(steps):
        batch = random.integers(len(x), size=(MEMBERS, BATCH))
        values = mlp.forward(layers, x[batch])
        optimiser.step(mlp.backward(layers, values, (values[-1] - y[batch]) / BATCH))
    return network


def features(weights: np.ndarray, rated: Points, z: np.ndarray, targets: Points) -> np.ndarray:
    """A row for each target. Its first column is the Gaussian process's own prediction."""
    from scipy.linalg import cho_factor, cho_solve

    rated, z = rated.take(slice(-MAX_HISTORY, None)), z[-MAX_HISTORY:]
    alpha = residuals = z - rated.rows[:, layout.BIAS]
    user_features = np.zeros(_USER_FEATURES)
    if len(z):
        matrix = np.eye(len(z), dtype=np.float32) * weights[-1]
        for part, weight in zip(gaussian_process.kernels(rated, rated), weights[:-1], strict=True):
            matrix += weight * part
        alpha = cho_solve(cho_factor(matrix, check_finite=False), residuals, check_finite=False)
        low, middle, high = np.sort(z)[[0, len(z) // 2, -1]]
        misfit = np.log((alpha @ residuals + 2) / (len(z) + 2))
        item_means = rated.rows[:, [layout.BIAS, layout.POPULARITY]].mean(axis=0)
        statistics = z.mean(), z.std(), low, middle, high, np.mean(z == high)
        user_features[:] = np.log1p(len(z)), residuals.mean(), misfit, *statistics, *item_means
    centred = layout.centred(z)
    summed = np.column_stack(
        [alpha, np.ones_like(z), centred, centred**2, layout.centred(residuals)]
    )
    chunks = [
        _from_kernels(weights, rated, summed, targets.take(slice(start, start + _CHUNK)))
        for start in range(0, len(targets.times), _CHUNK)
    ]
    days = targets.times[:, None] / DAY_MS - targets.rows[:, layout.FIRST_DAY : layout.MEAN_DAY + 1]
    ages = np.arcsinh(days) * (targets.rows[:, layout.POPULARITY, None] > 0)
    place = (np.searchsorted(rated.times, targets.times) + 0.5) / (len(z) + 1)
    user_features = np.broadcast_to(user_features, (len(place), _USER_FEATURES))
    columns = np.concatenate(chunks), targets.rows[:, layout.SUMMARY], ages, place, user_features
    return np.column_stack(columns).astype(np.float32)


def _from_kernels(
    weights: np.ndarray, rated: Points, summed: np.ndarray, targets: Points
) -> np.ndarray:
    """The prediction, each kernel's share of it, and weighted means of the nearby ratings."""
    sums = np.empty((gaussian_process.KERNELS, len(targets.times), summed.shape[1]), np.float32)
    for k, part in enumerate(gaussian_process.kernels(targets, rated)):
        sums[k] = part @ summed
    shares = weights[:-1, None] * sums[:, :, 0]
    support, totals = sums[gaussian_process.LOCAL, :, 1], sums[gaussian_process.LOCAL, :, 2:]
    means = (totals / (support[:, :, None] + 0.5)).mT.reshape(-1, len(targets.times))
    prediction = targets.rows[:, layout.BIAS] + shares.sum(axis=0)
    return np.vstack([prediction, shares, np.log1p(support), means]).T
