"""The long list behind a page, for each kind of method."""

import numpy as np

from matinee.recommender.live.tables import ONE, TRENDING
from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking import newcomers
from matinee.recommender.ranking.context import RequestContext
from matinee.recommender.ranking.hybrid import Boosts, Scored, rest
from matinee.recommender.ranking.model import RankingModel, logits_of, to_scores
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.stages import Listing
from matinee.recommender.ranking.top_trending import trend_keys


def hybrid(
    ranker: Ranker, request: RequestContext, scored: Scored, boosts: Boosts, length: int
) -> Listing:
    """The candidates, and if they run out, everything else."""
    keys = scored.scores
    if len(request.excluded):
        keys = np.where(np.isin(scored.items, request.excluded), -np.inf, keys)
    best = top(keys, length)
    listing = Listing(scored.items[best], scored.scores[best])
    if len(best) == length:
        return listing
    keys = rest(ranker, scored, boosts, scored.scores.min(initial=1))
    return _extended(ranker, request, listing, scored.items, keys, length)


def trending(ranker: Ranker, request: RequestContext, length: int) -> Listing:
    state, items = ranker.state, ranker.top_trending.lists[-1]
    if request.allowed is not None:
        items = items[request.allowed[items]]
    if request.members or len(request.excluded):
        items = items[~np.isin(items, np.concatenate((request.taken(state), request.excluded)))]
    if len(items) < length:
        items = _best(ranker, request, trend_keys(state.tables, TRENDING), length)
    items = items[:length].copy()
    scores = state.trends()[items, TRENDING] / ONE
    return Listing(items, scores)


def newcomer(ranker: Ranker, request: RequestContext, model: RankingModel, length: int) -> Listing:
    """The candidates and, if they run out, everything else by the same model."""
    state, offered = ranker.state, newcomers.candidates(ranker)

    def scores_of(items: np.ndarray) -> np.ndarray:
        scores = logits_of(*model, newcomers.describe(ranker, items), len(items), len(model.linear))
        to_scores(scores, items, state.item_stats)
        return scores

    scores = scores_of(offered)
    keys = (
        scores if request.allowed is None else np.where(request.allowed[offered], scores, -np.inf)
    )
    if request.members or len(request.excluded):
        closed = np.concatenate((request.taken(state), request.excluded))
        keys = np.where(np.isin(offered, closed), -np.inf, keys)
    best = top(keys, length)
    listing = Listing(offered[best], scores[best])
    if len(best) == length:
        return listing
    keys = scores_of(np.arange(len(state.items), dtype=np.int32)) * scores.min(initial=1)
    return _extended(ranker, request, listing, offered, keys, length)


def by_scores(ranker: Ranker, request: RequestContext, scores: np.ndarray, length: int) -> Listing:
    """From a score for every item. Ties go to the item with more interest."""
    stats = ranker.state.item_stats
    ties = np.log1p(stats["interest"] / ONE) * 2e-11 + stats["hash"] * 1e-32
    items = _best(ranker, request, scores.round(9) + ties, length)
    return Listing(items, scores[items].round(9))


def _extended(
    ranker: Ranker,
    request: RequestContext,
    listing: Listing,
    candidates: np.ndarray,
    scores: np.ndarray,
    length: int,
) -> Listing:
    """With the best of the items that were no candidates, by a score for every item."""
    scores[candidates] = -np.inf
    more = _best(ranker, request, scores, length - len(listing.items))
    return Listing(*map(np.concatenate, zip(listing, (more, scores[more]), strict=True)))


def _best(ranker: Ranker, request: RequestContext, keys: np.ndarray, length: int) -> np.ndarray:
    keys = np.where(request.open_items(ranker.state), keys, -np.inf)
    keys[request.excluded] = -np.inf
    return top(keys, length)
