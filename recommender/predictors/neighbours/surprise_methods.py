"""Surprise's KNNs and Slope One.

A comparison scores Surprise's own code, which holds dense matrices. Serving uses `NeighbourScorer`.
"""

from typing import Any, Literal

import numpy as np

from matinee.recommender.predictors import baseline
from matinee.recommender.predictors.base import Estimate, Fit, LoadedArrays, Method, Ratings
from matinee.recommender.predictors.linear import OFFSET
from matinee.recommender.predictors.neighbours import scorer, votes
from matinee.recommender.predictors.neighbours.scorer import EVERY_NEIGHBOUR, NeighbourScorer
from matinee.recommender.predictors.settings import Neighbours, PredictorSettings

_METRICS = {
    "msd": votes.MSD,
    "cosine": votes.SHARED_COSINE,
    "pearson": votes.PEARSON,
    "pearson-baseline": votes.SHRUNK_COSINE,
}
# How many square matrices of 8-byte numbers Surprise fills for each similarity.
_MATRICES = {"msd": 3, "cosine": 5, "pearson": 7, "pearson-baseline": 5}
_BYTES_PER_RATING = 330


class SurpriseKnnSettings(PredictorSettings, frozen=True):
    by: Literal["user", "item"] = "user"
    metric: Literal["msd", "cosine", "pearson", "pearson-baseline"] = "msd"
    k: Neighbours = 40


def knn(centring: str, **presets: Any) -> Method[SurpriseKnnSettings]:
    def load(model: LoadedArrays) -> NeighbourScorer:
        rule = votes.NeighbourRule(_METRICS[model.settings.metric], model.settings.k, 0.0, 0.0)
        return NeighbourScorer(model, rule, model.settings.by, centring)

    def dense(ratings: Ratings, settings: SurpriseKnnSettings) -> Estimate | None:
        from surprise import KNNBaseline, KNNBasic, KNNWithMeans, KNNWithZScore

        centred = {"mean": KNNWithMeans, "zscore": KNNWithZScore, "baseline": KNNBaseline}
        algorithm = centred.get(centring, KNNBasic)
        options = {"name": settings.metric.replace("-", "_"), "user_based": settings.by == "user"}
        return _fit_dense(algorithm(settings.k, sim_options=options, verbose=False), ratings)

    grid = {"metric": ("msd", "pearson"), "k": (10, 40, 100)}
    return Method(SurpriseKnnSettings, _fit_baseline, load, dense, presets, grid=grid)


def slope_one() -> Method[PredictorSettings]:
    def load(model: LoadedArrays) -> NeighbourScorer:
        rule = votes.NeighbourRule(votes.SLOPE, EVERY_NEIGHBOUR, 0.0, 0.0)
        return NeighbourScorer(model, rule, "item", "mean")

    def dense(ratings: Ratings, _: PredictorSettings) -> Estimate | None:
        from surprise import SlopeOne

        return _fit_dense(SlopeOne(), ratings)

    return Method(PredictorSettings, scorer.fit, load, dense)


def dense_memory(ratings: Ratings, settings: PredictorSettings) -> int:
    counts, matrices = ratings.item_counts, 2
    if isinstance(settings, SurpriseKnnSettings):
        counts = ratings.user_counts if settings.by == "user" else counts
        matrices = _MATRICES[settings.metric]
    return _BYTES_PER_RATING * len(ratings) + 8 * matrices * int(np.count_nonzero(counts)) ** 2


def _fit_baseline(ratings: Ratings, settings: PredictorSettings) -> Fit:
    scorer.fit(ratings, settings)
    return Fit({"offsets": baseline.fit(ratings, scorer.BIASES).arrays["table"][:, OFFSET].copy()})


def _fit_dense(algorithm: Any, ratings: Ratings) -> Estimate | None:
    from matinee.recommender.predictors.trainset import Trainset

    trainset = Trainset(ratings)
    return trainset.estimate(algorithm.fit(trainset))
