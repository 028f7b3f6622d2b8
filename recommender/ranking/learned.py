"""What a training gives the ranking stages, other than the ranking models' own weights."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.numeric.top_k import top
from matinee.recommender.predictors.base import Arrays, Scorer

# The columns of `priors`: the item's percentage of new users' first picks, and the share of its
# users who came back to it.
FIRST_PICKS, REPEATED = 0, 1
_TOP_FIRST_PICKS = 100


class ItemWeights(NamedTuple):
    """A regression of each common item on the others that its users have (EASE)."""

    items: np.ndarray  # int32 [place]; -1 for one that this process has not met
    places: np.ndarray  # int32 [item]; -1 for an uncommon one. The last is for all later items
    neighbours: np.ndarray  # uint16 [place, entry]: places
    weights: np.ndarray  # float32 [place, entry]: what having the row's item says of that one


def _no_weights() -> ItemWeights:
    rows = np.zeros((0, 0), np.uint16), np.zeros((0, 0), np.float32)
    return ItemWeights(np.zeros(0, np.int32), np.full(1, -1, np.int32), *rows)


@dataclass(frozen=True)
class LearnedSignals:
    """By this process's numbers for items and for event types."""

    # For each type, what its weight is multiplied by in a seed.
    worth: np.ndarray = field(default_factory=lambda: np.ones(256, np.float32))
    predictors: dict[str, Scorer] = field(default_factory=dict)
    item_weights: ItemWeights = field(default_factory=_no_weights)
    # float32 [item, FIRST_PICKS and REPEATED], and a last row for all later items.
    priors: np.ndarray = field(default_factory=lambda: np.zeros((1, 2), np.float32))
    top_first_picks: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    # The logit of a low rating: a weight for each predicted rating, and a bias. Empty if unknown.
    low_rating: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))


def load(
    arrays: Arrays,
    worth: dict[str, float],
    predictors: dict[str, Scorer],
    numbers: np.ndarray,
    types: EventTypes,
) -> LearnedSignals:
    """`numbers` has this process's number for each of the model's items, or -1."""
    factors = np.array([worth.get(name, 1) for name in types.names], np.float32)
    if not arrays:
        return LearnedSignals(factors, predictors)
    items, size = numbers[arrays["items"]].astype(np.int32), int(numbers.max(initial=-1)) + 2
    neighbours, weights = arrays["neighbours"].astype(np.uint16), arrays["weights"].astype("f4")
    low_rating = arrays["low_rating"].astype(np.float32)
    # Kernels do not check bounds.
    shape = len(items), weights.shape[1]
    if {neighbours.shape, weights.shape} != {shape} or (neighbours >= len(items)).any():
        raise ValueError("the items' weights have the wrong shape")
    if low_rating.shape not in ((0,), (4,)):
        raise ValueError("the model of low ratings has the wrong shape")
    places, priors = np.full(size, -1, np.int32), np.zeros((size, 2), np.float32)
    places[items], priors[numbers[: len(arrays["priors"])]] = range(len(items)), arrays["priors"]
    places[-1], priors[-1] = -1, 0
    picked = np.where(priors[:, FIRST_PICKS] > 0, priors[:, FIRST_PICKS], -np.inf).astype(float)
    # In the model's order, so that ties fall alike in every process.
    first = numbers[top(picked[numbers], _TOP_FIRST_PICKS)].astype(np.int32)
    item_weights = ItemWeights(items, places, neighbours, weights)
    return LearnedSignals(factors, predictors, item_weights, priors, first, low_rating)
