"""What an agent is handed: many records of one topic, as a single Faust event."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from matinee.recommender.live.intake import Record
from matinee.store.changelog import Span


@dataclass
class Batch:
    topic: str
    records: Sequence[Record]
    # Called once the agent is through: with True if the batch is in the store, with False if the
    # topic must be read again from the store's offsets.
    finish: Callable[[bool], None]
    spans: Sequence[Span] = ()
    # How many records wait behind this batch.
    waiting: int = 0


Work = Callable[[Batch], Awaitable[None]]
