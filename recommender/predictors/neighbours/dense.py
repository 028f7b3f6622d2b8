"""Surprise's own KNNs and Slope One, which a comparison scores. They hold dense matrices."""

from recommender.predictors.base import Estimate, Ratings
from recommender.predictors.settings import Settings, SurpriseKnn


def knn(ratings: Ratings, settings: SurpriseKnn, algorithm: str) -> Estimate | None:
    import surprise

    from recommender.predictors.trainset import Trainset

    trainset = Trainset(ratings)
    options = {"name": settings.metric.replace("-", "_"), "user_based": settings.by == "user"}
    unfitted = getattr(surprise, algorithm)(settings.k, sim_options=options, verbose=False)
    return trainset.estimate(unfitted.fit(trainset))


def slope_one(ratings: Ratings, _: Settings) -> Estimate | None:
    from surprise import SlopeOne

    from recommender.predictors.trainset import Trainset

    trainset = Trainset(ratings)
    return trainset.estimate(SlopeOne().fit(trainset))
