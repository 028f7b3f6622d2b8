"""Settings worth trying. They are always scored inside a trial's training rows."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from msgspec.structs import replace

from matinee.recommender.comparison.jobs import Job
from matinee.recommender.predictors import registry
from matinee.recommender.predictors import settings as kinds
from matinee.recommender.predictors.settings import PredictorSettings
from matinee.recommender.schema.config import ModelConfig

METRICS = ("cosine", "pearson", "euclidean", "city-block")
_GRIDS: dict[type, dict[str, tuple]] = {
    kinds.Svd: {"factors": (20, 100), "epochs": (20, 60), "regularisation": (0.02, 0.1, 0.2)},
    kinds.SvdPlusPlus: {"regularisation": (0.02, 0.1)},
    kinds.Nmf: {"factors": (15, 40), "regularisation": (0.06, 0.12, 0.2)},
    kinds.CoClustering: {"user_clusters": (1, 3, 6), "item_clusters": (1, 3, 6)},
    kinds.Baseline: {"user_regularisation": (2.0, 5.0, 15.0), "item_regularisation": (2.0, 10.0)},
    kinds.Rsvd: {
        "factors": (14, 30),
        "regularisation": (8.0, 14.0, 24.0),
        "bias_regularisation": (1.5, 3.0, 6.0),
    },
    kinds.TruncatedSvd: {"factors": (2, 5, 10, 20)},
    kinds.SurpriseKnn: {"metric": ("msd", "pearson"), "k": (10, 40, 100)},
    kinds.Knn: {"metric": METRICS, "k": (10, 40), "time_factor": (False, True)},
    kinds.Ensemble: {"factors": (14, 30)},
}
_CURVES: dict[str, tuple[tuple[str, ...], tuple]] = {
    "factors": (("svd", "rsvd", "truncated-svd"), (2, 5, 10, 20, 50, 100)),
    "k": (("user-knn", "item-knn", "knn-means", "knn-baseline"), (2, 5, 10, 20, 40, 80)),
}


def candidates(settings: PredictorSettings) -> list[PredictorSettings]:
    """These settings first, then their method's grid over them."""
    grid = _GRIDS.get(type(settings), {})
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
