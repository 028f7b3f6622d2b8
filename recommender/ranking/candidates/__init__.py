"""Stage 1: the few hundred items that are worth scoring."""

import numpy as np

from matinee.recommender.live.tables import Tables, listable
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.candidates import (
    by_content,
    by_evidence,
    by_history,
    by_own_items,
    by_trend,
)
from matinee.recommender.ranking.context import NO_ITEMS
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.ranking.stages import CandidateSource

SOURCES: list[CandidateSource] = [
    by_own_items.offer,
    by_evidence.offer,
    by_history.offer,
    by_content.offer,
    by_trend.offer,
]
MOST_CANDIDATES = 900


def choose(ranker: Ranker, user: UserEvidence, wanted: np.ndarray = NO_ITEMS) -> np.ndarray:
    """Once for each `Ranker.read`: the candidates, starting with those `wanted`."""
    into = (ranker.state.tables, ranker.marks, ranker.stamp, np.empty(MOST_CANDIDATES, np.int32))
    size = _admit(*into, 0, wanted, len(wanted)) if len(wanted) else 0
    for source in SOURCES:
        for offered, count in source(ranker, user, size):
            size = _admit(*into, size, offered, count)
    return into[-1][:size]


@kernel
def _admit(
    tables: Tables,
    marks: np.ndarray,
    stamp: int,
    chosen: np.ndarray,
    size: int,
    offered: np.ndarray,
    count: int,
) -> int:
    """Add the first `count` open, listable items to `chosen[:size]`. Returns the new size."""
    stats, end = tables.items, min(size + count, len(chosen))
    for item in offered:
        if size == end:
            break
        if marks[item] != stamp and listable(stats[item]):
            marks[item], chosen[size] = stamp, item
            size += 1
    return size
