"""Seeded ratings, and short ways to fit and ask a predictor."""

from functools import cache

import numpy as np

from matinee.recommender.comparison import jobs
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Ratings
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DAY_MS, Scale
from matinee.recommender.schema.items import Item

GENRES = ("Comedy", "Drama")


@cache
def planted(users=120, items=50, share=0.5, seed=0):
    """Items differ in quality and users in generosity, and each user prefers one of two genres."""
    random = np.random.default_rng(seed)
    user, item = random.permutation(np.argwhere(random.random((users, items)) < share)).T
    taste = np.where(user % 2 == item % 2, 0.7, -0.7)
    biases = random.normal(0, 0.3, users)[user] + random.normal(0, 0.6, items)[item]
    value = np.clip(np.round(3 + taste + biases + random.normal(0, 0.3, len(user))), 1, 5)
    time = 15_000 * DAY_MS + random.integers(0, 30 * DAY_MS, len(user))
    catalogue = [Item(str(n), attributes={"genres": [GENRES[n % 2]]}) for n in range(items)]
    columns = user.astype(np.int32), item.astype(np.int32), value.astype(np.float32), time
    return Ratings(*columns, users, items, Scale(1, 5), catalogue)


def settings(name, **changes):
    return registry.settings_of(name, ModelConfig(method={name: changes}))


def loaded(name, arrays, ratings):
    numbers = np.arange(ratings.n_items, dtype=np.int32)
    return registry.load(name, arrays, numbers, jobs.FixedRatings(ratings))


def scorer_of(name, ratings, **changes):
    return loaded(name, registry.fit(name, ratings, settings(name, **changes)).arrays, ratings)


def served(scorer, train, test):
    return jobs.predictions(jobs.folded_in(scorer, train), test)


def rmse(predicted, test):
    return np.sqrt(np.mean((predicted - test.value) ** 2))


def matrices(ratings):
    """Values and times as [user, item], with NaN in the gaps."""
    values, times = np.full((2, ratings.n_users, ratings.n_items), np.nan)
    values[ratings.user, ratings.item] = ratings.value
    times[ratings.user, ratings.item] = ratings.time
    return values, times
