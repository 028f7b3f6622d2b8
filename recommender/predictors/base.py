"""The types that all predictors share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol

import numpy as np

from matinee.recommender.predictors.settings import S
from matinee.recommender.schema.events import Scale
from matinee.recommender.schema.items import Item

Arrays = dict[str, np.ndarray]
# A user who was in the training set, items and their times -> ratings, not yet clipped.
Estimate = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Ratings:
    """Star ratings, at most one for each user and item. There may be none at all."""

    user: np.ndarray  # int32, below n_users
    item: np.ndarray  # int32, below n_items
    value: np.ndarray  # float32
    time: np.ndarray  # int64 Unix milliseconds
    n_users: int
    n_items: int
    scale: Scale
    catalogue: Sequence[Item | None] | None = None  # by item number
    omitted: int = 0  # how many more the store has, if these are a sample

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: np.ndarray | slice) -> "Ratings":
        """Those rows, with the same numbering of users and items."""
        user, item, value, time = (c[rows] for c in (self.user, self.item, self.value, self.time))
        return replace(self, user=user, item=item, value=value, time=time)

    @cached_property
    def mean(self) -> float:
        if not len(self):
            return (self.scale.low + self.scale.high) / 2
        return float(self.value.mean(dtype=np.float64))

    @cached_property
    def spread(self) -> float:
        """The standard deviation, or 1 where there is none."""
        return (float(self.value.std(dtype=np.float64)) if len(self) else 0.0) or 1.0

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.item, minlength=self.n_items)

    @cached_property
    def user_counts(self) -> np.ndarray:
        return np.bincount(self.user, minlength=self.n_users)


class RatingHistory(NamedTuple):
    """One user's or visitor's star ratings, oldest first, by the serving process's numbers."""

    items: np.ndarray
    ratings: np.ndarray
    times: np.ndarray


class RatingSource(Protocol):
    """Everyone's current ratings, which the neighbour methods read."""

    @property
    def merges(self) -> int:
        """Changes whenever `stars` may have."""

    def stars(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The user, item, rating and time of every rating."""


class Fit(NamedTuple):
    """The arrays to publish, and the fit's own predictions for its users, for a comparison.

    Without an `estimate`, a comparison folds users in as serving does.
    """

    arrays: Arrays
    estimate: Estimate | None = None


@dataclass(frozen=True)
class LoadedArrays:
    """Published arrays as a serving process sees them."""

    arrays: Arrays
    settings: Any
    numbers: np.ndarray  # this process's number for each of the model's items, or -1
    profiles: RatingSource

    def by_item(self, name: str, unknown: Any) -> np.ndarray:
        """That array by this process's item numbers, and a last row for all numbers beyond."""
        published, present = self.arrays[name], self.numbers >= 0
        size = int(self.numbers.max(initial=-1)) + 2
        moved = np.empty((size, *published.shape[1:]), published.dtype)
        moved[:] = unknown
        moved[self.numbers[present]] = published[present]
        return moved


def rows_of(array: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The rows of a `LoadedArrays.by_item` array for any item numbers, from -1 up."""
    return array[np.minimum(items, len(array) - 1)]


class Scorer(ABC):
    """A loaded model. Predicting changes neither the model nor the profiles."""

    reads_other_users = False

    def __init__(self, model: LoadedArrays) -> None:
        self.mean, self.scale = (
            float(model.arrays["mean"][0]),
            Scale(*model.arrays["scale"].tolist()),
        )
        self.known = model.by_item("rated", False)

    def predict(
        self, history: RatingHistory, items: np.ndarray, time: int | np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Ratings within the scale, and for each whether it is a fallback.

        `items` may hold numbers that the model never saw, and -1. `time` is when they would be
        rated; by default, with the user's latest rating.
        """
        dtypes = (np.int32, np.float32, np.int64)
        history = RatingHistory(*map(np.ascontiguousarray, history, dtypes))
        items = np.ascontiguousarray(items, np.int32)
        times = np.full(len(items), history.times.max(initial=0) if time is None else time)
        ratings, fallback = self._estimate(history, items, times.astype(np.int64))
        return np.clip(ratings.astype(np.float64), self.scale.low, self.scale.high), fallback

    @abstractmethod
    def _estimate(
        self, history: RatingHistory, items: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def _is_cold_start(self, history: RatingHistory, items: np.ndarray) -> np.ndarray:
        """True where the model does not know the item, or the user has no ratings."""
        return ~rows_of(self.known, items) | (len(history.items) == 0)


@dataclass(frozen=True)
class Method(Generic[S]):
    """A predictor: its type of settings, how it is fitted, and how its arrays are loaded."""

    settings: type[S]
    fit: Callable[[Ratings, S], Fit]
    scorer: Callable[[LoadedArrays], Scorer]
    # Surprise's own form of a method that is served without it.
    dense: Callable[[Ratings, S], Estimate | None] | None = None
    presets: dict[str, Any] = field(default_factory=dict)
    # The values that `matinee compare --tune` tries for each setting.
    grid: dict[str, tuple] = field(default_factory=dict)
    # The bytes that a fit needs beyond the ratings and the factors.
    extra_memory: Callable[[Ratings], int] = lambda _: 0

    def memory_needed(self, ratings: Ratings, settings: S) -> int:
        """Surprise sees a sample of very many users, so the users' factors count at 4 bytes."""
        width = getattr(settings, "factors", 0) + 2
        factors = width * (16 * ratings.n_items + 4 * ratings.n_users)
        return 80 * len(ratings) + factors + self.extra_memory(ratings)
