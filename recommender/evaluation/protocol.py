"""Which events are learned, which are asked about first, and when the model is retrained."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from matinee.recommender.learning.replay import time_order
from matinee.recommender.learning.tasks import Probes, Tasks, earlier_counts, pair_keys
from matinee.recommender.live.state import State
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.event_table import EventTable

LEARNED_SHARE, RETRAINS = 0.8, 5
NEXT, VISIT, NEWCOMER, SIMILAR = "next_pick", "return_visit", "newcomer", "similar"
# Stands for an item that no earlier event names. No list holds it.
UNSEEN = -2


class Step(NamedTuple):
    """Learn these events; then retrain, or else ask the probes of the next event."""

    learn: slice
    retrain: bool


@dataclass(frozen=True)
class Protocol:
    """Probes and `retrains` are positions in `events`, which are in time order.

    The tasks are those of `learning.tasks`, after the first 80%. Only every second event can be a
    next pick. SIMILAR asks for the nearest to `followed`, the item of the user's previous event.
    """

    events: EventTable
    # For each event: whether it is a dislike or a low rating.
    is_low: np.ndarray
    tasks: dict[str, Probes]
    followed: np.ndarray
    retrains: np.ndarray

    @classmethod
    def of(
        cls, table: EventTable, model_config: ModelConfig | None = None, retrains: int = RETRAINS
    ) -> "Protocol":
        events, state = (
            table.take(time_order(table.time)),
            State(model_config or ModelConfig(), table.scale),
        )
        (users, records), types = state.records_of(events), state.event_types
        start, end = int(len(events) * LEARNED_SHARE), len(events)
        found = Tasks(users, records, types, start)
        picks, followers = (
            own.take(np.flatnonzero((own.positions - start) % 2 == 0))
            for own in (found.next_picks(end), found.next_picks(end, of_newcomers=False))
        )
        visits, newcomers = found.return_visits(end), found.newcomers(end)
        return cls(
            events,
            records["weight"] < types.dislike_below[records["type"]],
            {NEXT: picks, VISIT: visits, NEWCOMER: newcomers, SIMILAR: followers},
            events.item[found.previous(followers.positions)],
            np.unique(start + (end - start) * np.arange(retrains) // retrains),
        )

    @cached_property
    def asked(self) -> np.ndarray:
        """The positions that have a probe of any task."""
        return np.unique(np.concatenate([probes.positions for probes in self.tasks.values()]))

    def steps(self) -> Iterator[Step]:
        """In order. One that does not retrain is for the next of `asked`, at `learn.stop`."""
        stops = [(at, False) for at in self.retrains.tolist()]
        learned = 0
        for position, is_probe in sorted(stops + [(at, True) for at in self.asked.tolist()]):
            yield Step(slice(learned, position), not is_probe)
            learned = position

    def answers(self, task: str) -> list[np.ndarray]:
        """Each probe's right items, or UNSEEN for those."""
        items, firsts = self.events.item, np.zeros(len(self.events.item_ids), np.int64)
        named, at = np.unique(items, return_index=True)
        firsts[named] = at
        return [
            np.where(firsts[items[own]] < position, items[own], UNSEEN)
            for position, own in zip(*self.tasks[task], strict=True)
        ]

    @cached_property
    def histories(self) -> np.ndarray:
        """For each next pick, how many items its user has had before."""
        firsts = np.flatnonzero(earlier_counts(self.pairs) == 0)
        counts = earlier_counts(self.events.user[firsts])
        return counts[firsts.searchsorted(self.tasks[NEXT].positions)]

    @cached_property
    def pairs(self) -> np.ndarray:
        return pair_keys(self.events.user, self.events.item)
