"""Our predictors beside Surprise called directly, on the splits that `matinee compare` makes.

    ./run bench predictors RATINGS [--items FILE] [--trials 3] [--methods svd,rsvd]

"Served" is the RMSE with every user folded in, as the service does. Times are processor seconds.
"""

import argparse
import time

import numpy as np
import surprise

from matinee.cli.compare import read_catalogue
from matinee.files import FileOptions, read_events
from matinee.recommender.comparison import jobs, metrics
from matinee.recommender.comparison.data import Plan, standing_ratings
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Ratings
from matinee.recommender.schema.config import ModelConfig

_KNNS = {
    "knn-basic": surprise.KNNBasic,
    "knn-means": surprise.KNNWithMeans,
    "knn-zscore": surprise.KNNWithZScore,
    "knn-baseline": surprise.KNNBaseline,
}


def algorithm(name: str) -> surprise.AlgoBase | None:
    """Surprise's form of a method, with its defaults and seed 0."""
    if knn := _KNNS.get(name.removesuffix("-item")):
        return knn(sim_options={"user_based": name in _KNNS}, verbose=False)
    return {
        "svd": surprise.SVD(random_state=0),
        "svdpp": surprise.SVDpp(random_state=0, cache_ratings=True),
        "coclustering": surprise.CoClustering(random_state=0),
        "nmf": surprise.NMF(random_state=0),
        "slope-one": surprise.SlopeOne(),
        "baseline": surprise.BaselineOnly(verbose=False),
    }.get(name)


def directly(unfitted: surprise.AlgoBase, train: Ratings, test: Ratings) -> tuple[float, float]:
    """The RMSE, and the time to fit."""
    reader = surprise.Reader(rating_scale=(train.scale.low, train.scale.high))
    columns = (column.tolist() for column in (train.user, train.item, train.value, train.time))
    trainset = surprise.Dataset(reader).construct_trainset(list(zip(*columns, strict=True)))
    started = time.process_time()
    fitted = unfitted.fit(trainset)
    seconds = time.process_time() - started
    pairs = zip(test.user.tolist(), test.item.tolist(), strict=True)
    predicted = np.array([fitted.predict(user, item).est for user, item in pairs])
    return metrics.errors(test, predicted)["rmse"], seconds


def measure(name: str, ratings: Ratings, trial: int) -> list[float]:
    plan, settings = Plan(genre_users=1), registry.settings_of(name, ModelConfig())
    train, test = plan.train_and_test(ratings, trial)
    # The served form goes first, and so pays for imports and compilation.
    arrays = registry.train(name, train, ModelConfig())
    scorer = registry.load(name, arrays, np.arange(train.n_items), jobs.FixedRatings(train))
    served = metrics.errors(test, jobs.predictions(jobs.folded_in(scorer, train), test))["rmse"]
    ours = jobs.run(jobs.Job(name, settings, trial), ratings, plan, time.process_time)
    theirs = algorithm(name)
    rmse, seconds = directly(theirs, train, test) if theirs else (np.nan, np.nan)
    return [ours["rmse"], ours["mae"], served, rmse, ours["fit_seconds"], seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings")
    parser.add_argument("--items", action="append", default=[])
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--methods", default="all")
    given = parser.parse_args()
    events = read_events(given.ratings, FileOptions())
    ratings = standing_ratings(events, read_catalogue(given.items, FileOptions()), ModelConfig())
    print("| Method | RMSE | MAE | Served RMSE | Surprise's RMSE | Fit | Surprise's fit |")
    print("| --- |" + " ---: |" * 6)
    for name in registry.chosen(given.methods.split(",")):
        means = np.mean([measure(name, ratings, trial) for trial in range(given.trials)], axis=0)
        cells = ["" if np.isnan(mean) else f"{mean:.4f}" for mean in means]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
