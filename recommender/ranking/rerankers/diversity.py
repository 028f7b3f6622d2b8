"""Maximal marginal relevance (Carbonell and Goldstein, 1998), among the 200 best.

    score′ = floor + (score − floor) · (1 − diversity · nearness to the nearest one above it)

The floor is the lowest score of those. Nearness is resemblance in content or, for an item with
none, its evidence for the other as a share of its strongest.
"""

import numpy as np

from matinee.recommender.ranking import pairs
from matinee.recommender.ranking.context import RequestContext
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.stages import Listing
from matinee.recommender.schema.query import Query

SIGNAL = "diversity"
_REORDERED = 200


def depth(query: Query) -> int:
    return _REORDERED if query.diversity else 0


def rerank(ranker: Ranker, request: RequestContext, listing: Listing, n: int) -> Listing:
    head = listing.part(slice(_REORDERED))
    if not len(head.items):
        return listing
    floor = head.scores[-1]
    # The tiny term lets diversity order equal scores too.
    margins = head.scores - floor + 1e-12
    worth = margins.copy()
    order, scores = np.arange(min(n, len(listing.items))), listing.scores[:n].copy()
    for place in range(min(n, len(margins))):
        order[place] = best = worth.argmax()
        scores[place], worth[best] = floor + worth[best], -np.inf
        near = _nearness(ranker, head.items[best : best + 1], head.items)
        np.minimum(worth, margins * (1 - 0.99 * request.query.diversity * near), out=worth)
    return Listing(listing.items[order], scores)


def _nearness(ranker: Ranker, item: np.ndarray, others: np.ndarray) -> np.ndarray:
    near = pairs.resemblance(ranker.content, item, others, ranker.scratch)[0]
    if near.any():
        return near
    # Rows from the store are quicker to read together.
    ranker.state.need_rows(item if ranker.state.whole else others)
    near = pairs.by_users(ranker.state.tables, item, others)[0]
    return near / (near.max() or 1)
