"""The items that the user has had lately or often, and has not taken off."""

from collections.abc import Iterator

import numpy as np

from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking.evidence import LATELY, SEEN
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.ranking.stages import Offer

_COUNT = 60


def offer(ranker: Ranker, user: UserEvidence, found: int) -> Iterator[Offer]:
    if user.seen:
        _, met, sums, _ = ranker.accumulator
        own = sums[1 : user.seen + 1]
        keys = (own[:, SEEN] + own[:, LATELY]).astype(np.float64)
        yield met[1:][top(keys, user.seen if ranker.filtered else _COUNT)], _COUNT
        # Otherwise they would take the places that the other sources have for new items.
        ranker.marks[user.line["item"]] = ranker.stamp
