"""Fitting and serving the ensemble, by stacked generalisation (Wolpert, 1992).

1. `items` describes each item: bias, factors, audience and attributes.
2. `gaussian_process` predicts a user's rating from their other ratings, by item and by time.
3. `network` corrects that from its features. It learns on ratings that steps 1 and 2 did not see:
   each fold in turn, and the latest ratings, since a service is asked about the future.

An unknown item is predicted from its attributes, and an unknown user from the item alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from matinee.recommender.predictors import base
from matinee.recommender.predictors.base import Fit, LoadedArrays, Method, Ratings, Scorer
from matinee.recommender.predictors.ensemble import gaussian_process, layout, network
from matinee.recommender.predictors.ensemble.gaussian_process import Points
from matinee.recommender.predictors.grouping import timelines
from matinee.recommender.predictors.settings import Factors, MethodSettings, Seed

# Enough held-out ratings for the network, and pairs of them for the kernels' weights.
STACKED_RATINGS, PAIRS, LONGEST = 150_000, 2_000_000, 150


class EnsembleSettings(MethodSettings, frozen=True):
    factors: Factors = 30
    folds: Annotated[int, Meta(ge=2, le=20)] = 5
    seed: Seed = 0


def fit(ratings: Ratings, settings: EnsembleSettings) -> Fit:
    from matinee.recommender.predictors.ensemble.items import ItemEncoder

    random = np.random.default_rng(settings.seed)
    standard = replace(ratings, value=(ratings.value - ratings.mean) / ratings.spread)
    encoder = ItemEncoder(standard, settings.factors, settings.seed)
    weights = None
    found: list[tuple[np.ndarray, np.ndarray]] = []
    for held in _held_out(standard, settings.folds, random):
        kept, targets = standard.take(~held), standard.take(held)
        rows = encoder.rows(kept)
        if weights is None:
            weights = gaussian_process.learn_weights(list(_residuals(rows, targets, random)))
        known, wanted, count = timelines(kept), timelines(targets), 0
        for user in random.permutation(np.flatnonzero(targets.user_counts)):
            past, future = known.history(user), wanted.history(user)
            rated, unseen = (Points(rows[part.items], part.times) for part in (past, future))
            found.append((network.features(weights, rated, past.ratings, unseen), future.ratings))
            if (count := count + len(future.items)) > STACKED_RATINGS:
                break
    assert weights is not None
    rows, deviation = encoder.rows(standard), np.array([ratings.spread])
    arrays = {"rows": rows, "weights": weights, "deviation": deviation}
    if found:
        inputs, z = map(np.concatenate, zip(*found, strict=True))
        arrays |= network.train(inputs, z, random)
    return Fit(arrays)


def _held_out(ratings: Ratings, folds: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    fold = random.permutation(len(ratings)) % folds
    for number in range(folds):
        yield fold == number
        if len(ratings) * (number + 1) / folds >= STACKED_RATINGS:
            break
    if len(ratings):
        yield ratings.time > np.quantile(ratings.time, 0.85)


def _residuals(
    rows: np.ndarray, ratings: Ratings, random: np.random.Generator
) -> Iterator[tuple[Points, np.ndarray]]:
    """Some users' latest ratings, less the items' biases."""
    users, pairs = timelines(ratings), 0
    for user in random.permutation(np.flatnonzero(ratings.user_counts > 1))[:3000]:
        items, z, times = (column[-LONGEST:] for column in users.history(user))
        yield Points(rows[items], times), z - rows[items, layout.BIAS]
        if (pairs := pairs + len(z) ** 2) > PAIRS:
            return


class EnsembleScorer(Scorer):
    def __init__(self, model: LoadedArrays) -> None:
        super().__init__(model)
        self.arrays = {name: array for name, array in model.arrays.items() if name != "rows"}
        self.deviation = float(model.arrays["deviation"][0])
        self.rows = model.by_item("rows", 0)

    def _estimate(
        self, history: base.RatingHistory, items: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        z = np.zeros(len(items))
        if len(items):
            rated = Points(base.rows_of(self.rows, history.items), history.times)
            targets = Points(base.rows_of(self.rows, items), times)
            given, weights = (history.ratings - self.mean) / self.deviation, self.arrays["weights"]
            z = network.predict(self.arrays, network.features(weights, rated, given, targets))
        return self.mean + self.deviation * z, self._is_cold_start(history, items)


def _extra_memory(ratings: Ratings) -> int:
    """The network's examples, and a description of every user and item."""
    examples = min(len(ratings), 2 * STACKED_RATINGS)
    return 1000 * examples + 1500 * (ratings.n_users + ratings.n_items)


METHOD = Method(
    EnsembleSettings, fit, EnsembleScorer, extra_memory=_extra_memory, grid={"factors": (14, 30)}
)
