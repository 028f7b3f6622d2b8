"""Choosing the few hundred items that are worth scoring.

`marks` has a byte for each item. An item is closed, to this user or because it is already
chosen, while its byte equals the current stamp; a new stamp opens them all at no cost.
"""

import numpy as np

from recommender.compiled import kernel
from recommender.live.tables import Tables, listable
from recommender.ranking import features as f
from recommender.ranking.tally import Tally

_BUCKETS = 4096
_BUCKET_BITS = 19


def mixture(weights: dict[int, float]) -> np.ndarray:
    """Weights for the channels of a tally."""
    vector = np.zeros(f.CHANNELS, np.float32)
    vector[list(weights)] = list(weights.values())
    return vector


@kernel(_nrt=False)
def close_taken(line: np.ndarray, takes_off: np.ndarray, marks: np.ndarray, stamp: int) -> None:
    for event in line:
        if takes_off[event.type]:
            marks[event.item] = stamp


@kernel(fastmath=True)
def strongest(
    tally: Tally, weights: np.ndarray, count: int, marks: np.ndarray, stamp: int
) -> np.ndarray:
    """About `count` open items with the most evidence under these weights, in no order.

    The leading bits of a positive float are its logarithm, so a histogram of them finds the cut
    in one pass. The bucket at the cut is kept whole, unless that doubles the count.
    """
    met, sums, size = tally.met, tally.sums, tally.size[0]
    values, histogram = np.empty(size + 1, np.float32), np.zeros(_BUCKETS, np.int32)
    bits = values.view(np.uint32)
    for slot in range(1, size + 1):
        value = np.float32(0)
        for channel in range(f.CHANNELS):
            value += weights[channel] * sums[slot, channel]
        values[slot] = abs(value) * (marks[np.uint32(met[slot])] != stamp)
    for slot in range(1, size + 1):
        histogram[bits[slot] >> _BUCKET_BITS] += 1
    cut, found = _BUCKETS, 0
    while cut > 1 and found < count and found + histogram[cut - 1] <= 2 * count:
        cut -= 1
        found += histogram[cut]
    items, found = np.empty(found + 1, np.int32), 0
    for slot in range(1, size + 1):
        items[found] = met[slot]
        found += bits[slot] >> _BUCKET_BITS >= cut
    return items[:found]


@kernel
def admit(
    tables: Tables,
    offered: np.ndarray,
    count: int,
    marks: np.ndarray,
    stamp: int,
    chosen: np.ndarray,
    size: int,
) -> int:
    """Add the first `count` open, listable items to `chosen[:size]`. Returns the new size."""
    stats, end = tables.items, min(size + count, len(chosen))
    for item in offered:
        if size == end:
            break
        if marks[item] != stamp and listable(stats[item]):
            marks[item], chosen[size] = stamp, item
            size += 1
    return size
