"""A file's events as ratings, and the ways to split them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from matinee.recommender.live.state import State
from matinee.recommender.predictors.base import Ratings
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.items import Item

Split = Literal["random", "k-fold", "time"]
FEWEST_RATINGS = 8


def standing_ratings(
    events: EventTable, items: Sequence[Item], model_config: ModelConfig
) -> Ratings:
    """The star ratings that a service would hold after these events, in the file's order.

    A rating that was changed or removed is left out, so none is both learnt and tested.
    """
    state = State(model_config, events.scale)
    users, records = state.records_of(events)
    order = np.argsort(users, kind="stable")
    state.merge(users[order], records[order])
    state.put_items(items)
    rows = np.sort(state.events()[1]["offset"])
    rows = rows[~np.isnan(records["rating"][rows])]
    item, value, time = (records[name][rows] for name in ("item", "rating", "time"))
    sizes = len(state.users), len(state.items)
    return Ratings(users[rows], item, value, time, *sizes, events.scale, state.catalogue)


@dataclass(frozen=True)
class Plan:
    """`trials` is also the number of folds. A split by time has one trial."""

    split: Split = "random"
    trials: int = 10
    genre_users: int = 20

    def check(self, ratings: Ratings) -> None:
        fewest = max(FEWEST_RATINGS, self.trials if self.split == "k-fold" else 0)
        if len(ratings) < fewest:
            raise BadInput(
                f"a comparison needs at least {fewest} star ratings and the file has "
                f"{len(ratings)}; `matinee evaluate` scores events without stars"
            )
        if self.split == "k-fold" and self.trials < 2:
            raise BadInput("--split k-fold needs --trials of at least 2, the number of folds")
        if self.split == "time" and not np.ptp(ratings.time):
            raise BadInput("--split time needs ratings with different timestamps")

    @property
    def count(self) -> int:
        return 1 if self.split == "time" else self.trials

    def train_and_test(self, ratings: Ratings, trial: int) -> tuple[Ratings, Ratings]:
        """The training rows and the test rows."""
        seed = trial if self.split == "random" else 0
        order = np.random.default_rng(seed).permutation(len(ratings))
        if self.split == "k-fold":
            folds = np.array_split(order, self.trials)
            test = folds.pop(trial)
            return ratings.take(np.concatenate(folds)), ratings.take(test)
        if self.split == "time":
            order = order[np.argsort(ratings.time[order], kind="stable")]
        return last_quarter(ratings.take(order))


def last_quarter(ratings: Ratings) -> tuple[Ratings, Ratings]:
    cut = len(ratings) * 3 // 4
    return ratings.take(slice(cut)), ratings.take(slice(cut, None))
