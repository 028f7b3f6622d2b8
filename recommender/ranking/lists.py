"""The long list behind a page, for each kind of method."""

import numpy as np

from matinee.recommender.live.tables import ONE, TRENDING
from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking.arrange import Listing
from matinee.recommender.ranking.audience import Audience
from matinee.recommender.ranking.hybrid import Boosts, Scored, rest
from matinee.recommender.ranking.leaders import trend_keys
from matinee.recommender.ranking.ranker import Ranker


def hybrid(
    ranker: Ranker, audience: Audience, scored: Scored, boosts: Boosts, length: int
) -> Listing:
    """The candidates, and if they run out, everything else."""
    keys = scored.scores
    if len(audience.excluded):
        keys = np.where(np.isin(scored.items, audience.excluded), -np.inf, keys)
    best = top(keys, length)
    items, scores = scored.items[best], scored.scores[best]
    if len(items) < length:
        keys = rest(ranker, scored, boosts, scored.scores.min(initial=1))
        keys[scored.items] = -np.inf
        more = _best(ranker, audience, keys, length - len(items))
        items, scores = np.concatenate((items, more)), np.concatenate((scores, keys[more]))
    return Listing(items, scores, scores)


def trending(ranker: Ranker, audience: Audience, length: int) -> Listing:
    state, items = ranker.state, ranker.leaders.lists[-1]
    if audience.allowed is not None:
        items = items[audience.allowed[items]]
    if audience.members or len(audience.excluded):
        items = items[~np.isin(items, np.concatenate((audience.taken(state), audience.excluded)))]
    if len(items) < length:
        items = _best(ranker, audience, trend_keys(state.tables, TRENDING), length)
    items = items[:length].copy()
    scores = state.trends()[items, TRENDING] / ONE
    return Listing(items, scores, scores)


def by_scores(ranker: Ranker, audience: Audience, scores: np.ndarray, length: int) -> Listing:
    """From a score for every item. Ties go to the item with more interest."""
    stats = ranker.state.item_stats
    ties = np.log1p(stats["interest"] / ONE) * 2e-11 + stats["hash"] * 1e-32
    items = _best(ranker, audience, scores.round(9) + ties, length)
    best = scores[items].round(9)
    return Listing(items, best, best)


def _best(ranker: Ranker, audience: Audience, keys: np.ndarray, length: int) -> np.ndarray:
    keys = np.where(audience.open_items(ranker.state), keys, -np.inf)
    keys[audience.excluded] = -np.inf
    return top(keys, length)
