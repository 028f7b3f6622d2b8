"""Fitting the rating predictors, on all the ratings at once or on a stream of them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from matinee.recommender.live.state import State
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Arrays, Ratings
from matinee.recommender.predictors.grouping import by_user
from matinee.recommender.predictors.item_updates import UPDATES, ItemUpdate
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput

# A user takes as much memory as this many events.
USER_SIZE = 2
# Each predictor's arrays, and why each of the others could not be fitted.
FittedPredictors = tuple[dict[str, Arrays], list[str]]


def ratings_of(state: State) -> Ratings:
    sizes = len(state.users), len(state.items)
    return Ratings(*state.stars(), *sizes, state.scale, state.catalogue)


def fit_predictors(
    ratings: Ratings, names: Iterable[str], model_config: ModelConfig, memory: int | None = None
) -> FittedPredictors:
    """Ranking needs the defaults, so a failure of one of those is raised."""
    fitted, left_out = {}, []
    for name in names:
        try:
            fitted[name] = registry.train(name, ratings, model_config, memory)
        except BadInput as error:
            if name in registry.DEFAULTS:
                raise
            left_out.append(f"`{name}` was left out: {error}")
    return fitted, left_out


class StreamedPredictors:
    """Fits on the ratings that `train_events` has room for. The rest update the defaults' items."""

    def __init__(self, state: State, free_memory: int | None) -> None:
        self._state, self._free_memory = state, free_memory
        self._gathered: list[tuple[np.ndarray, ...]] = []
        self._users = self._count = 0
        self._sample: Ratings | None = None
        self._fitted: dict[str, Arrays] = {}
        self._updates: dict[str, ItemUpdate] = {}
        self._rated = np.zeros(0, bool)

    def add(self, users: np.ndarray, events: np.ndarray) -> None:
        """The standing events of some more users, in order of their numbers in this page."""
        starred = ~np.isnan(events["rating"])
        users = np.unique(users[starred], return_inverse=True)[1].astype(np.int32)
        columns = [events[name][starred] for name in ("item", "rating", "time")]
        self._rated = with_room(self._rated, len(self._state.items))
        self._rated[columns[0]] = True
        taken = self._gather(users, columns) if self._sample is None else 0
        self._count += len(users)
        if taken < len(users):
            if self._sample is None:
                sample = self._fit_defaults()
                self._updates = {n: UPDATES[n](own, sample) for n, own in self._fitted.items()}
            rest = tuple(column[taken:] for column in (users, *columns))
            groups = by_user(self._ratings([rest], int(users[-1]) + 1))
            for update in self._updates.values():
                update.add(groups, len(self._state.items))

    def _gather(self, users: np.ndarray, columns: list[np.ndarray]) -> int:
        """Keep as many of these ratings as there is room for, and return their number."""
        room = self._state.model_config.train_events - self._count - USER_SIZE * self._users
        sizes = np.arange(1, len(users) + 1) + USER_SIZE * (users + 1)
        if taken := int(sizes.searchsorted(room, "right")):
            self._gathered.append(tuple(c[:taken] for c in (users + self._users, *columns)))
            self._users += int(users[taken - 1]) + 1
        return taken

    def finish(self, share_read: float) -> FittedPredictors:
        """`share_read` is the share of the store's users that were added."""
        config, n_items = self._state.model_config, len(self._state.items)
        sample = self._fit_defaults() if self._sample is None else self._sample
        for name, update in self._updates.items():
            rated = with_room(self._rated, n_items)[:n_items]
            self._fitted[name] |= {"table": update.table(n_items), "rated": rated}
        omitted = round(self._count / share_read) - len(sample)
        sample = replace(sample, n_items=n_items, omitted=omitted)
        names = [name for name in registry.fitted_names(config) if name not in self._fitted]
        fitted, left_out = fit_predictors(sample, names, config, self._free_memory)
        return self._fitted | fitted, left_out

    def _fit_defaults(self) -> Ratings:
        self._sample, self._gathered = self._ratings(self._gathered, self._users), []
        config, memory = self._state.model_config, self._free_memory
        self._fitted = fit_predictors(self._sample, registry.DEFAULTS, config, memory)[0]
        return self._sample

    def _ratings(self, parts: list[tuple[np.ndarray, ...]], n_users: int) -> Ratings:
        none = tuple(np.zeros(0, kind) for kind in ("i4", "i4", "f4", "i8"))
        user, item, value, time = map(np.concatenate, zip(none, *parts, strict=True))
        state = self._state
        sizes = n_users, len(state.items)
        return Ratings(user, item, value, time, *sizes, state.scale, state.catalogue)
