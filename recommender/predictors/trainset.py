"""Ratings as a Surprise `Trainset`. Only fitting imports this module."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import surprise

from matinee.recommender.predictors.base import Estimate, Ratings
from matinee.recommender.predictors.grouping import group
from matinee.recommender.predictors.linear import OFFSET, new_table

Lists = dict[int, list[tuple[int, float]]]
# Surprise's lists take about 250 bytes a rating.
LISTED_RATINGS = 2_000_000


class Trainset(surprise.Trainset):
    """The trainset that Surprise would build from these rows, with its lists made on demand.

    Past `max_ratings` or `max_users` it holds a seeded sample of whole users. Surprise's step
    sizes and its rounding to integers assume about five or ten stars, so any other scale is
    mapped to 1–5: rating = shift + stretch × what Surprise sees.
    """

    def __init__(
        self, ratings: Ratings, max_ratings: int | None = None, max_users: int | None = None
    ) -> None:
        self.all_rows = ratings
        sample = _sample(ratings, max_ratings or len(ratings), max_users or ratings.n_users)
        self.sampled = len(sample) < len(ratings)
        low, high = ratings.scale.low, ratings.scale.high
        usual = low >= 0 and 3 <= high <= 10
        self.stretch = 1.0 if usual else (high - low) / 4
        self.shift = 0.0 if usual else low - self.stretch
        self.rating_scale = (low, high) if usual else (1, 5)

        self.users, self.inner_user = _by_first_appearance(sample.user, ratings.n_users)
        self.items, self.inner_item = _by_first_appearance(sample.item, ratings.n_items)
        self.n_users, self.n_items, self.n_ratings = len(self.users), len(self.items), len(sample)
        self._user, self._item = self.inner_user[sample.user], self.inner_item[sample.item]
        self._value = (sample.value.astype(np.float64) - self.shift) / self.stretch
        self._global_mean = (sample.mean - self.shift) / self.stretch

    @cached_property
    def ur(self) -> Lists:
        return _lists(self._user, self.n_users, self._item, self._value)

    @cached_property
    def ir(self) -> Lists:
        return _lists(self._item, self.n_items, self._user, self._value)

    @cached_property
    def _columns(self) -> list[memoryview]:
        _, order = group(self._user, self.n_users)
        return [column[order].data for column in (self._user, self._item, self._value)]

    def all_ratings(self) -> Iterator[tuple]:
        return zip(*self._columns, strict=True)

    def knows_user(self, user: int) -> bool:
        return user >= 0

    knows_item = knows_user

    def table(self, offsets: np.ndarray | float, factors: np.ndarray) -> np.ndarray:
        """Item rows from Surprise's. An item outside the sample gets its shrunk mean alone."""
        all_rows = self.all_rows
        table = new_table(all_rows.n_items, factors.shape[1], all_rows.mean)
        if self.sampled:
            excess = np.bincount(all_rows.item, all_rows.value - all_rows.mean, all_rows.n_items)
            table[:, OFFSET] += excess / (all_rows.item_counts + 10)
        table[self.items, OFFSET] = self.shift + self.stretch * offsets
        table[self.items, table.shape[1] - factors.shape[1] :] = factors
        return table

    def estimate(self, algorithm: Any) -> Estimate | None:
        """The fitted algorithm's own predictions, if it saw every user."""

        def one(user: int, item: int) -> float:
            try:
                answer = algorithm.estimate(user, item)
            except surprise.PredictionImpossible:
                return self.global_mean
            return answer[0] if isinstance(answer, tuple) else answer

        def many(user: int, items: np.ndarray, _: np.ndarray) -> np.ndarray:
            inner = int(self.inner_user[user])
            answers = [one(inner, item) for item in self.inner_item[items].tolist()]
            return self.shift + self.stretch * np.array(answers)

        return None if self.sampled else many


def _sample(ratings: Ratings, max_ratings: int, max_users: int) -> Ratings:
    users = np.flatnonzero(ratings.user_counts)
    if len(ratings) <= max_ratings and len(users) <= max_users:
        return ratings
    users = np.random.default_rng(0).permutation(users)[:max_users]
    counts = ratings.user_counts[users]
    chosen = np.zeros(ratings.n_users, bool)
    chosen[users[np.cumsum(counts) - counts < max_ratings]] = True
    return ratings.take(chosen[ratings.user])


def _by_first_appearance(numbers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct numbers in that order, and each number's place among them or -1."""
    first = np.full(count, len(numbers))
    np.minimum.at(first, numbers, np.arange(len(numbers)))
    distinct = numbers[np.sort(first[first < len(numbers)])]
    places = np.full(count, -1, np.int32)
    places[distinct] = np.arange(len(distinct))
    return distinct, places


def _lists(keys: np.ndarray, count: int, others: np.ndarray, values: np.ndarray) -> Lists:
    starts, order = group(keys, count)
    pairs = list(zip(others[order].tolist(), values[order].tolist(), strict=True))
    return {key: pairs[starts[key] : starts[key + 1]] for key in range(count)}
