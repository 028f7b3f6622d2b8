"""Scoring lists on picks that their models did not learn from."""

from collections.abc import Sequence

import numpy as np

from matinee.recommender.learning.replay import Replay
from matinee.recommender.learning.tasks import Probes
from matinee.recommender.serving.engine import Engine

TOP = 10
FEWEST_PICKS = 30
# Clearly worse is by this share, and by this many standard errors.
_MARGIN, _ERRORS = 0.05, 2.0


def ndcg(lists: np.ndarray, answers: Sequence[np.ndarray]) -> np.ndarray:
    """Of each list: Σ 1 / log₂(1 + rank) over its right items, as a share of the most possible."""
    discounts = 1 / np.log2(np.arange(lists.shape[1]) + 2)
    pairs = zip(lists, answers, strict=True)
    gains = [(listed[:, None] == right).any(axis=1) @ discounts for listed, right in pairs]
    return gains / discounts.cumsum()[[min(len(own), len(discounts)) - 1 for own in answers]]


def run(
    replay: Replay, tasks: Sequence[Probes], engines: dict[str, tuple[Engine, str]]
) -> list[dict[str, np.ndarray]]:
    """For each task, the NDCG of each engine and method at each of its probes."""
    positions = np.unique(np.concatenate([probes.positions for probes in tasks]))
    lists = np.empty((len(engines), len(positions), TOP), np.int32)
    for index, position in enumerate(positions.tolist()):
        replay.advance(position)
        for own, (engine, method) in zip(lists, engines.values(), strict=True):
            own[index] = engine.unseen_list(int(replay.users[position]), TOP, method)
    found = []
    for asked, answers in tasks:
        rows, items = positions.searchsorted(asked), [replay.records["item"][a] for a in answers]
        found.append(
            {name: ndcg(own[rows], items) for name, own in zip(engines, lists, strict=True)}
        )
    return found


def clearly_worse(new: np.ndarray, old: np.ndarray, users: np.ndarray) -> bool:
    """A paired test. One user's picks go together, so errors are clustered by user."""
    if len(new) < FEWEST_PICKS:
        return False
    loss = old - new
    by_user = np.bincount(np.unique(users, return_inverse=True)[1], loss - loss.mean())
    error = np.sqrt(max(by_user @ by_user, len(loss) * loss.var())) / len(loss)
    return bool(loss.mean() > max(_MARGIN * old.mean(), _ERRORS * error))
