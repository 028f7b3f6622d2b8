"""A logistic regression of whether a rating is low on the three predicted ratings."""

import numpy as np

from matinee.recommender.ranking.features import predicted_ratings
from matinee.recommender.ranking.ranker import Ranker

_FEWEST, _STEPS = 15, 12


class LowRatings:
    def __init__(self) -> None:
        self._predicted: list[np.ndarray] = []
        self._is_low: list[bool] = []

    def add(self, ranker: Ranker, line: np.ndarray, event: np.ndarray) -> None:
        """`line` is the user's timeline before the event, which is an array of one RECORD."""
        rows = np.zeros((len(predicted_ratings.FEATURES), 1), np.float32)
        predicted_ratings.predict(rows, ranker, line, event["item"].copy())
        self._predicted.append(np.append(rows, 1))
        self._is_low.append(
            event["weight"][0] < ranker.state.event_types.dislike_below[event["type"][0]]
        )

    def fit(self) -> np.ndarray:
        """`LearnedSignals.low_rating`, by Newton's method with a penalty of 1."""
        x, is_low = np.array(self._predicted), np.array(self._is_low, float)
        if min(is_low.sum(), (1 - is_low).sum()) < _FEWEST:
            return np.zeros(0, np.float32)
        weights = np.zeros(x.shape[1])
        for _ in range(_STEPS):
            chances = (1 + np.tanh(x @ weights / 2)) / 2
            curvature = (x.T * (chances * (1 - chances))) @ x + np.eye(len(weights))
            weights += np.linalg.solve(curvature, x.T @ (is_low - chances) - weights)
        return weights.astype(np.float32)
