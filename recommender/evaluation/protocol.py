"""Which events are learned, which are asked about first, and when the model is retrained."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matinee.recommender.learning.replay import time_order
from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import LIKED_WEIGHT

LEARNED_SHARE, RETRAINS = 0.8, 5
_WANTED = ("like", "purchase", "play")


class Step(NamedTuple):
    """Learn these events; then retrain, or else ask for the list of the next event's user."""

    learn: slice
    retrain: bool


@dataclass(frozen=True)
class Protocol:
    """`probes` and `retrains` are positions in `events`, which are in time order.

    After the first 80%, every second event is a probe if it is a like, a purchase, a play or a
    rating of at least 70% of the scale's top, and the user's first event for that item.
    """

    events: EventTable
    probes: np.ndarray
    retrains: np.ndarray

    @classmethod
    def of(cls, table: EventTable) -> "Protocol":
        events = table.take(time_order(table.time))
        start = int(len(events) * LEARNED_SHARE)
        wanted = np.array([name in _WANTED for name in events.type_names], bool)[events.type]
        wanted |= (
            EventTypes(ModelConfig().event_types, events.scale).weight_of_stars(events.rating)
            >= LIKED_WEIGHT
        )
        asked = np.arange(start, len(events), 2)
        probes = asked[(wanted & _first_of_pair(events))[asked]]
        return cls(
            events,
            probes,
            np.unique(start + (len(events) - start) * np.arange(RETRAINS) // RETRAINS),
        )

    def steps(self) -> Iterator[Step]:
        """In order. The probe of a step that does not retrain is the event at `learn.stop`."""
        stops = [(at, False) for at in self.retrains.tolist()] + [
            (at, True) for at in self.probes.tolist()
        ]
        learned = 0
        for position, is_probe in sorted(stops):
            yield Step(slice(learned, position), not is_probe)
            learned = position

    @property
    def answers(self) -> np.ndarray:
        """Each probe's item, or -2, which no list holds, if no earlier event names it."""
        items = self.events.item
        return np.where(_earlier(items)[self.probes] > 0, items[self.probes], -2)

    @property
    def histories(self) -> np.ndarray:
        """For each probe, how many items its user has had before."""
        first = _first_of_pair(self.events)
        return _earlier(self.events.user[first])[first.cumsum()[self.probes] - 1]


def _first_of_pair(events: EventTable) -> np.ndarray:
    return _earlier(events.user.astype(np.int64) * len(events.item_ids) + events.item) == 0


def _earlier(keys: np.ndarray) -> np.ndarray:
    """For each position, how many earlier ones have the same key."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts
