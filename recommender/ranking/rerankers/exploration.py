"""A share of the places goes to items with few users, each with the score of the one it passes."""

import numpy as np

from matinee.recommender.live.state import id_hash
from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking.context import RequestContext
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.stages import Listing
from matinee.recommender.schema.query import Query

SIGNAL = "explore"
_DRAWN = 200


def depth(query: Query) -> int:
    return int(query.explore > 0)


def rerank(ranker: Ranker, request: RequestContext, listing: Listing, n: int) -> Listing:
    items, waiting = listing.items.tolist(), iter(_drawn(ranker, request).tolist())
    listed: dict[int, int] = {}  # the place in `listing` that each takes its score from
    given = next_best = 0
    for place in range(len(items)):
        while items[next_best] in listed:
            next_best += 1
        item = items[next_best]
        if given + 0.5 <= request.query.explore * (place + 1):
            item = next((other for other in waiting if other not in listed), item)
            given += 1
        listed[item] = next_best
    return Listing(np.array(list(listed), np.int32), listing.scores[list(listed.values())])


def _drawn(ranker: Ranker, request: RequestContext) -> np.ndarray:
    """Items with few users that fit the seeds, by a draw that is always the same for one user."""
    stats, name = ranker.state.item_stats, " ".join(request.query.members)
    mixed = (stats["hash"] ^ id_hash(name)).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys = (mixed / 2.0**64 + 0.01) / (2.0 + stats["count"])
    keys[~request.open_items(ranker.state)] = -np.inf
    drawn = top(keys, _DRAWN)
    keys = keys[drawn]
    for line in request.members[:1]:
        keys *= 0.05 + ranker.content_fit(ranker.seeds(line), drawn)[2] ** 2
    drawn = drawn[top(keys, len(drawn))]
    return drawn[~np.isin(drawn, request.excluded)]
