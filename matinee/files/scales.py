"""The scale that a column of ratings is on, and how its values lie on a scale."""

import math
from typing import NamedTuple

import numpy as np

from matinee.recommender.schema.events import DEFAULT_SCALE, DISLIKE_SHARE, Scale

MOST_STARS = 10
WIDEST_SCALE = Scale(-1e6, 1e6)
_USUAL_SCALES = [(0.5, 5), (0, 1), (0, 5), (1, 10), (0, 10), (-1, 1), (-10, 10), (0, 100)]


class StoreScale(NamedTuple):
    """The scale of the store that a file is for, and whether a rating has fixed it."""

    scale: Scale
    fixed: bool


def infer_scale(ratings: np.ndarray) -> Scale:
    """The first usual scale that holds every rating, or else their own range."""
    if not len(ratings):
        return DEFAULT_SCALE
    low, high = ratings.min(), ratings.max()
    whole = [(1, 5)] if are_whole(ratings) else []
    for start, end in whole + _USUAL_SCALES:
        if start <= low and high <= end:
            return Scale(float(start), float(end))
    if low == high:
        low, high = min(low, 0), max(high, 0)
    return Scale(float(math.floor(low)), float(math.ceil(high)))


def are_whole(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all())


def outside(ratings: np.ndarray, scale: Scale) -> np.ndarray:
    """False for NaN."""
    # Ratings are kept as float32, and so must be compared as such with an end like 0.1.
    with np.errstate(over="ignore"):
        kept = ratings.astype(np.float32)
    return (kept < np.float32(scale.low)) | (kept > np.float32(scale.high))


def disliked_share(ratings: np.ndarray, scale: Scale) -> float:
    return float(np.mean(ratings < scale.low + DISLIKE_SHARE * (scale.high - scale.low)))


def has_heavy_tail(values: np.ndarray) -> bool:
    """Whether the top 1% is beyond any scale of stars, and five times the median."""
    positive = values[values > 0]
    if not len(positive) or values.min() < 0:
        return False
    tail = np.quantile(positive, 0.99, method="higher")
    return bool(tail > MOST_STARS and tail >= 5 * np.median(positive))


def are_counts(values: np.ndarray) -> bool:
    """Stars with a code such as 99 among them have a heavy tail too, but of one or two values."""
    large = np.unique(values[values > MOST_STARS])
    return len(large) >= 3 and are_whole(values) and has_heavy_tail(values)
