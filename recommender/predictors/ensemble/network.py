"""A few small networks, averaged, that correct the first column of the features."""

import numpy as np

from matinee.recommender.numeric import mlp
from matinee.recommender.predictors.base import Arrays

MEMBERS, HIDDEN, BATCH, EPOCHS = 4, 48, 256, 12
RATE, DECAY, WARMUP = 0.004, 0.3, 50
LAYERS = ("first", "first_bias", "second", "second_bias", "last")


def predict(network: Arrays, features: np.ndarray) -> np.ndarray:
    """With no ratings to learn from there is no network, and no correction."""
    if "last" not in network:
        return features[:, 0]
    values = mlp.forward([network[name] for name in LAYERS], _scaled(network, features))
    return features[:, 0] + values[-1].mean(axis=0)[:, 0]


def _scaled(network: Arrays, features: np.ndarray) -> np.ndarray:
    return np.clip((features - network["centre"]) / network["spread"], -5, 5)


def train(features: np.ndarray, z: np.ndarray, random: np.random.Generator) -> Arrays:
    """Each member minimises squared error on its own batches, from no correction at all."""
    width = features.shape[1]
    network = {
        "centre": features.mean(axis=0),
        "spread": features.std(axis=0) + 0.02,
        "first": random.normal(0, width**-0.5, (MEMBERS, width, HIDDEN)),
        "first_bias": np.zeros((MEMBERS, 1, HIDDEN)),
        "second": random.normal(0, HIDDEN**-0.5, (MEMBERS, HIDDEN, HIDDEN)),
        "second_bias": np.zeros((MEMBERS, 1, HIDDEN)),
        "last": np.zeros((MEMBERS, HIDDEN, 1)),
    }
    network = {name: array.astype(np.float32) for name, array in network.items()}
    x, y = _scaled(network, features), (z - features[:, 0])[:, None]
    layers, steps = [network[name] for name in LAYERS], EPOCHS * (len(x) // BATCH)
    optimiser = mlp.AdamW(layers, RATE, DECAY, WARMUP, steps)
    for _ in range(steps):
        batch = random.integers(len(x), size=(MEMBERS, BATCH))
        values = mlp.forward(layers, x[batch])
        optimiser.step(mlp.backward(layers, values, (values[-1] - y[batch]) / BATCH))
    return network
