"""Choosing the few hundred items that are worth scoring.

`marks` has a byte for each item. An item is closed, to this user or because it is already
chosen, while its byte equals the current stamp; a new stamp opens them all at no cost.
"""

import numpy as np

from matinee.recommender.live.tables import Tables, listable
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking.tally import Tally

_BUCKETS, _BUCKET_BITS = 4096, 19


@kernel(_nrt=False)
def close_taken(
    tally: Tally, line: np.ndarray, takes_off: np.ndarray, marks: np.ndarray, stamp: int
) -> int:
    """Close what the user has taken off. Returns how many of the tally's items are new to them."""
    others = tally.size[0]
    for index in range(len(line)):
        item = np.uint32(line[index].item)
        others -= tally.slots[item] > 0
        if takes_off[line[index].type]:
            marks[item] = stamp
    return others


@kernel
def strongest(tally: Tally, count: int, marks: np.ndarray, stamp: int) -> np.ndarray:
    """About `count` open items with the most evidence, in no order.

    The leading bits of a float are its logarithm, so a histogram of them finds the cut in one
    pass. The bucket at the cut is kept whole, so that order plays no part, up to twice the count.
    """
    met, sums, size = tally.met, tally.sums, tally.size[0] + 1
    values, histogram = np.empty(size, np.float32), np.zeros(_BUCKETS, np.int32)
    for slot in range(size):
        value = (
            sums[slot, f.MEDIUM]
            + sums[slot, f.AFTER]
            + sums[slot, f.SHORT] / 2
            + (sums[slot, f.LONG] + sums[slot, f.SHARED]) / 4
        )
        value += (
            3 * (sums[slot, f.PEERS] + sums[slot, f.RARE] + sums[slot, f.TITLE])
            + 20 * sums[slot, f.SEEN]
            + 5 * sums[slot, f.PEERS_NEXT]
        )
        values[slot] = value * (marks[np.uint32(met[slot])] != stamp)
    buckets = values.view(np.uint32)
    for slot in range(size):
        buckets[slot] = (buckets[slot] >> _BUCKET_BITS) & (_BUCKETS - 1)
    for slot in range(size):
        histogram[buckets[slot]] += 1
    cut, found = _BUCKETS, 0
    while cut > 1 and found < count:
        cut -= 1
        found += histogram[cut]
    room = min(found, 2 * count)
    items, spare, found = np.empty(room + 1, np.int32), room - found + histogram[cut], 0
    for slot in range(size):
        if buckets[slot] >= cut:
            items[found] = met[slot]
            spare -= buckets[slot] == cut
            found += buckets[slot] > cut or spare >= 0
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
