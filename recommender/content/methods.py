"""The list methods that use attributes.

Each takes the index, the query and the timelines of its users or visitor. It gives a float64
score for every item, higher for a better one, and -inf for one that is no result, as `like` itself
is not. Taking off hidden, rated and filtered items is left to the caller.
"""

from collections.abc import Callable, Sequence

import numpy as np

from matinee.recommender.content.distance import ATTRIBUTE_KNN, AttributeDistance
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.scores import content_scores, preference_scores, soft_set
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import Tables
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.query import Query

Timelines = Sequence[np.ndarray]
ListMethod = Callable[[ContentIndex, Query, Timelines], np.ndarray]

_NEAREST_USERS = 10
_LATEST_EVENTS = 200
# The weight of a middling rating. Lower ones count against similar items.
_NEUTRAL_WEIGHT = 0.5
_SHORTLIST = 300


def by_content(content: ContentIndex, query: Query, timelines: Timelines) -> np.ndarray:
    """The `content` similarity to `like` and `prefer` or, with neither, to the timelines."""
    if query.like is None and not query.prefer:
        if not query.members and not query.ratings:
            raise BadInput("the method `content` needs `like`, `prefer`, `user` or `ratings`")
        return content_scores(content, *_weighted_items(content, timelines))
    scores = preference_scores(content, query.prefer)
    if query.like is not None:
        like = _like(content, query, "content")
        scores += content_scores(content, np.array([like]), np.ones(1))
        scores[like] = -np.inf
    return scores


def by_soft_set(content: ContentIndex, query: Query, timelines: Timelines) -> np.ndarray:
    if not query.prefer:
        raise BadInput('the method `soft-set` needs `prefer`, such as {"genres": {"Drama": 0.8}}')
    return soft_set(content, query.prefer)


def by_attribute_knn(content: ContentIndex, query: Query, timelines: Timelines) -> np.ndarray:
    """1 / (1 + d), where d is the distance from `like`."""
    return _closeness(content, _like(content, query, ATTRIBUTE_KNN))


def by_user_item_knn(content: ContentIndex, query: Query, timelines: Timelines) -> np.ndarray:
    """As attribute-knn, among what the 10 nearest users have and the user has not."""
    if not query.members and not query.ratings:
        raise BadInput("the method `user-item-knn` needs `user` or `ratings`, and `like`")
    state = content.state
    closeness = _closeness(content, _like(content, query, "user-item-knn"))
    scores = np.full(len(closeness), -np.inf)
    for line in _nearest_users(state, timelines, query.members):
        scores[line["item"]] = closeness[line["item"]]
    for timeline in timelines:
        scores[timeline["item"][state.event_types.takes_off[timeline["type"]]]] = -np.inf
    return scores


METHODS: dict[str, ListMethod] = {
    "content": by_content,
    "soft-set": by_soft_set,
    ATTRIBUTE_KNN: by_attribute_knn,
    "user-item-knn": by_user_item_knn,
}


def _like(content: ContentIndex, query: Query, method: str) -> int:
    if query.like is None:
        raise BadInput(f"the method `{method}` needs `like`, the item to resemble")
    item = content.find(str(query.like))
    if item < 0:
        raise BadInput(f"`like` names no known item: {str(query.like)[:80]!r}")
    return item


def _closeness(content: ContentIndex, like: int) -> np.ndarray:
    distances = AttributeDistance(content).distances(like)
    if distances is None:
        name = content.state.items.ids[like][:80]
        raise BadInput(f"the item {name!r} has no attributes to compare; import some with --items")
    scores = 1 / (1 + distances)
    scores[like] = -np.inf
    scores[~content.state.item_stats["catalogued"]] = -np.inf
    return scores


def _weighted_items(content: ContentIndex, timelines: Timelines) -> tuple[np.ndarray, np.ndarray]:
    """Items and signed weights. The k-th latest counts 1/√(1 + k), and each person alike."""
    items, weights = [np.zeros(0, np.int32)], [np.zeros(0)]
    disliked = content.state.event_types.number("dislike")
    for timeline in timelines:
        latest = timeline[::-1][:_LATEST_EVENTS]
        explicit = ~np.isnan(latest["rating"]) | (latest["type"] == disliked)
        preference = np.where(explicit, 2 * (latest["weight"] - _NEUTRAL_WEIGHT), latest["weight"])
        # A visitor's ratings, like a basket, share one time and so one age.
        age = np.searchsorted(-latest["time"], -latest["time"])
        preference = preference / np.sqrt(1 + age)
        items.append(latest["item"])
        weights.append(preference / (np.abs(preference).sum() or 1))
    return np.concatenate(items), np.concatenate(weights)


def _nearest_users(state: State, timelines: Timelines, skip: list[str]) -> list[np.ndarray]:
    """Their timelines, by the cosine of event weights, with these taken together. Ties go by id.

    Reading every overlapping profile would cost as much as the whole store. So the cosine is
    taken for the few hundred users who overlap most.
    """
    state.need_peers(timelines, np.zeros(0, np.int32))
    own = np.zeros(len(state.items))
    for timeline in timelines:
        own[timeline["item"]] += timeline["weight"]
    peers = (state.fetched.peers or {}) if state.fetched else _overlapping(state, own, skip)
    cosines = {user: round(_cosine(own, line), 9) for user, line in peers.items()}
    nearest = sorted((-cosine, u) for u, cosine in cosines.items() if cosine and u not in skip)
    return [peers[user] for _, user in nearest[:_NEAREST_USERS]]


def _overlapping(state: State, own: np.ndarray, skip: list[str]) -> dict[str, np.ndarray]:
    """The timelines of the users who are nearest when all their weights are taken as 1."""
    overlap, skipped = np.zeros(len(state.users)), state.users.find(skip)
    _count_overlap(state.own.tables, own, overlap)
    overlap[skipped[skipped >= 0]] = 0
    users = np.flatnonzero(overlap)
    users = users[_top_mask(overlap[users] / np.sqrt(state.standing[users]), _SHORTLIST)]
    return {state.users.ids[user]: state.timeline(user) for user in users.tolist()}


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
def _cosine(own: np.ndarray, timeline: np.ndarray) -> float:
    """Without the division by ‖own‖, which is the same for all."""
    product = squares = 0.0
    for event in timeline:
        product += np.float64(event.weight) * own[event.item]
        squares += np.float64(event.weight) ** 2
    return product / np.sqrt(squares) if squares > 0 else 0.0
