"""The hybrid list: the candidates in the model's order, and then the rest of the catalogue."""

from typing import NamedTuple

import numpy as np

from matinee.recommender.content.scores import Preferences, soft_set
from matinee.recommender.live.tables import NO_EVENTS, ONE, TREND_DAYS
from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking.candidates import MOST_CANDIDATES, choose
from matinee.recommender.ranking.context import NO_ITEMS, RequestContext
from matinee.recommender.ranking.features import describe
from matinee.recommender.ranking.model import (
    BY_CONTENT,
    BY_PREFERENCES,
    RankingModel,
    logits,
    to_scores,
)
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.ranking.seeds import Seeds
from matinee.recommender.ranking.similar_items import similar_lists

# Logits for each item, under the name of the signal that adds them.
Boosts = dict[str, np.ndarray]

_PREFER, _LIKE, _WITHOUT_HISTORY = 6.0, 8.0, 3.0
_USUAL_LEAD, _BOOSTED = 4.0, 120
# The new items that fit a user best are lifted to these places, if they fit at least so well.
_NEW_PLACES, _GOOD_FIT, _FAIR_FIT = (10, 20, 30, 40), 0.85, 0.3
# A boost of this many logits or more takes those places from them.
_FAINT = 1.0


class Described(NamedTuple):
    """The candidates' features for one member, the model that scored them, and their logits."""

    seeds: Seeds
    x: np.ndarray
    model: RankingModel
    logits: np.ndarray


class Scored(NamedTuple):
    """The candidates, in no order. `added` holds the logits that came from outside the model."""

    items: np.ndarray
    scores: np.ndarray
    source: str
    described: list[Described]
    added: Boosts


def boosts_of(ranker: Ranker, similar_model: RankingModel, request: RequestContext) -> Boosts:
    """What `prefer` and `like` add. With no history to weigh against, they add more."""
    query, boosts = request.query, {}
    strength = 1.0 if request.members else _WITHOUT_HISTORY
    if query.prefer:
        boosts["prefer"] = _preferred(ranker, query.prefer) * (_PREFER * strength)
    if len(request.like):
        alike = similar_lists(ranker, similar_model, request.like, _BOOSTED)
        found, scores = alike.items[0] >= 0, np.zeros(len(ranker.state.items))
        scores[alike.items[0, found]] = alike.scores[0, found]
        boosts["like"] = scores * (_LIKE * strength / (scores.max() or 1))
    return {name: boost for name, boost in boosts.items() if boost.any()}


def _preferred(ranker: Ranker, prefer: Preferences) -> np.ndarray:
    """Each item's sum of weights, scaled down to 1, or to 2 − 1/w if a weight w is above 1."""
    sums = soft_set(ranker.content, prefer)
    peak = np.abs(sums).max(initial=1)
    largest = max([1, *(abs(weight) for tastes in prefer.values() for weight in tastes.values())])
    return sums * ((2 - 1 / min(largest, peak)) / peak)


def score(
    ranker: Ranker, model: RankingModel, request: RequestContext, boosts: Boosts
) -> Scored | None:
    """None if nothing is known that would make the list personal."""
    if not request.members and not boosts:
        return None
    members, allowed = request.members or [NO_EVENTS], request.allowed
    wanted = _boosted(ranker, request, boosts) if boosts else NO_ITEMS
    new = NO_ITEMS
    places: tuple[int, ...] = ()
    if len(members) == 1:
        user = ranker.read(members[0], allowed)
        if not (user.neighbours or boosts or _has_content(ranker, user)):
            return None
        faint = not boosts or all(np.abs(boost).max() < _FAINT for boost in boosts.values())
        if faint and len(ranker.item_facts.new_items):
            new, places = _new_items(ranker, user, allowed)
            wanted = np.concatenate((new, wanted))
        items = choose(ranker, user, wanted)
        described = [_described_for(ranker, model, user, items)]
        total = described[0].logits.copy()
    else:
        items = _nominated(ranker, model, request, wanted)
        described = [
            _described_for(ranker, model, ranker.read(member), items) for member in members
        ]
        # The mean of logits is the geometric mean of chances: one member's low score counts most.
        total = np.mean([each.logits for each in described], axis=0)

    added = {}
    if boosts and len(items):
        # A boost grows with the spread of the logits, so that its effect stays the same.
        spread = max(1.0, (total.max() - total.mean()) / _USUAL_LEAD)
        added = {name: spread * boost[items] for name, boost in boosts.items()}
        total += sum(added.values())
    if len(new):
        added["new-item"] = _lift(total, items, new, places)
    to_scores(total, items, ranker.state.item_stats)
    source = "hybrid" if any(each.model is model for each in described) else "content"
    return Scored(items, total, source, described, added)


