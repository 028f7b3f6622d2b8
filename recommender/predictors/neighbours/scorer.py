"""The neighbour methods, served from current ratings with no matrix of similarities.

Each is r̂ = c + s · Σ sim · d / Σ sim over the neighbours, where a neighbour's d = (r − c) / s:

    user-knn, item-knn, knn-basic    c = μ, s = 1: a plain weighted mean
    knn-means                        c is the mean of the user, or by item of the item
    knn-zscore                       that c, and s the standard deviation
    knn-baseline                     c = μ + b_u + b_i
    slope-one                        c = μ_u; d is the two items' mean difference, and sim = 1

With no neighbour the answer is c.
"""

from typing import NamedTuple

import numpy as np

from matinee.recommender.predictors import base
from matinee.recommender.predictors.base import LoadedArrays, RatingHistory, Ratings, Scorer
from matinee.recommender.predictors.baseline import BaselineSettings
from matinee.recommender.predictors.grouping import Groups, by_item, group
from matinee.recommender.predictors.neighbours import votes
from matinee.recommender.predictors.neighbours.votes import Neighbourhood, NeighbourRule

BIASES = BaselineSettings()


class Moments(NamedTuple):
    """Of each user's, or each item's, ratings."""

    mean: np.ndarray
    deviation: np.ndarray
    norm: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray, count: int, whole: Ratings) -> "Moments":
        """The overall mean replaces a missing mean, and the overall deviation replaces zero."""
        counts = np.bincount(keys, minlength=count)
        sizes = np.maximum(counts, 1)
        mean = np.where(counts, np.bincount(keys, values, count) / sizes, whole.mean)
        deviation = np.sqrt(np.bincount(keys, (values - mean[keys]) ** 2, count) / sizes)
        norm = np.sqrt(np.bincount(keys, values.astype(np.float64) ** 2, count))
        return cls(mean, np.where(deviation > 0, deviation, whole.spread), norm)


def _user_biases(users: np.ndarray, excess: np.ndarray, count: int) -> np.ndarray:
    counts = np.bincount(users, minlength=count)
    return np.bincount(users, excess, count) / (BIASES.user_regularisation + counts)


class NeighbourScorer(Scorer):
    reads_other_users = True

    def __init__(
        self, model: LoadedArrays, rule: NeighbourRule, by: str, centring: str = "none"
    ) -> None:
        super().__init__(model)
        self.profiles, self.rule, self.by, self.centring = model.profiles, rule, by, centring
        biased = "offsets" in model.arrays
        self.offsets = model.by_item("offsets", self.mean) if biased else np.array([self.mean])
        self._merges: int | None = None

    def _refresh(self) -> None:
        if self._merges == self.profiles.merges:
            return
        merges, (user, item, value, time) = self.profiles.merges, self.profiles.stars()
        # One item more than there are, which nobody rated, stands for all unknown ones.
        n_users, n_items = int(user.max(initial=0)) + 1, int(item.max(initial=0)) + 2
        self._all = ratings = Ratings(user, item, value, time, n_users, n_items, self.scale)
        self._users = Moments.of(user, value, n_users, ratings)
        self._items = Moments.of(item, value, n_items, ratings)
        raters = by_item(ratings)
        user, value = raters.others, raters.values
        item = np.repeat(np.arange(n_items), ratings.item_counts)
        offsets = base.rows_of(self.offsets, item)
        baselines = _user_biases(user, value - offsets, n_users)[user] + offsets
        centre, spread = self._centre(self._users, user, baselines)
        self._deviations = (value - centre) / spread
        self._raters = raters._replace(values=self._compared(value, baselines))
        self._merges = merges

    def _centre(
        self, moments: Moments, rows: np.ndarray, baselines: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        if self.centring == "none":
            return np.full(len(rows), self._all.mean), 1.0
        if self.centring == "baseline":
            return baselines, 1.0
        return moments.mean[rows], moments.deviation[rows] if self.centring == "zscore" else 1.0

    def _compared(self, values: np.ndarray, baselines: np.ndarray) -> np.ndarray:
        residual = self.rule.metric == votes.SHRUNK_COSINE
        return (values - baselines).astype(np.float32) if residual else values

    def _estimate(
        self, history: RatingHistory, items: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        self._refresh()
        unknown = self._all.n_items - 1
        own, targets = (
            np.where((numbers < 0) | (numbers > unknown), unknown, numbers)
            for numbers in (history.items, items)
        )
        first = np.zeros(len(own), np.int32)
        user = Moments.of(first, history.ratings, 1, self._all)
        offsets = base.rows_of(self.offsets, history.items)
        bias = _user_biases(first, history.ratings - offsets, 1)[0]
        baselines, expected = bias + offsets, bias + base.rows_of(self.offsets, items)

        if self.by == "item" and self.rule.metric != votes.SLOPE:
            centre, spread = self._centre(self._items, targets, expected)
        else:
            centre, spread = self._centre(user, np.zeros_like(targets), expected)
        if self.by == "user":
            compared = self._compared(history.ratings, baselines)
            one = Groups(np.array([0, len(own)]), own, compared, history.times)
            known = Neighbourhood(one, user.norm, self._raters, self._users.norm, self._deviations)
            vote = votes.by_users(self.rule, known, targets)
        else:
            own_centre, own_spread = self._centre(self._items, own, baselines)
            deviations, norms = (history.ratings - own_centre) / own_spread, self._items.norm
            known = Neighbourhood(self._shared(own), norms[own], self._raters, norms, deviations)
            vote = votes.by_items(self.rule, known, targets)
        return centre + spread * np.nan_to_num(vote), np.isnan(vote)

    def _shared(self, items: np.ndarray) -> Groups:
        """Everyone's ratings of these items, by user."""
        raters, counts = self._raters, self._all.item_counts[items]
        places = np.repeat(np.arange(len(items), dtype=np.int32), counts)
        rows = np.arange(len(places)) + (raters.starts[items + 1] - np.cumsum(counts))[places]
        starts, order = group(raters.others[rows], self._all.n_users)
        return Groups(starts, places[order], raters.values[rows[order]], raters.times[rows[order]])
