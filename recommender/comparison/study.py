"""A whole comparison: tune if asked, score every method on every trial, and sum up."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from statistics import fmean, stdev
from typing import Any

import numpy as np
from msgspec.structs import replace

from matinee.recommender.comparison.data import Plan
from matinee.recommender.comparison.jobs import Job
from matinee.recommender.comparison.metrics import Metrics
from matinee.recommender.comparison.runner import Machine, Outcome, Runner
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Ratings
from matinee.recommender.predictors.neighbours.methods import METRICS as KNN_METRICS
from matinee.recommender.predictors.settings import MethodSettings
from matinee.recommender.schema.config import ModelConfig

METRICS = (
    *("rmse", "mae", "precision", "recall", "f1"),
    *("genre_precision", "genre_recall", "genre_f1", "fit_seconds", "predict_seconds"),
)
# What has just ended, how many jobs are done, and how many there are.
Progress = Callable[[str, int, int], None]
_CURVES: dict[str, tuple[tuple[str, ...], tuple]] = {
    "factors": (("svd", "rsvd", "truncated-svd"), (2, 5, 10, 20, 50, 100)),
    "k": (("user-knn", "item-knn", "knn-means", "knn-baseline"), (2, 5, 10, 20, 40, 80)),
}


@dataclass
class Comparison:
    plan: Plan
    ratings: int
    users: int
    items: int
    # How many ratings there are of each value, or in each of 20 bands.
    distribution: dict[str, int]
    # Each metric's mean over the trials and, under NAME_std, its standard deviation.
    methods: dict[str, dict[str, float | None]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    tuned: dict[str, MethodSettings] = field(default_factory=dict)
    # Validation RMSE by chart, series and position.
    curves: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)


def compare(
    ratings: Ratings,
    methods: Sequence[str],
    model_config: ModelConfig,
    plan: Plan,
    machine: Machine,
    progress: Progress,
    tune: bool = False,
    curves: bool = False,
) -> Comparison:
    """With `tune`, each trial picks its own settings, since its test rows train other trials."""
    plan.check(ratings)
    sizes = (int(np.count_nonzero(n)) for n in (ratings.user_counts, ratings.item_counts))
    result = Comparison(plan, len(ratings), next(sizes), next(sizes), _distribution(ratings))
    trials = range(plan.count)
    given = {name: registry.settings_of(name, model_config) for name in methods}
    grids = {name: _grid(name, given[name]) for name in given if tune}
    searched = {name: grid for name, grid in grids.items() if len(grid) > 1}
    points = list(_curve_points(model_config)) if curves else []
    validations = [Job(name, s, t, True) for name in searched for s in grids[name] for t in trials]
    validations += [job for *_, job in points]
    total = len(set(validations)) + len(given) * len(trials)
    runner = Runner(ratings, plan, machine, lambda method, done: progress(method, done, total))
    with runner.pool:
        validated = runner.run(validations)

        def best(name: str, over: Sequence[int]) -> MethodSettings:
            def error(settings: MethodSettings) -> float:
                return fmean(_rmse(validated[Job(name, settings, t, True)]) for t in over)

            return min(searched[name], key=error) if name in searched else given[name]

        finals = {name: [Job(name, best(name, [t]), t) for t in trials] for name in given}
        scored = runner.run([job for jobs in finals.values() for job in jobs])

    for name, jobs in finals.items():
        outcomes = [scored[job] for job in jobs]
        if reasons := [outcome for outcome in outcomes if isinstance(outcome, str)]:
            result.refused[name] = reasons[0]
        else:
            result.methods[name] = _summary([o for o in outcomes if not isinstance(o, str)])
    result.tuned = {name: best(name, trials) for name in searched}
    for chart, series, position, job in points:
        if np.isfinite(error := _rmse(validated[job])):
            result.curves.setdefault(chart, {}).setdefault(series, {})[position] = error
    return result


def _rmse(outcome: Outcome) -> float:
    return np.inf if isinstance(outcome, str) else outcome["rmse"]


def _summary(trials: list[Metrics]) -> dict[str, float | None]:
    summary: dict[str, float | None] = {}
    for name in METRICS:
        values = [trial[name] for trial in trials if name in trial]
        summary[name] = fmean(values) if values else None
        summary[f"{name}_std"] = stdev(values) if len(values) > 1 else 0.0 if values else None
    return summary


def _distribution(ratings: Ratings) -> dict[str, int]:
    values, counts = np.unique(ratings.value, return_counts=True)
    if len(values) > 21:
        counts, values = np.histogram(ratings.value, 20, (ratings.scale.low, ratings.scale.high))
    return {f"{value:g}": int(count) for value, count in zip(values, counts, strict=False)}


def _grid(method: str, settings: MethodSettings) -> list[MethodSettings]:
    """These settings first, then their method's grid. All are scored inside the training rows."""
    grid = registry.METHODS[method].grid
    points = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return list(dict.fromkeys([settings, *(replace(settings, **point) for point in points)]))


def _curve_points(model_config: ModelConfig) -> Iterator[tuple[str, str, str, Job]]:
    """The points of the report's charts: which chart, series and position each job fills."""

    def job(method: str, **changes: Any) -> Job:
        settings = replace(registry.settings_of(method, model_config), **changes)
        return Job(method, settings, trial=0, validating=True)

    for setting, (methods, values) in _CURVES.items():
        for method, value in product(methods, values):
            yield setting, method, str(value), job(method, **{setting: value})
    for method, metric, on in product(("user-knn", "item-knn"), KNN_METRICS, (False, True)):
        varied = job(method, metric=metric, time_factor=on)
        yield "time_factor", "on" if on else "off", f"{method}, {metric}", varied
