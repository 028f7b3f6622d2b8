"""Scoring lists on picks that their models did not learn from."""

import numpy as np

from matinee.recommender.learning.replay import Replay
from matinee.recommender.serving.engine import Engine

TOP = 10
FEWEST_PICKS = 30
# Clearly worse is by this share, and by this many standard errors.
_MARGIN, _ERRORS = 0.05, 2.0


def gains(lists: np.ndarray, items: np.ndarray) -> np.ndarray:
    """NDCG for each list and its one right item: 1 / log₂(1 + rank), or 0 for a miss."""
    return (lists == items[:, None]) @ (1 / np.log2(np.arange(lists.shape[1]) + 2))


def run(
    replay: Replay, positions: np.ndarray, engines: dict[str, tuple[Engine, str]]
) -> dict[str, np.ndarray]:
    """The gain of each engine and method at each of these events."""
    lists = np.empty((len(engines), len(positions), TOP), np.int32)
    for index, (user, _) in enumerate(replay.before_each(positions)):
        for own, (engine, method) in zip(lists, engines.values(), strict=True):
            own[index] = engine.lists(np.array([user]), TOP, method)[0]
    items = replay.records["item"][positions]
    return {name: gains(own, items) for name, own in zip(engines, lists, strict=True)}


def clearly_worse(new: np.ndarray, old: np.ndarray, users: np.ndarray) -> bool:
    """A paired test. One user's picks go together, so errors are clustered by user."""
    if len(new) < FEWEST_PICKS:
        return False
    loss = old - new
    by_user = np.bincount(np.unique(users, return_inverse=True)[1], loss - loss.mean())
    error = np.sqrt(max(by_user @ by_user, len(loss) * loss.var())) / len(loss)
    return bool(loss.mean() > max(_MARGIN * old.mean(), _ERRORS * error))