def rest(ranker: Ranker, scored: Scored, boosts: Boosts, ceiling: float) -> np.ndarray:
    """Scores below the ceiling for every item: by stated tastes, content and the 90-day trend."""
    state = ranker.state
    everything = np.arange(len(state.items), dtype=np.int32)
    keys = sum(boosts.values(), _popularity(ranker))
    for each in scored.described[:8]:
        _, _, liked, disliked = ranker.content_fit(each.seeds, everything)
        keys += (2 * liked - disliked) / len(scored.described[:8])
    return ceiling * (0.5 + np.arctan(keys / 4) / np.pi)


def _described_for(
    ranker: Ranker, model: RankingModel, user: UserEvidence, items: np.ndarray
) -> Described:
    if not user.neighbours:
        model = BY_CONTENT if len(user.line) else BY_PREFERENCES
    x = describe(ranker, user, items)
    return Described(user.seeds, x, model, logits(model, x, len(items)))


def _has_content(ranker: Ranker, user: UserEvidence) -> bool:
    content, seeds = ranker.content, user.seeds.events["item"]
    groups = (space.vectors.members["group"] for space in (content.values, content.titles))
    return any(own[seeds].any() for own in (*groups, content.embeddings.rows))


def _popularity(ranker: Ranker) -> np.ndarray:
    stats, trend = ranker.state.item_stats, ranker.state.trends()[:, TREND_DAYS.index(90)]
    return np.log1p((trend + stats["interest"] / 100) / ONE) / 4 + stats["hash"] * 1e-28


def _boosted(ranker: Ranker, request: RequestContext, boosts: Boosts) -> np.ndarray:
    keys = sum(boosts.values(), _popularity(ranker))
    keys[~request.open_items(ranker.state)] = -np.inf
    return top(keys, _BOOSTED)


def _nominated(
    ranker: Ranker, model: RankingModel, request: RequestContext, wanted: np.ndarray
) -> np.ndarray:
    """Each member's own best, among the items that none of them has taken off."""
    allowed, found = request.open_items(ranker.state), [wanted]
    for member in request.members:
        user = ranker.read(member, allowed)
        items = choose(ranker, user)
        own = _described_for(ranker, model, user, items).logits
        found.append(items[top(own, MOST_CANDIDATES // len(request.members))])
    return np.unique(np.concatenate(found))


def _new_items(
    ranker: Ranker, user: UserEvidence, allowed: np.ndarray | None
) -> tuple[np.ndarray, tuple[int, ...]]:
    """The items without events that fit best, and the places to lift them to.

    A trained model has seldom seen such an item picked, and would never list one.
    """
    pool = ranker.item_facts.new_items
    pool = pool if allowed is None else pool[allowed[pool]]
    if not len(pool):
        return NO_ITEMS, ()
    fit = ranker.content_fit(user.seeds, pool)[2].astype(np.float64)
    best = top(fit, len(_NEW_PLACES) - 1)
    return pool[best[fit[best] >= _FAIR_FIT]], _NEW_PLACES[bool(fit[best[0]] < _GOOD_FIT) :]


def _lift(
    total: np.ndarray, items: np.ndarray, new: np.ndarray, places: tuple[int, ...]
) -> np.ndarray:
    """Raise the logits of the new items, which lead `items`, and return by how much."""
    lifts, ranked = np.zeros(len(items)), total[top(total, places[-1])].tolist()
    lifted = [item for item in items[: len(new)].tolist() if item in new.tolist()]
    for column, place in zip(range(len(lifted)), places, strict=False):
        if place <= len(ranked):
            lifts[column] = max(0, ranked[place - 1 - column] + 1e-6 - total[column])
    total += lifts
    return lifts
