"""The users nearest to a timeline, by the cosine of their vectors of event weights."""

from collections.abc import Sequence

import numpy as np

from matinee.recommender.live.state import State
from matinee.recommender.live.tables import Tables
from matinee.recommender.numeric.jit import kernel

_SHORTLIST = 300


def nearest_users(
    state: State, timelines: Sequence[np.ndarray], skip: np.ndarray, n: int
) -> list[int]:
    """The n nearest to the timelines taken together, other than `skip`. Ties go by id.

    Reading every overlapping profile would cost as much as the whole store. So the cosine is
    taken for the few hundred users who overlap most, by the same cosine with their weights as 1.
    """
    own = np.zeros(len(state.items))
    for timeline in timelines:
        own[timeline["item"]] += timeline["weight"]
    overlap = np.zeros(len(state.users))
    _count_overlap(state.tables, own, overlap)
    overlap[skip[skip >= 0]] = 0
    users = np.flatnonzero(overlap)
    users = users[_top_mask(overlap[users] / np.sqrt(state.standing[users]), _SHORTLIST)]
    cosines = _cosines(state.tables, own, users).round(9)
    best = _top_mask(cosines, n) & (cosines > 0)
    ranked = zip((-cosines[best]).tolist(), users[best].tolist(), strict=True)
    return [user for _, user in sorted(ranked, key=lambda r: (r[0], state.users.ids[r[1]]))[:n]]


def _top_mask(scores: np.ndarray, n: int) -> np.ndarray:
    """A mask of the n highest, and of all that tie with the last of them."""
    scores = scores.round(9)
    return scores >= (np.partition(scores, -n)[-n] if len(scores) > n else 0)


@kernel
def _count_overlap(tables: Tables, own: np.ndarray, overlap: np.ndarray) -> None:
    for item in range(len(own)):
        if own[item] > 0:
            raters, weight = tables.raters[item], own[item]
            for index in range(tables.items[item].count):
                overlap[raters[index].user] += weight


@kernel
def _cosines(tables: Tables, own: np.ndarray, users: np.ndarray) -> np.ndarray:
    """Without the division by ‖own‖, which is the same for all."""
    cosines = np.zeros(len(users))
    for index in range(len(users)):
        timeline, product, squares = tables.profiles[users[index]], 0.0, 0.0
        for place in range(tables.standing[users[index]]):
            weight = np.float64(timeline[place].weight)
            product += weight * own[timeline[place].item]
            squares += weight * weight
        if squares > 0:
            cosines[index] = product / np.sqrt(squares)
    return cosines
