"""Diversity and exploration. Each builds from the top, so pages agree with one long list."""

from typing import NamedTuple

import numpy as np

from matinee.recommender.live.similarity import cache_rows
from matinee.recommender.live.state import id_hash
from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking import pairs
from matinee.recommender.ranking.audience import Audience
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.seeds import Seeds

# Diversity reorders this many of the best, and exploration draws this many.
SPREAD, _DRAWN = 200, 200


class Listing(NamedTuple):
    """Best first. `own` holds the scores from before arranging, or NaN for an explored item."""

    items: np.ndarray
    scores: np.ndarray
    own: np.ndarray

    def part(self, places: slice | np.ndarray) -> "Listing":
        return Listing(self.items[places], self.scores[places], self.own[places])


def diversified(ranker: Ranker, listing: Listing, diversity: float, length: int) -> Listing:
    """The first `length` by maximal marginal relevance (Carbonell and Goldstein, 1998).

        score′ = floor + (score − floor) · (1 − diversity · nearness to the nearest one above it)

    The floor is the lowest score among the SPREAD best. Nearness is resemblance in content,
    or for an item with none, its evidence for the other as a share of its strongest.
    """
    head = listing.part(slice(SPREAD))
    if not len(head.items):
        return listing
    floor = head.scores[-1]
    # The trace lets diversity order equal scores too.
    margins = head.scores - floor + 1e-12
    worth, count = margins.copy(), min(length, len(margins))
    order, scores = np.arange(min(length, len(listing.items))), listing.scores[:length].copy()
    for place in range(count):
        order[place] = best = worth.argmax()
        scores[place], worth[best] = floor + worth[best], -np.inf
        near = _nearness(ranker, head.items[best : best + 1], head.items)
        np.minimum(worth, margins * (1 - 0.99 * diversity * near), out=worth)
    return Listing(listing.items[order], scores, listing.own[order])


def _nearness(ranker: Ranker, item: np.ndarray, others: np.ndarray) -> np.ndarray:
    near = pairs.resemblance(ranker.content, item, others, ranker.scratch)[0]
    if near.any():
        return near
    cache_rows(ranker.state.tables, item)
    near = pairs.by_users(ranker.state.tables, item, others)[0]
    return near / (near.max() or 1)


def little_known(ranker: Ranker, audience: Audience, seeds: Seeds | None, name: str) -> np.ndarray:
    """Items with few users that fit the seeds, by a draw that is always the same for one name."""
    stats = ranker.state.item_stats
    mixed = (stats["hash"] ^ id_hash(name)).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys = (mixed / 2.0**64 + 0.01) / (2.0 + stats["count"])
    keys[~audience.open_items(ranker.state)] = -np.inf
    drawn = top(keys, _DRAWN)
    keys = keys[drawn]
    if seeds is not None:
        keys *= 0.05 + ranker.fits(seeds, drawn)[2] ** 2
    drawn = drawn[top(keys, len(drawn))]
    return drawn[~np.isin(drawn, audience.excluded)] if len(audience.excluded) else drawn


def explored(listing: Listing, drawn: np.ndarray, share: float) -> Listing:
    """Give that share of the places to drawn items, each with the score of the one it passes."""
    items, own = listing.items.tolist(), listing.own
    waiting, given = iter(drawn.tolist()), 0
    listed: dict[int, int] = {}  # the place in `listing` that each takes its score from
    next_best = 0
    for place in range(len(items)):
        while items[next_best] in listed:
            next_best += 1
        item = items[next_best]
        if given + 0.5 <= share * (place + 1):
            item = next((other for other in waiting if other not in listed), item)
            given += 1
        listed[item] = next_best
    chosen, places = np.array(list(listed), np.int32), list(listed.values())
    return Listing(
        chosen,
        listing.scores[places],
        np.where(chosen == listing.items[places], own[places], np.nan),
    )
