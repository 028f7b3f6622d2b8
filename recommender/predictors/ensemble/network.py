"""A few small networks, averaged, that correct the first column of the evidence."""

import numpy as np

from matinee.recommender.predictors.base import Arrays

MEMBERS, HIDDEN, BATCH, EPOCHS = 4, 48, 256, 12
RATE, DECAY = 0.004, 0.3
LAYERS = ("first", "first_bias", "second", "second_bias", "last")


def predict(network: Arrays, evidence: np.ndarray) -> np.ndarray:
    """With no ratings to learn from there is no network, and no correction."""
    if "last" not in network:
        return evidence[:, 0]
    return evidence[:, 0] + _forward(network, _scaled(network, evidence))[-1].mean(axis=0)[:, 0]


def _scaled(network: Arrays, evidence: np.ndarray) -> np.ndarray:
    return np.clip((evidence - network["centre"]) / network["spread"], -5, 5)


def _forward(network: Arrays, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first = np.maximum(x @ network["first"] + network["first_bias"], 0)
    second = np.maximum(first @ network["second"] + network["second_bias"], 0)
    return first, second, second @ network["last"]


def gradients(network: Arrays, x: np.ndarray, y: np.ndarray) -> Arrays:
    """Of half the mean squared error, for each member on its own batch."""
    first, second, out = _forward(network, x)
    miss = (out - y) / x.shape[1]
    at_second = miss * network["last"].mT * (second > 0)
    at_first = at_second @ network["second"].mT * (first > 0)
    return {
        "first": x.mT @ at_first,
        "first_bias": at_first.sum(axis=1, keepdims=True),
        "second": first.mT @ at_second,
        "second_bias": at_second.sum(axis=1, keepdims=True),
        "last": second.mT @ miss,
    }


def train(evidence: np.ndarray, z: np.ndarray, random: np.random.Generator) -> Arrays:
    """By Adam with weight decay (Loshchilov and Hutter, 2019), from no correction at all."""
    width = evidence.shape[1]
    network = {
        "centre": evidence.mean(axis=0),
        "spread": evidence.std(axis=0) + 0.02,
        "first": random.normal(0, width**-0.5, (MEMBERS, width, HIDDEN)),
        "first_bias": np.zeros((MEMBERS, 1, HIDDEN)),
        "second": random.normal(0, HIDDEN**-0.5, (MEMBERS, HIDDEN, HIDDEN)),
        "second_bias": np.zeros((MEMBERS, 1, HIDDEN)),
        "last": np.zeros((MEMBERS, HIDDEN, 1)),
    }
    network = {name: array.astype(np.float32) for name, array in network.items()}
    x, y = _scaled(network, evidence), (z - evidence[:, 0])[:, None]
    moments = {name: np.zeros((2, *network[name].shape), np.float32) for name in LAYERS}
    steps = EPOCHS * (len(x) // BATCH)
    for step in range(1, steps + 1):
        batch = random.integers(len(x), size=(MEMBERS, BATCH))
        rate = RATE * (1 - step / steps) * min(1, step / 50)
        for name, gradient in gradients(network, x[batch], y[batch]).items():
            mean, square = moments[name]
            mean += 0.1 * (gradient - mean) + 1e-20
            square += 0.01 * (gradient**2 - square) + 1e-20
            network[name] -= rate * (mean / (np.sqrt(square) + 1e-8) + DECAY * network[name])
    return network
