"""Picking the best few of many scores."""

import numpy as np

from matinee.recommender.numeric.jit import kernel

_BUCKETS, _BUCKET_BITS = 4096, 19


@kernel
def top(scores: np.ndarray, k: int) -> np.ndarray:
    """Positions of the k highest float64 scores, best first. Of equals, the earlier wins.

    A score of -inf or NaN is never picked, so fewer than k may come back.
    """
    heap = np.empty(min(k, len(scores)), np.int32)
    size = 0
    floor = -np.inf if k else np.inf
    for position in range(len(scores)):
        if not scores[position] > floor:
            continue
        if size < k:
            heap[size] = position
            size += 1
            if size < k:
                continue
            _heapify(heap, size, scores)
        else:
            heap[0] = position
            _sink(heap, np.int64(0), size, scores)
        floor = scores[heap[0]]
    if size < k:
        _heapify(heap, size, scores)
    for last in range(size - 1, 0, -1):
        heap[0], heap[last] = heap[last], heap[0]
        _sink(heap, np.int64(0), last, scores)
    return heap[:size]


@kernel
def top_unsorted(scores: np.ndarray, k: int) -> np.ndarray:
    """The positions that `top` gives for finite scores, in rising order. It is far quicker."""
    if len(scores) <= k or k == 0:
        return np.arange(min(k, len(scores))).astype(np.int32)
    # Quickselect, without branches: the k-th highest score is the `wanted`-th of values[:size].
    values, spare, size, wanted = scores.copy(), np.empty(len(scores)), len(scores), k
    while True:
        a, b, c = values[0], values[size // 2], values[size - 1]
        cut, higher, lower = max(min(a, b), min(max(a, b), c)), 0, 0
        for at in range(size):
            values[higher] = spare[lower] = value = values[at]
            higher, lower = higher + (value > cut), lower + (value < cut)
        if wanted <= higher:
            size = higher
        elif wanted > size - lower:
            values, spare, size, wanted = spare, values, lower, wanted - (size - lower)
        else:
            break
    chosen, found, ties = np.empty(k + 1, np.int32), 0, wanted - higher
    for at in range(len(scores)):
        chosen[found] = at
        ties -= scores[at] == cut
        found += (scores[at] > cut) | ((scores[at] == cut) & (ties >= 0))
    return chosen[:found]


@kernel
def roughly_top(values: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """The labels of about the k highest positive float32 values, in no order. Spoils the values.

    The leading bits of a float are its logarithm, so a histogram of them finds the cut in one
    pass. The bucket at the cut is kept whole, so that order plays no part, up to 2k labels.
    """
    buckets, histogram = values.view(np.uint32), np.zeros(_BUCKETS, np.int32)
    for at in range(len(values)):
        buckets[at] = (buckets[at] >> _BUCKET_BITS) & (_BUCKETS - 1)
    for at in range(len(values)):
        histogram[buckets[at]] += 1
    cut, found = _BUCKETS, 0
    while cut > 1 and found < k:
        cut -= 1
        found += histogram[cut]
    room = min(found, 2 * k)
    chosen, spare, found = np.empty(room + 1, np.int32), room - found + histogram[cut], 0
    for at in range(len(values)):
        if buckets[at] >= cut:
            chosen[found] = labels[at]
            spare -= buckets[at] == cut
            found += buckets[at] > cut or spare >= 0
    return chosen[:found]


@kernel(inline="always")
def _heapify(heap: np.ndarray, size: int, scores: np.ndarray) -> None:
    for parent in range(size // 2 - 1, -1, -1):
        _sink(heap, parent, size, scores)


@kernel(_nrt=False)
def _sink(heap: np.ndarray, parent: int, size: int, scores: np.ndarray) -> None:
    moving = heap[parent]
    score = scores[moving]
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size:
            left, right = heap[child], heap[child + 1]
            child += (scores[right] < scores[left]) | (
                (scores[right] == scores[left]) & (right > left)
            )
        worst = heap[child]
        if scores[worst] > score or (scores[worst] == score and worst < moving):
            break
        heap[parent] = worst
        parent = child
    heap[parent] = moving
