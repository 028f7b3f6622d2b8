"""Grid search over settings, which are always scored inside a trial's training rows."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from msgspec.structs import replace

from matinee.recommender.comparison.jobs import Job
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.neighbours.knn import METRICS
from matinee.recommender.predictors.settings import PredictorSettings
from matinee.recommender.schema.config import ModelConfig

_CURVES: dict[str, tuple[tuple[str, ...], tuple]] = {
    "factors": (("svd", "rsvd", "truncated-svd"), (2, 5, 10, 20, 50, 100)),
    "k": (("user-knn", "item-knn", "knn-means", "knn-baseline"), (2, 5, 10, 20, 40, 80)),
}


def candidates(method: str, settings: PredictorSettings) -> list[PredictorSettings]:
    """These settings first, then their method's grid over them."""
    grid = registry.METHODS[method].grid
    points = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return list(dict.fromkeys([settings, *(replace(settings, **point) for point in points)]))


def curves(model_config: ModelConfig) -> Iterator[tuple[str, str, str, Job]]:
    """The points of the report's charts: which chart, series and position each job fills."""

    def job(method: str, **changes: Any) -> Job:
        settings = replace(registry.settings_of(method, model_config), **changes)
        return Job(method, settings, trial=0, validating=True)

    for setting, (methods, values) in _CURVES.items():
        for method, value in product(methods, values):
            yield setting, method, str(value), job(method, **{setting: value})
    for method, metric, on in product(("user-knn", "item-knn"), METRICS, (False, True)):
        varied = job(method, metric=metric, time_factor=on)
        yield "time_factor", "on" if on else "off", f"{method}, {metric}", varied
