"""The predictors by name. To add one, write a module with a `Method` and list it in `METHODS`.

Serving imports every such module, so they import Surprise and scipy inside their functions.
"""

import msgspec
import numpy as np

from matinee.recommender.predictors import base, baseline, coclustering, nmf, rsvd, svd, truncated
from matinee.recommender.predictors.base import Arrays, Fit, Method, Ratings, Scorer
from matinee.recommender.predictors.ensemble import model as ensemble
from matinee.recommender.predictors.neighbours import methods as neighbours
from matinee.recommender.predictors.settings import MethodSettings, read_settings
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput

# Their settings share the config's `method` table, and are checked where they are read.
_LIST_METHODS = {"attribute-knn"}
DEFAULTS = ("svd", "rsvd", "coclustering")

METHODS: dict[str, Method] = {
    "svd": svd.METHOD,
    "svdpp": svd.PLUS_PLUS,
    "coclustering": coclustering.METHOD,
    "nmf": nmf.METHOD,
    "slope-one": neighbours.SLOPE_ONE,
    "baseline": baseline.METHOD,
    "knn-basic": neighbours.surprise_knn("none"),
    "knn-basic-item": neighbours.surprise_knn("none", by="item"),
    "knn-means": neighbours.surprise_knn("mean"),
    "knn-means-item": neighbours.surprise_knn("mean", by="item"),
    "knn-zscore": neighbours.surprise_knn("zscore"),
    "knn-zscore-item": neighbours.surprise_knn("zscore", by="item"),
    "knn-baseline": neighbours.surprise_knn("baseline"),
    "knn-baseline-item": neighbours.surprise_knn("baseline", by="item"),
    "rsvd": rsvd.METHOD,
    "truncated-svd": truncated.METHOD,
    "user-knn": neighbours.knn("user"),
    "item-knn": neighbours.knn("item"),
    "ensemble": ensemble.METHOD,
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise BadInput(f"there is no predictor `{name[:60]}`; choose from {', '.join(METHODS)}")
    return METHODS[name]


def chosen(names: list[str]) -> list[str]:
    """With no names, every predictor once; with `all`, the KNNs' by-item forms too."""
    names = [name.strip() for name in names if name.strip()]
    for name in set(names) - {"all"}:
        method_named(name)
    if "all" in names:
        return list(METHODS)
    return names or [name for name, method in METHODS.items() if not method.presets]


def settings_of(name: str, model_config: ModelConfig) -> MethodSettings:
    method = method_named(name)
    return read_settings(name, method.settings, model_config, **method.presets)


def fitted_names(model_config: ModelConfig) -> list[str]:
    """The predictors that a service fits. Refuses an unknown name or a bad setting."""
    names = list(dict.fromkeys([*DEFAULTS, *model_config.methods]))
    for name in [*names, *(model_config.method.keys() - _LIST_METHODS)]:
        settings_of(name, model_config)
    return names


def fit(name: str, ratings: Ratings, settings: MethodSettings) -> Fit:
    fitted = method_named(name).fit(ratings, settings)
    if not all(np.isfinite(array).all() for array in fitted.arrays.values()):
        raise BadInput(f"{name} diverged; lower its learning_rate or raise its regularisation")
    fitted.arrays.update(
        settings=np.frombuffer(msgspec.json.encode(settings), np.uint8),
        scale=np.array([ratings.scale.low, ratings.scale.high], np.float64),
        mean=np.array([ratings.mean]),
        rated=ratings.item_counts > 0,
    )
    return fitted


def train(
    name: str, ratings: Ratings, model_config: ModelConfig, free_memory: int | None = None
) -> Arrays:
    """The arrays to publish. They carry their own settings and scale, and nothing per user."""
    settings = settings_of(name, model_config)
    if free_memory is not None:
        require_memory(name, METHODS[name].memory_needed(ratings, settings), free_memory)
    return fit(name, ratings, settings).arrays


def load(name: str, arrays: Arrays, numbers: np.ndarray, profiles: base.RatingSource) -> Scorer:
    """`numbers[i]` is this process's number for the model's item i, or -1 if it has none."""
    method = method_named(name)
    settings = msgspec.json.decode(arrays["settings"].tobytes(), type=method.settings)
    return method.scorer(base.LoadedArrays(arrays, settings, numbers, profiles))


def require_memory(name: str, needed: int, available: int) -> None:
    if needed > available:
        raise BadInput(
            f"{name} would need {_size(needed)} of memory and {_size(available)} is free; "
            "use fewer ratings or another method"
        )


def _size(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
