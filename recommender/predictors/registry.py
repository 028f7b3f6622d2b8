"""The predictors by name. A method's code is imported when it is first used."""

import pkgutil
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from recommender.errors import BadInput
from recommender.predictors import settings as kinds
from recommender.predictors.base import Arrays, Fit, Model, Profiles, Ratings, Scorer
from recommender.predictors.settings import Settings
from recommender.tuning import Tuning

DEFAULTS = ("svd", "rsvd", "coclustering")


@dataclass(frozen=True)
class Method:
    """`fit(ratings, settings) -> Fit` and `scorer(model) -> Scorer`, each as `module:name`."""

    settings: type[Settings]
    fit: str
    scorer: str
    presets: dict[str, Any] = field(default_factory=dict)


METHODS = {
    "svd": Method(kinds.Svd, "svd:fit", "linear:RidgeScorer"),
    "rsvd": Method(kinds.Rsvd, "rsvd:fit", "linear:RidgeScorer"),
    "coclustering": Method(kinds.CoClustering, "coclustering:fit", "coclustering:ClusterScorer"),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise BadInput(f"there is no predictor `{name[:60]}`; choose from {', '.join(METHODS)}")
    return METHODS[name]


def settings_of(name: str, tuning: Tuning) -> Settings:
    method = method_named(name)
    try:
        return msgspec.convert({**method.presets, **tuning.method.get(name, {})}, method.settings)
    except msgspec.ValidationError as error:
        allowed = ", ".join(method.settings.__struct_fields__) or "none"
        raise BadInput(f"[method.{name}]: {error}; its settings are: {allowed}") from None


def fitted_names(tuning: Tuning) -> list[str]:
    """The predictors that a service fits. Refuses an unknown name or a bad setting."""
    names = list(dict.fromkeys([*DEFAULTS, *tuning.methods]))
    for name in [*names, *(tuning.method.keys() & METHODS.keys())]:
        settings_of(name, tuning)
    return names


def fit(name: str, ratings: Ratings, settings: Settings) -> Fit:
    fitted = resolve(method_named(name).fit)(ratings, settings)
    if not all(np.isfinite(array).all() for array in fitted.arrays.values()):
        raise BadInput(f"{name} diverged; lower its learning_rate or raise its regularisation")
    fitted.arrays.update(
        settings=np.frombuffer(msgspec.json.encode(settings), np.uint8),
        scale=np.array([ratings.scale.low, ratings.scale.high], np.float64),
        mean=np.array([ratings.mean]),
        rated=ratings.item_counts > 0,
    )
    return fitted


def train(name: str, ratings: Ratings, tuning: Tuning) -> Arrays:
    """The arrays to publish. They carry their own settings and scale, and nothing per user."""
    return fit(name, ratings, settings_of(name, tuning)).arrays


def load(name: str, arrays: Arrays, numbers: np.ndarray, profiles: Profiles) -> Scorer:
    """`numbers[i]` is this process's number for the model's item i, or -1 if it has none."""
    method = method_named(name)
    settings = msgspec.json.decode(arrays["settings"].tobytes(), type=method.settings)
    return resolve(method.scorer)(Model(arrays, settings, numbers, profiles))


def resolve(reference: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{reference}")
