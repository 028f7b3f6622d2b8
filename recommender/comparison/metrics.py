"""How close predictions are to the test ratings."""

import numpy as np

from matinee.recommender.predictors.base import Ratings
from matinee.recommender.schema.events import Scale

TOP = 10
Metrics = dict[str, float]


def relevant_from(scale: Scale) -> float:
    """3.5 on a five-star scale: 70% of the top, and never in the scale's lower half."""
    return max(scale.high * 7 / 10, (scale.low + scale.high) / 2)


def errors(test: Ratings, predicted: np.ndarray) -> Metrics:
    residuals = predicted - test.value
    return {"rmse": float(np.sqrt(np.mean(residuals**2))), "mae": float(np.mean(np.abs(residuals)))}


def top_n_metrics(test: Ratings, predicted: np.ndarray) -> Metrics:
    """Precision and recall at 10, averaged over users. An empty ratio counts as 0.

    A user is recommended those of their 10 best-predicted test items that are predicted to be
    relevant.
    """
    order = np.lexsort((-predicted, test.user))
    _, first, user = np.unique(test.user[order], return_index=True, return_inverse=True)
    threshold = relevant_from(test.scale)
    relevant = test.value[order] >= np.float32(threshold)
    recommended = (np.arange(len(user)) - first[user] < TOP) & (predicted[order] >= threshold)
    counts = (np.bincount(user, flags) for flags in (relevant & recommended, recommended, relevant))
    return precision_and_recall(*counts)


def precision_and_recall(
    hits: np.ndarray, recommended: np.ndarray, relevant: np.ndarray
) -> Metrics:
    """From each user's counts. F1 is the harmonic mean of the two averages."""
    precision = float(np.mean(hits / np.maximum(recommended, 1)))
    recall = float(np.mean(hits / np.maximum(relevant, 1)))
    f1 = 2 * precision * recall / (precision + recall) if precision else 0.0
    return {"precision": precision, "recall": recall, "f1": f1}
