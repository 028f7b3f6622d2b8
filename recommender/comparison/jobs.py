"""One method, with one set of settings, on one split."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matinee.recommender.comparison import metrics
from matinee.recommender.comparison.data import Plan, last_quarter
from matinee.recommender.comparison.metrics import Metrics
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Estimate, Ratings, Scorer
from matinee.recommender.predictors.grouping import group, timelines
from matinee.recommender.predictors.neighbours.methods import dense_memory
from matinee.recommender.predictors.settings import MethodSettings

Clock = Callable[[], float]


class Job(NamedTuple):
    """A `validating` job splits the trial's training rows again and never sees its test rows."""

    method: str
    settings: MethodSettings
    trial: int
    validating: bool = False

    @property
    def dense(self) -> Callable[[Ratings, MethodSettings], Estimate | None] | None:
        """Surprise's own form, if that is what runs. Validation takes the quicker served one."""
        return None if self.validating else registry.METHODS[self.method].dense

    def memory_needed(self, train: Ratings) -> int:
        estimate = dense_memory if self.dense else registry.METHODS[self.method].memory_needed
        return estimate(train, self.settings)


@dataclass(frozen=True)
class FixedRatings:
    """A `RatingSource` that never changes."""

    ratings: Ratings
    merges: int = 0

    def stars(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.ratings.user, self.ratings.item, self.ratings.value, self.ratings.time


def run(job: Job, ratings: Ratings, plan: Plan, clock: Clock) -> Metrics:
    train, test = plan.train_and_test(ratings, job.trial)
    if job.validating:
        train, test = last_quarter(train)
    started = clock()
    arrays, estimate = registry.fit(job.method, train, job.settings)
    if job.dense:
        started = clock()
        estimate = job.dense(train, job.settings)
    fitted = clock()
    scorer = registry.load(job.method, arrays, np.arange(train.n_items), FixedRatings(train))
    predicted = predictions(estimate or folded_in(scorer, train), test)
    seconds = {"fit_seconds": fitted - started, "predict_seconds": clock() - fitted}
    values = metrics.errors(test, predicted)
    if not job.validating:
        values |= metrics.top_n_metrics(test, predicted)
        values |= metrics.genre_metrics(scorer, train, plan.genre_users, job.trial)
    return values | seconds


def folded_in(scorer: Scorer, train: Ratings) -> Estimate:
    histories = timelines(train)
    return lambda user, items, times: scorer.predict(histories.history(user), items, times)[0]


def predictions(estimate: Estimate, test: Ratings) -> np.ndarray:
    """For each test row, from its user, item and time alone."""
    starts, order = group(test.user, test.n_users)
    predicted = np.empty(len(test))
    for user in np.flatnonzero(test.user_counts).tolist():
        rows = order[starts[user] : starts[user + 1]]
        predicted[rows] = estimate(user, test.item[rows], test.time[rows])
    return np.clip(predicted, test.scale.low, test.scale.high)
