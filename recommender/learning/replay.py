"""Replaying past events in time order, so that each can be asked about before it is learned."""

from collections.abc import Iterator

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.live.state import State
from matinee.recommender.schema.items import Item


class Replay:
    """Events in order, and a state that has learned those before `position`."""

    def __init__(self, state: State, users: np.ndarray, records: np.ndarray) -> None:
        self.state, self.content = state, ContentIndex(state)
        self.users, self.records = users, records
        self.position = 0

    def advance(self, position: int) -> None:
        users, records = (column[self.position : position] for column in (self.users, self.records))
        if len(users) > 100:
            together = np.argsort(users, kind="stable")
            users, records = users[together], records[together]
        if len(users):
            self.state.merge(users, records)
            self.position = position

    def before_each(self, positions: np.ndarray) -> Iterator[tuple[int, int]]:
        """The user and item of each of these events, while it is the next to be learned."""
        columns = (positions, self.users[positions], self.records["item"][positions])
        for position, user, item in zip(*(column.tolist() for column in columns), strict=True):
            self.advance(position)
            yield user, item


def time_order(times: np.ndarray) -> np.ndarray:
    """Ties are shuffled with a fixed seed: their order in a file often gives the item away."""
    shuffled = np.random.default_rng(0).permutation(len(times))
    return shuffled[np.argsort(times[shuffled], kind="stable")]


def replay_of(state: State) -> Replay:
    """From nothing but the catalogue. A view that a purchase has since outranked comes too."""
    users, records = state.events(whole=True)
    events = np.flatnonzero(records["rank"] > 0)
    order = events[time_order(records["time"][events])]
    past = State(state.model_config, state.scale)
    past.add_users(state.users.ids)
    past.add_items(state.items.ids)
    # An item that is hidden now was on offer when people picked it.
    entries = [entry for entry in state.catalogue if entry]
    past.put_items(
        [Item(e.item, e.title, e.year, attributes=e.attributes) if e.hidden else e for e in entries]
    )
    return Replay(past, users[order], records[order])
