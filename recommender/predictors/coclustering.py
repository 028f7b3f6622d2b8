"""Surprise's co-clustering (George and Merugu, 2005).

    r̂ = C_ui + (μ_u − C_u) + (μ_i − C_i)

μ_u and μ_i are the user's and the item's means. C_u, C_i and C_ui are the means of the user's
cluster, of the item's, and of the two together. As a dot product, an item's row is
[μ_i − C_i, 1, its cluster one-hot] and a user's vector [1, μ_u − C_u, C_u1, C_u2, …].

A user is folded in by trying each cluster. One with no ratings gets μ_i, and an unknown item
μ + μ_u − C_u; Surprise itself, and so a comparison, gives the overall mean μ for both.
"""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.predictors.base import Fit, LoadedArrays, Method, Ratings
from matinee.recommender.predictors.linear import FACTORS, ONE, LinearScorer, score
from matinee.recommender.predictors.settings import Clusters, Epochs, MethodSettings, Seed


class CoClusteringSettings(MethodSettings, frozen=True):
    user_clusters: Clusters = 3
    item_clusters: Clusters = 3
    epochs: Epochs = 20
    seed: Seed = 0


def fit(ratings: Ratings, settings: CoClusteringSettings) -> Fit:
    import surprise

    from matinee.recommender.predictors.trainset import LISTED_RATINGS, Trainset

    trainset = Trainset(ratings, LISTED_RATINGS)
    counts = settings.user_clusters, settings.item_clusters
    fitted = surprise.CoClustering(*counts, settings.epochs, settings.seed).fit(trainset)
    shift, stretch = trainset.shift, trainset.stretch

    # The means come from all the ratings, even when the clusters come from a sample.
    sums = np.bincount(ratings.item, ratings.value, ratings.n_items)
    means = (sums[trainset.items] / ratings.item_counts[trainset.items] - shift) / stretch
    one_hot = np.eye(settings.item_clusters)[fitted.cltr_i]
    table = trainset.table(means - fitted.avg_cltr_i[fitted.cltr_i], one_hot)

    # Each cluster's user vector without the user's mean, and last that of a user with no ratings.
    clusters = np.ones((settings.user_clusters + 1, table.shape[1]), np.float32)
    clusters[:-1, ONE] = -shift - stretch * fitted.avg_cltr_u
    clusters[:-1, FACTORS:] = stretch * fitted.avg_cocltr
    clusters[-1, ONE], clusters[-1, FACTORS:] = 0, stretch * fitted.avg_cltr_i
    return Fit({"table": table, "clusters": clusters}, trainset.estimate(fitted))


@kernel
def fold_in(
    table: np.ndarray, clusters: np.ndarray, items: np.ndarray, ratings: np.ndarray
) -> np.ndarray:
    """The user vector of the cluster with the least squared error on these ratings."""
    best, least, mean = len(clusters) - 1, np.inf, 0.0
    for rating in ratings:
        mean += rating / len(ratings)
    scores = np.empty(len(items), np.float32)
    for cluster in range(len(clusters) - 1 if len(items) else 0):
        score(table, clusters[cluster], items, scores)
        error = 0.0
        for n in range(len(items)):
            residual = ratings[n] - mean - scores[n]
            error += residual * residual
        if error < least:
            best, least = cluster, error
    user = clusters[best].copy()
    user[ONE] += mean
    return user


class ClusterScorer(LinearScorer):
    def __init__(self, model: LoadedArrays) -> None:
        super().__init__(model)
        self.clusters = np.array(model.arrays["clusters"], np.float32)
        if self.clusters.shape[1:] != self.table.shape[1:] or not len(self.clusters):
            raise ValueError("the model's clusters do not match its items")

    def user_vector(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return fold_in(self.table, self.clusters, items, ratings)


_GRID = {"user_clusters": (1, 3, 6), "item_clusters": (1, 3, 6)}
METHOD = Method(CoClusteringSettings, fit, ClusterScorer, grid=_GRID)
