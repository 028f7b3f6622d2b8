"""The items that lead the trends. The 90-day ones also make up for sources that found few."""

import numpy as np

from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking.candidates import by_evidence
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.ranking.stages import Offer
from matinee.recommender.ranking.top_trending import SPANS, trend_keys

_BURST, _SHORT, _MEDIUM, _LONG = 15, 35, 20, 5
_ALL = _BURST + _SHORT + _MEDIUM + _LONG


def offer(ranker: Ranker, user: UserEvidence, found: int) -> list[Offer]:
    burst, short, medium, long, _ = ranker.top_trending.lists
    if ranker.filtered:
        keys = trend_keys(ranker.state.tables, SPANS[2])
        np.putmask(keys, ranker.marks[: len(keys)] == ranker.stamp, -np.inf)
        medium = top(keys, 2 * _ALL)
    lacking = max(0, by_evidence.COUNT - found - _ALL)
    return [(short, _SHORT), (burst, _BURST), (medium, _MEDIUM + lacking), (long, _LONG)]
