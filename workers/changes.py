"""What the entries of the streams mean for the stored lists."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from matinee.recommender.live.applier import Touched
from matinee.recommender.live.codec import Unpacked, bundle
from matinee.workers.scheduler import Lane

# The most records of one stream entry that are live, and the most that were sent at one moment.
LIVE_RECORDS, _LIVE_TOGETHER = 64, 32
# From an event to its sending, and from there to the store. Clocks may be this far off, too.
_LIVE_MS = 300_000


def _nothing() -> np.ndarray:
    return np.empty(0, np.int32)


@dataclass(frozen=True)
class Touch:
    """Work for a lane: the lists of these users and items, for records sent at this time.

    `counted` are the items of the agent's own users' events, whose counts and rows it publishes.
    """

    lane: Lane
    users: np.ndarray = field(default_factory=_nothing)
    items: np.ndarray = field(default_factory=_nothing)
    counted: np.ndarray = field(default_factory=_nothing)
    sent: float = math.inf
    # Nothing has changed: a client is waiting for those of the lists that are not written yet.
    awaited: bool = False
    # The rows that this client waits for too.
    rows: np.ndarray = field(default_factory=_nothing)

    @classmethod
    def of(cls, lane: Lane, touched: Touched) -> Self:
        return cls(lane, touched.users, counted=touched.items, sent=touched.sent)


@dataclass(frozen=True)
class Change:
    """What one reading of the streams touched, and the positions that it reached."""

    positions: list[int]
    touches: list[Touch]


def live_records(entry: bytes, position: int) -> bytes:
    """The live records of an entry on a shard's stream, as a bundle: the entry itself, if all are.

    An import's events are old or, if they have no time, are sent thousands at a moment. A backlog's
    were sent long ago, or else fill the entry. One user's few records are live whatever their time.
    """
    unpacked = Unpacked(entry)
    happened, sent = unpacked.headers["time"], unpacked.headers["recorded"]
    if len(sent) <= _LIVE_TOGETHER and len(unpacked.user_ids) == 1:
        return entry
    rows = np.flatnonzero((sent - happened < _LIVE_MS) & (position // 1000 - sent < _LIVE_MS))
    _, moments, together = np.unique(sent[rows], return_inverse=True, return_counts=True)
    rows = rows[together[moments] <= _LIVE_TOGETHER]
    if len(rows) > LIVE_RECORDS:
        return b""
    if len(rows) == len(sent):
        return entry
    return bundle(
        (
            unpacked.user_ids[unpacked.user[row]].encode(),
            entry[unpacked.starts[row] : unpacked.ends[row]],
        )
        for row in rows.tolist()
    )
