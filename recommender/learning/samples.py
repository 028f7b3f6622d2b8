"""The features of each item picked and of its rivals, as they stood before the pick."""

from typing import NamedTuple

import numpy as np

from matinee.recommender.learning.replay import Replay
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking.candidates import choose
from matinee.recommender.ranking.model import DEFAULT, logits
from matinee.recommender.ranking.ranker import Ranker

RIVALS = 39
_TREND_LAG_EVENTS = 64


class TrainingSamples(NamedTuple):
    """Column 0 is the item picked. Rivals are drawn by their default scores.

    An offset is what to add to a logit so that the few drawn stand for all of the candidates
    (−ln of the expected number of draws), plus the part of it that is not learned.
    """

    x: np.ndarray  # float32 [pick, column, learned feature]
    offsets: np.ndarray  # float32 [pick, column]
    weights: np.ndarray  # float32 [pick]; less for each pick of a user who has many


def collect(replay: Replay, ranker: Ranker, positions: np.ndarray) -> TrainingSamples:
    """A pick that was not among the candidates teaches nothing, and is left out."""
    x = np.empty((len(positions), 1 + RIVALS, len(f.FEATURES)), np.float32)
    offsets, kept = np.zeros(x.shape[:2], np.float32), np.empty(len(x), np.int64)
    draws = (np.arange(RIVALS) + np.random.default_rng(0).random((len(x), 1))) / RIVALS
    size, ranker.top_trending.allowed_lag = 0, _TREND_LAG_EVENTS
    for user, item in replay.before_each(positions):
        line = replay.state.timeline(user)
        if not len(line):
            continue
        ranker.refresh()
        evidence = ranker.read(line)
        if not evidence.neighbours:
            continue
        items = choose(ranker, evidence)
        picked = np.flatnonzero(items == item)
        if not len(picked) or len(items) < 2:
            continue
        features = f.describe(ranker, evidence, items)
        chances = np.exp(logits(DEFAULT, features, len(items)) / 2)
        chances[picked] = 0
        bounds = chances.cumsum()
        rivals = bounds.searchsorted(draws[size] * bounds[-1], "right")
        x[size, 0], x[size, 1:] = features[:, picked[0]], features[:, rivals].T
        offsets[size, 1:] = np.log(bounds[-1] / RIVALS / chances[rivals])
        kept[size] = replay.position
        size += 1
    x, offsets, users = x[:size], offsets[:size], replay.users[kept[:size]]
    weights = replay.records["weight"][kept[:size]] / np.sqrt(np.bincount(users)[users] + 10)
    offsets += x[:, :, f.LEARNED :] @ f.DEFAULTS[f.LEARNED :]
    return TrainingSamples(x[:, :, : f.LEARNED], offsets, weights.astype(np.float32))
