"""The neighbour methods: our two KNNs, and Surprise's KNNs and Slope One.

A comparison scores Surprise's own code, which holds dense matrices. Serving uses `NeighbourScorer`.
"""

from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from matinee.recommender.predictors import baseline
from matinee.recommender.predictors.base import Estimate, Fit, LoadedArrays, Method, Ratings
from matinee.recommender.predictors.linear import OFFSET
from matinee.recommender.predictors.neighbours import votes
from matinee.recommender.predictors.neighbours.scorer import BIASES, NeighbourScorer
from matinee.recommender.predictors.settings import MethodSettings, Neighbours
from matinee.recommender.schema.errors import BadInput

# The first query after any event regroups all the ratings.
MAX_RATINGS = 5_000_000
EVERY_NEIGHBOUR = 2**31
METRICS = {
    "cosine": votes.COSINE,
    "pearson": votes.PEARSON,
    "euclidean": votes.EUCLIDEAN,
    "city-block": votes.CITY_BLOCK,
}
_SURPRISE_METRICS = {
    "msd": votes.MSD,
    "cosine": votes.SHARED_COSINE,
    "pearson": votes.PEARSON,
    "pearson-baseline": votes.SHRUNK_COSINE,
}
_SURPRISE_KNNS = {"mean": "KNNWithMeans", "zscore": "KNNWithZScore", "baseline": "KNNBaseline"}
# How many square matrices of 8-byte numbers Surprise fills for each similarity.
_MATRICES = {"msd": 3, "cosine": 5, "pearson": 7, "pearson-baseline": 5}
_BYTES_PER_RATING = 330


class KnnSettings(MethodSettings, frozen=True):
    metric: Literal["cosine", "pearson", "euclidean", "city-block"] = "cosine"
    neighbours: Literal["nearest", "threshold"] = "nearest"
    k: Neighbours = 40
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.8
    time_factor: bool = False
    time_unit: Annotated[float, Meta(ge=1e-3, le=1e12)] = 60.0


class SurpriseKnnSettings(MethodSettings, frozen=True):
    by: Literal["user", "item"] = "user"
    metric: Literal["msd", "cosine", "pearson", "pearson-baseline"] = "msd"
    k: Neighbours = 40


def knn(by: Literal["user", "item"]) -> Method[KnnSettings]:
    """`user-knn` and `item-knn`: the neighbours' ratings, weighted by similarity."""

    def load(model: LoadedArrays) -> NeighbourScorer:
        settings = model.settings
        nearest = settings.neighbours == "nearest"
        rule = votes.NeighbourRule(
            METRICS[settings.metric],
            settings.k if nearest else EVERY_NEIGHBOUR,
            0.0 if nearest else float(settings.threshold),
            settings.time_unit * 1000.0 * settings.time_factor,
        )
        return NeighbourScorer(model, rule, by)

    grid = {"metric": tuple(METRICS), "k": (10, 40), "time_factor": (False, True)}
    return Method(KnnSettings, _check_size, load, grid=grid)


def surprise_knn(centring: str, **presets: Any) -> Method[SurpriseKnnSettings]:
    def load(model: LoadedArrays) -> NeighbourScorer:
        rule = votes.NeighbourRule(_SURPRISE_METRICS[model.settings.metric], model.settings.k)
        return NeighbourScorer(model, rule, model.settings.by, centring)

    dense = partial(_fit_dense, _SURPRISE_KNNS.get(centring, "KNNBasic"))
    grid = {"metric": ("msd", "pearson"), "k": (10, 40, 100)}
    return Method(SurpriseKnnSettings, _fit_baseline, load, dense, presets, grid=grid)


def _load_slope_one(model: LoadedArrays) -> NeighbourScorer:
    return NeighbourScorer(model, votes.NeighbourRule(votes.SLOPE, EVERY_NEIGHBOUR), "item", "mean")


def dense_memory(ratings: Ratings, settings: MethodSettings) -> int:
    counts, matrices = ratings.item_counts, 2
    if isinstance(settings, SurpriseKnnSettings):
        counts = ratings.user_counts if settings.by == "user" else counts
        matrices = _MATRICES[settings.metric]
    return _BYTES_PER_RATING * len(ratings) + 8 * matrices * int(np.count_nonzero(counts)) ** 2


def _check_size(ratings: Ratings, _: MethodSettings) -> Fit:
    """The whole fit of a method that has nothing to learn."""
    if (count := len(ratings) + ratings.omitted) > MAX_RATINGS:
        raise BadInput(
            f"neighbour methods take up to {MAX_RATINGS:,} ratings, not {count:,}; "
            "use rsvd or ensemble"
        )
    return Fit({})


def _fit_baseline(ratings: Ratings, settings: MethodSettings) -> Fit:
    _check_size(ratings, settings)
    return Fit({"offsets": baseline.fit(ratings, BIASES).arrays["table"][:, OFFSET].copy()})


def _fit_dense(algorithm: str, ratings: Ratings, settings: MethodSettings) -> Estimate | None:
    import surprise

    from matinee.recommender.predictors.trainset import Trainset

    trainset, options = Trainset(ratings), {}
    if isinstance(settings, SurpriseKnnSettings):
        metric = {"name": settings.metric.replace("-", "_"), "user_based": settings.by == "user"}
        options = {"k": settings.k, "sim_options": metric, "verbose": False}
    return trainset.estimate(getattr(surprise, algorithm)(**options).fit(trainset))


SLOPE_ONE = Method(MethodSettings, _check_size, _load_slope_one, partial(_fit_dense, "SlopeOne"))
