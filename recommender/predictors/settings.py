"""What each predictor can be told. Surprise's methods keep Surprise's defaults."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Factors = Annotated[int, Meta(ge=1, le=1000)]
Epochs = Annotated[int, Meta(ge=1, le=1000)]
Clusters = Annotated[int, Meta(ge=1, le=100)]
Neighbours = Annotated[int, Meta(ge=1, le=100_000)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Penalty = Annotated[float, Meta(gt=0, le=1e6)]


class PredictorSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A method with nothing to set."""


class Svd(PredictorSettings, frozen=True):
    factors: Factors = 100
    epochs: Epochs = 20
    learning_rate: Rate = 0.005
    regularisation: Penalty = 0.02
    seed: Seed = 0


class SvdPlusPlus(Svd, frozen=True):
    factors: Factors = 20
    learning_rate: Rate = 0.007


class Nmf(PredictorSettings, frozen=True):
    factors: Factors = 15
    epochs: Epochs = 50
    regularisation: Penalty = 0.06
    seed: Seed = 0


class CoClustering(PredictorSettings, frozen=True):
    user_clusters: Clusters = 3
    item_clusters: Clusters = 3
    epochs: Epochs = 20
    seed: Seed = 0


class Baseline(PredictorSettings, frozen=True):
    epochs: Epochs = 10
    user_regularisation: Penalty = 15.0
    item_regularisation: Penalty = 10.0


class Rsvd(PredictorSettings, frozen=True):
    factors: Factors = 14
    epochs: Epochs = 8
    regularisation: Penalty = 14.0
    bias_regularisation: Penalty = 3.0
    seed: Seed = 0


class TruncatedSvd(PredictorSettings, frozen=True):
    factors: Factors = 5


class SurpriseKnn(PredictorSettings, frozen=True):
    by: Literal["user", "item"] = "user"
    metric: Literal["msd", "cosine", "pearson", "pearson-baseline"] = "msd"
    k: Neighbours = 40


class Knn(PredictorSettings, frozen=True):
    metric: Literal["cosine", "pearson", "euclidean", "city-block"] = "cosine"
    neighbours: Literal["nearest", "threshold"] = "nearest"
    k: Neighbours = 40
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.8
    time_factor: bool = False
    time_unit: Annotated[float, Meta(ge=1e-3, le=1e12)] = 60.0


class Ensemble(PredictorSettings, frozen=True):
    factors: Factors = 30
    folds: Annotated[int, Meta(ge=2, le=20)] = 5
    seed: Seed = 0
