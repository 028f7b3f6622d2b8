"""`user-knn` and `item-knn`: the neighbours' ratings, weighted by similarity."""

from typing import Annotated, Literal

from msgspec import Meta

from matinee.recommender.predictors.base import LoadedArrays, Method
from matinee.recommender.predictors.neighbours import scorer, votes
from matinee.recommender.predictors.neighbours.scorer import EVERY_NEIGHBOUR, NeighbourScorer
from matinee.recommender.predictors.settings import Neighbours, PredictorSettings

METRICS = {
    "cosine": votes.COSINE,
    "pearson": votes.PEARSON,
    "euclidean": votes.EUCLIDEAN,
    "city-block": votes.CITY_BLOCK,
}


class KnnSettings(PredictorSettings, frozen=True):
    metric: Literal["cosine", "pearson", "euclidean", "city-block"] = "cosine"
    neighbours: Literal["nearest", "threshold"] = "nearest"
    k: Neighbours = 40
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.8
    time_factor: bool = False
    time_unit: Annotated[float, Meta(ge=1e-3, le=1e12)] = 60.0


def method(by: Literal["user", "item"]) -> Method[KnnSettings]:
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
    return Method(KnnSettings, scorer.fit, load, grid=grid)
