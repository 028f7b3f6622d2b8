"""Where in a replay a list is asked for, and which later events are its right answers.

A pick is a user's first event for an item, if it shows interest.

    next pick     before a pick                                         that pick
    return visit  before a known user's first event after a long pause  every pick of that visit
    newcomer      before a user's first event                           their first three picks
"""

from typing import NamedTuple, Self

import numpy as np

from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.schema.events import VISIT_MS

FIRST_PICKS = 3
# Seeing a page again shows no wish for it, and buying or playing again does.
_LEAST_REPEAT_WEIGHT = 0.5


class Probes(NamedTuple):
    """Positions of events, in order. Each probe has at least one answer."""

    positions: np.ndarray
    answers: list[np.ndarray]

    def take(self, chosen: np.ndarray) -> Self:
        """By rising index."""
        return type(self)(self.positions[chosen], [self.answers[at] for at in chosen.tolist()])


def pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One number for each user and item."""
    return users.astype(np.int64) << 32 | items


def earlier_counts(keys: np.ndarray) -> np.ndarray:
    """For each position, how many earlier ones have the same key."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


class Tasks:
    """Probes from position `start` on, for RECORDs in time order.

    With `repeats`, a strong event for an item that the user has not taken off is a pick too.
    """

    def __init__(
        self,
        users: np.ndarray,
        records: np.ndarray,
        types: EventTypes,
        start: int = 0,
        repeats: bool = False,
    ) -> None:
        active = np.zeros(users.max(initial=0) + 1, bool)
        active[users[start:]] = True
        own = np.flatnonzero(active[users])
        # These and the masks below are by user, and then by time.
        self._start, self._events = start, own[np.argsort(users[own], kind="stable")]
        owners, records = (
            users[self._events],
            records[["time", "item", "type", "weight"]][self._events],
        )
        self._is_first = np.diff(owners, prepend=-1) != 0
        self._follows_pause = np.diff(records["time"], prepend=0) > VISIT_MS
        pairs = pair_keys(owners, records["item"])
        order = np.argsort(pairs, kind="stable")
        counts = np.empty(len(order), bool)
        counts[order] = np.diff(pairs[order], prepend=-1) != 0
        if repeats:
            was_open = np.roll(~types.takes_off[records["type"][order]], 1)
            counts[order] |= was_open & (records["weight"][order] >= _LEAST_REPEAT_WEIGHT)
        self._is_pick = counts & types.show_interest(records)

    def next_picks(self, end: int, of_newcomers: bool = True) -> Probes:
        """As in the other two, no probe or answer is at `end` or later."""
        return self._probes(np.ones_like(self._is_first), ~self._is_first | of_newcomers, end)

    def return_visits(self, end: int) -> Probes:
        return self._probes(self._is_first | self._follows_pause, ~self._is_first, end)

    def newcomers(self, end: int) -> Probes:
        found = self._probes(self._is_first, self._is_first, end)
        return Probes(found.positions, [own[:FIRST_PICKS] for own in found.answers])

    def previous(self, positions: np.ndarray) -> np.ndarray:
        """For each, the position of its user's event before it. There must be one."""
        order = np.argsort(self._events)
        return self._events[order[self._events.searchsorted(positions, sorter=order)] - 1]

    def _probes(self, starts_group: np.ndarray, is_asked: np.ndarray, end: int) -> Probes:
        events = self._events
        heads = np.flatnonzero(starts_group)[starts_group.cumsum() - 1]
        kept = self._is_pick & is_asked[heads] & (events[heads] >= self._start) & (events < end)
        order = np.argsort(positions := events[heads[kept]], kind="stable")
        positions, starts = np.unique(positions[order], return_index=True)
        return Probes(positions, np.split(events[kept][order], starts)[1:])
