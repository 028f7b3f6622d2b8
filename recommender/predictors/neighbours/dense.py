"""Surprise's own KNNs and Slope One, which a comparison scores. They hold dense matrices."""

from matinee.recommender.predictors.base import Estimate, Ratings
from matinee.recommender.predictors.settings import PredictorSettings, SurpriseKnn


def knn(ratings: Ratings, settings: SurpriseKnn, algorithm: str) -> Estimate | None:
    import surprise

    from matinee.recommender.predictors.trainset import Trainset

    trainset = Trainset(ratings)
    options = {"name": settings.metric.replace("-", "_"), "user_based": settings.by == "user"}
    unfitted = getattr(surprise, algorithm)(settings.k, sim_options=options, verbose=False)
    return trainset.estimate(unfitted.fit(trainset))


def slope_one(ratings: Ratings, _: PredictorSettings) -> Estimate | None:
    from surprise import SlopeOne

    from matinee.recommender.predictors.trainset import Trainset

    trainset = Trainset(ratings)
    return trainset.estimate(SlopeOne().fit(trainset))
