"""Ratings gathered by user or by item."""

from typing import NamedTuple

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.predictors.base import RatingHistory, Ratings


class Groups(NamedTuple):
    """Group g is starts[g]:starts[g + 1]. `others` are its items if it is a user, or its users."""

    starts: np.ndarray  # int64
    others: np.ndarray  # int32
    values: np.ndarray  # float32
    times: np.ndarray  # int64

    def history(self, group: int) -> RatingHistory:
        span = slice(self.starts[group], self.starts[group + 1])
        return RatingHistory(self.others[span], self.values[span], self.times[span])


def by_user(ratings: Ratings) -> Groups:
    starts, order = group(ratings.user, ratings.n_users)
    return Groups(starts, ratings.item[order], ratings.value[order], ratings.time[order])


def by_item(ratings: Ratings) -> Groups:
    starts, order = group(ratings.item, ratings.n_items)
    return Groups(starts, ratings.user[order], ratings.value[order], ratings.time[order])


def timelines(ratings: Ratings) -> Groups:
    """By user, each oldest first."""
    return by_user(ratings.take(np.argsort(ratings.time, kind="stable")))


def group(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each key's rows start, and the rows in order of key: a stable counting sort."""
    starts = np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(keys, minlength=count), out=starts[1:])
    order = np.empty(len(keys), np.int64)
    _place(np.ascontiguousarray(keys, np.int32), starts.copy(), order)
    return starts, order


@kernel(_nrt=False)
def _place(keys: np.ndarray, free: np.ndarray, order: np.ndarray) -> None:
    for row in range(len(keys)):
        order[free[keys[row]]] = row
        free[keys[row]] += 1
