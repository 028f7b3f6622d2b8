"""Whom a query is for, and what it rules out, in this process's numbers."""

from typing import NamedTuple

import numpy as np

from matinee.recommender.content.filters import where
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import HOUR_MS, NO_EVENTS, RECORD
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.query import Query

NO_ITEMS = np.zeros(0, np.int32)


class RequestContext(NamedTuple):
    query: Query
    members: list[np.ndarray]  # the timelines of those who have events
    allowed: np.ndarray | None = None  # the items that pass `where`, if there is one
    excluded: np.ndarray = NO_ITEMS
    like: np.ndarray = NO_ITEMS  # one item, if there is one

    def open_items(self, state: State) -> np.ndarray:
        """True for every item that may be listed, before exclusions."""
        mask = state.listable()
        mask[self.taken(state)] = False
        return mask if self.allowed is None else mask & self.allowed

    def taken(self, state: State) -> np.ndarray:
        takes_off = state.event_types.takes_off
        return np.concatenate(
            [NO_ITEMS, *(line["item"][takes_off[line["type"]]] for line in self.members)]
        )


def of_query(content: ContentIndex, query: Query) -> RequestContext:
    """A visitor's ratings are the newest events of the one user named, or else join the group."""
    state, users = content.state, query.members
    members = [line for line in map(state.timeline_of, users) if len(line)]
    if len(visitor := _visitor(state, query.ratings)):
        line = members.pop() if members and len(users) == 1 else NO_EVENTS
        if len(line):
            visitor["time"] = max(visitor["time"][0], line["time"][-1] + 1)
            visitor = np.concatenate(
                (line[~np.isin(line["item"], visitor["item"])], visitor), dtype=RECORD
            )
        members.append(visitor)
    excluded = state.items.find(map(str, query.exclude)) if query.exclude else NO_ITEMS
    like = NO_ITEMS if query.like is None else np.array([content.find(str(query.like))], np.int32)
    if len(like) and like[0] < 0:
        raise BadInput(f"`like` names no known item: {str(query.like)[:80]!r}")
    allowed = where(content, query.where) if query.where else None
    return RequestContext(
        query, members, allowed, np.concatenate((excluded[excluded >= 0], like)), like
    )


def _visitor(state: State, ratings: dict[str, float]) -> np.ndarray:
    """Unknown items are left out. The strongest opinions come last, where they count most."""
    if not ratings:
        return NO_EVENTS
    for name, rating in ratings.items():
        if not state.scale.low <= rating <= state.scale.high:
            raise BadInput(
                f"the rating {rating:g} of {name[:60]!r} is outside the scale {state.scale}"
            )
    middle = (state.scale.low + state.scale.high) / 2
    names = sorted(ratings, key=lambda name: (abs(ratings[name] - middle), name))
    items, stars = state.items.find(names), np.array([ratings[name] for name in names])
    state.trends()
    return state.visitor_timeline(
        items[items >= 0], stars[items >= 0], state.totals["now"] * HOUR_MS
    )
