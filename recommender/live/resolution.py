"""Which of one user's records still matter, with the same result in any order and any repetition.

A profile keeps, for each item, the newest record of each rank and the newest `unrate`, and for
the user the newest `forget`. Events older than either removal are dropped. Of an item's events
that are left, the highest rank stands.

Where a rank's events add up, the newest MOST_REPEATS different times are kept. Their newest has:

    total   Σ count
    lately  Σ count · exp(−age / LATELY_DAYS), with ages from its own time, in LATELY_UNITs
    span    the hours since the oldest
"""

from typing import Any

import numpy as np

from matinee.recommender.live.tables import FORGET_RANK, HOUR_MS, UNRATE_RANK
from matinee.recommender.numeric.jit import kernel

DROPPED, KEPT, STANDS = 0, 1, 2
MOST_REPEATS, LATELY_DAYS, LATELY_UNIT = 50, 45, 1 / 16
_LARGEST = 2**16 - 1


@kernel(inline="always")
def _newer(a: Any, b: Any) -> bool:
    if a.time != b.time:
        return a.time > b.time
    if a.recorded != b.recorded:
        return a.recorded > b.recorded
    if a.partition != b.partition:
        return a.partition > b.partition
    return a.offset > b.offset


@kernel
def resolve(records: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The outcome of each record. Of identical ones, the first is kept. It sets their sums."""
    outcome = np.zeros(len(records), np.uint8)
    # Chains, from slots[item], of the newest record so far in each rank.
    following = np.empty(len(records), np.int32)
    # For each of those, a chain of its repeats, newest first.
    earlier = np.empty(len(records), np.int32)
    forget = -1
    for index in range(len(records)):
        record = records[index]
        if record.rank == FORGET_RANK and (forget < 0 or _newer(record, records[forget])):
            forget = index
    for index in range(len(records)):
        record = records[index]
        record.total = record.lately = record.span = 0
        if record.rank < UNRATE_RANK:
            if index == forget:
                outcome[index] = KEPT
            continue
        if forget >= 0 and not _newer(record, records[forget]):
            continue
        before, rival = -1, slots[record.item]
        while rival >= 0 and records[rival].rank != record.rank:
            before, rival = rival, following[rival]
        if _insert(records, earlier, np.int64(rival), np.int64(index)) == index:
            following[index] = following[rival] if rival >= 0 else -1
            if before >= 0:
                following[before] = index
            else:
                slots[record.item] = index

    for index in range(len(records)):
        if records[index].rank < UNRATE_RANK or slots[records[index].item] < 0:
            continue
        head = unrate = slots[records[index].item]
        slots[records[index].item] = best = -1
        while unrate >= 0 and records[unrate].rank != UNRATE_RANK:
            unrate = following[unrate]
        while head >= 0:
            if head == unrate:
                outcome[head] = KEPT
            elif unrate < 0 or _newer(records[head], records[unrate]):
                _keep(records, earlier, np.int64(head), np.int64(unrate), outcome)
                if best < 0 or records[head].rank > records[best].rank:
                    best = head
            head = following[head]
        if best >= 0:
            outcome[best] = STANDS
    return outcome


@kernel(_nrt=False, forceinline=True)
def _insert(records: np.ndarray, earlier: np.ndarray, head: int, index: int) -> int:
    """Put a record in the chain of repeats that starts at `head`. Returns the new head."""
    record, before, at, depth = records[index], -1, head, 0
    most = MOST_REPEATS if record.count else 1
    while at >= 0 and records[at].time > record.time and depth < most:
        before, at, depth = at, earlier[at], depth + 1
    is_resent = at >= 0 and records[at].time == record.time
    if depth == most or (is_resent and not _newer(record, records[at])):
        return head
    earlier[index] = -1 if most == 1 else earlier[at] if is_resent else at
    if before < 0:
        return index
    earlier[before] = index
    return head


@kernel(_nrt=False, forceinline=True)
def _keep(
    records: np.ndarray, earlier: np.ndarray, head: int, unrate: int, outcome: np.ndarray
) -> None:
    """Keep a chain of repeats as far back as the `unrate`, if any, and sum it."""
    newest, at, total, lately, hours = records[head], head, 0, 0.0, 0.0
    for _ in range(MOST_REPEATS):
        if at < 0 or (unrate >= 0 and not _newer(records[at], records[unrate])):
            break
        outcome[at], hours = KEPT, (newest.time - records[at].time) / HOUR_MS
        total += records[at].count
        lately += records[at].count * (np.exp(-hours / 24 / LATELY_DAYS) if hours else 1.0)
        at = earlier[at]
    newest.total, newest.span = min(total, _LARGEST), min(hours, _LARGEST)
    newest.lately = min(lately / LATELY_UNIT + 0.5, _LARGEST)
