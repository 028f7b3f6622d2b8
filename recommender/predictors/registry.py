"""The predictors by name. A method's code is imported when it is first used."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from matinee.recommender.predictors import memory
from matinee.recommender.predictors import settings as kinds
from matinee.recommender.predictors.base import (
    Arrays,
    Estimate,
    Fit,
    LoadedArrays,
    Ratings,
    RatingSource,
    Scorer,
)
from matinee.recommender.predictors.settings import PredictorSettings
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput

# Their settings stand beside the predictors', and are checked where they are read.
_LIST_METHODS = {"attribute-knn"}
DEFAULTS = ("svd", "rsvd", "coclustering")


class Part:
    """A function of this package, as `module:name`, with the arguments that follow a call's."""

    def __init__(self, reference: str, *arguments: str) -> None:
        self.reference, self.arguments = reference, arguments

    def __call__(self, *given: Any) -> Any:
        return pkgutil.resolve_name(f"{__package__}.{self.reference}")(*given, *self.arguments)


@dataclass(frozen=True)
class Method:
    settings: type[PredictorSettings]
    fit: Callable[[Ratings, Any], Fit]
    scorer: Callable[[LoadedArrays], Scorer]
    # Surprise's own form of a method that is served without it.
    dense: Callable[[Ratings, Any], Estimate] | None = None
    presets: dict[str, Any] = field(default_factory=dict)


def _surprise_knns(name: str, algorithm: str, centring: str) -> dict[str, Method]:
    parts = (
        kinds.SurpriseKnn,
        Part("neighbours.scorers:fit_with_baseline"),
        Part("neighbours.scorers:surprise_knn", centring),
        Part("neighbours.dense:knn", algorithm),
    )
    return {name: Method(*parts), f"{name}-item": Method(*parts, presets={"by": "item"})}


_RIDGE, _NOTHING = Part("linear:RidgeScorer"), Part("neighbours.scorers:fit")
METHODS = {
    "svd": Method(kinds.Svd, Part("svd:fit"), _RIDGE),
    "svdpp": Method(kinds.SvdPlusPlus, Part("svd:fit_plus_plus"), Part("svd:ImplicitScorer")),
    "coclustering": Method(
        kinds.CoClustering, Part("coclustering:fit"), Part("coclustering:ClusterScorer")
    ),
    "nmf": Method(kinds.Nmf, Part("nmf:fit"), Part("nmf:NmfScorer")),
    "slope-one": Method(
        PredictorSettings,
        _NOTHING,
        Part("neighbours.scorers:slope_one"),
        Part("neighbours.dense:slope_one"),
    ),
    "baseline": Method(kinds.Baseline, Part("baseline:fit"), _RIDGE),
    **_surprise_knns("knn-basic", "KNNBasic", "none"),
    **_surprise_knns("knn-means", "KNNWithMeans", "mean"),
    **_surprise_knns("knn-zscore", "KNNWithZScore", "zscore"),
    **_surprise_knns("knn-baseline", "KNNBaseline", "baseline"),
    "rsvd": Method(kinds.Rsvd, Part("rsvd:fit"), _RIDGE),
    "truncated-svd": Method(
        kinds.TruncatedSvd, Part("truncated:fit"), Part("truncated:ProjectionScorer")
    ),
    "user-knn": Method(kinds.Knn, _NOTHING, Part("neighbours.scorers:knn", "user")),
    "item-knn": Method(kinds.Knn, _NOTHING, Part("neighbours.scorers:knn", "item")),
    "ensemble": Method(
        kinds.Ensemble, Part("ensemble.model:fit"), Part("ensemble.model:EnsembleScorer")
    ),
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


def settings_of(name: str, model_config: ModelConfig) -> PredictorSettings:
    method = method_named(name)
    try:
        return msgspec.convert(
            {**method.presets, **model_config.method.get(name, {})}, method.settings
        )
    except msgspec.ValidationError as error:
        allowed = ", ".join(method.settings.__struct_fields__) or "none"
        raise BadInput(f"[method.{name}]: {error}; its settings are: {allowed}") from None


def fitted_names(model_config: ModelConfig) -> list[str]:
    """The predictors that a service fits. Refuses an unknown name or a bad setting."""
    names = list(dict.fromkeys([*DEFAULTS, *model_config.methods]))
    for name in [*names, *(model_config.method.keys() - _LIST_METHODS)]:
        settings_of(name, model_config)
    return names


def fit(name: str, ratings: Ratings, settings: PredictorSettings) -> Fit:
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
        memory.require(name, memory.for_training(ratings, settings), free_memory)
    return fit(name, ratings, settings).arrays


def load(name: str, arrays: Arrays, numbers: np.ndarray, profiles: RatingSource) -> Scorer:
    """`numbers[i]` is this process's number for the model's item i, or -1 if it has none."""
    method = method_named(name)
    settings = msgspec.json.decode(arrays["settings"].tobytes(), type=method.settings)
    return method.scorer(LoadedArrays(arrays, settings, numbers, profiles))
