"""The events that a list is made from: the latest, the latest dislikes, and a sample of the rest.

With k the number of later events and w the event's weight, a seed counts as

    LAST     w if it is the newest, else 0        SHORT   w · 0.7^k
    MEDIUM   w / (1 + k)                          LONG    w² / √(8 + k)
    VISIT    w / (1 + minutes before the newest / 10) / √(1 + k)

Each is then multiplied by the learned worth of its type, and by 1 + ln(times that it happened)/2.
Events that share a time, such as a basket, share their weights evenly. A rating in the lowest
40% of the scale counts for none of these, and for AGAINST alone.
"""

from typing import Any, NamedTuple

import numpy as np

from matinee.recommender.live.tables import RECORD
from matinee.recommender.numeric.jit import kernel

LAST, SHORT, MEDIUM, LONG, VISIT, AGAINST = range(6)
_LATEST, _OLDER, _DISLIKES, _REACH = 32, 12, 8, 400
MOST_SEEDS = _LATEST + _OLDER + _DISLIKES


class Seeds(NamedTuple):
    events: np.ndarray  # RECORD, newest first
    weights: np.ndarray  # float32 [seed, LAST … AGAINST]


@kernel(_nrt=False)
def total_weight(weights: np.ndarray, column: int) -> np.float32:
    """The sum of one column of the seeds' weights, kept above 0 to divide by."""
    total = np.float32(0.05)
    for seed in range(len(weights)):
        total += weights[seed, column]
    return total


@kernel(inline="always")
def repeat_factor(event: Any) -> float:
    return 1 + np.log(np.float64(event.total)) / 2 if event.total > 1 else 1.0


@kernel
def pick_seeds(
    line: np.ndarray, dislike_below: np.ndarray, lowest: float, worth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`lowest` is the weight of the lowest rating."""
    events, weights = np.empty(MOST_SEEDS, RECORD), np.zeros((MOST_SEEDS, AGAINST + 1), np.float32)
    reach, factors = min(len(line), _REACH), np.empty(MOST_SEEDS, np.float32)
    stride = max(1, (reach - _LATEST + _OLDER - 1) // _OLDER)
    size = dislikes = 0
    for k in range(reach):
        event, weight = line[len(line) - 1 - k], weights[min(size, MOST_SEEDS - 1)]
        if event.weight < dislike_below[event.type]:
            if dislikes == _DISLIKES:
                continue
            dislikes += 1
            mildness = (event.weight - lowest) / (dislike_below[event.type] - lowest)
            weight[AGAINST] = (1 - mildness / 1.5) / np.sqrt(1.0 + k)
        elif k < _LATEST or (k - _LATEST) % stride == 0:
            minutes = (line[len(line) - 1].time - event.time) / 60_000
            weight[LAST] = size == dislikes
            weight[SHORT] = 0.7 ** np.float64(k)
            weight[MEDIUM] = 1 / (1 + k)
            weight[LONG] = event.weight * (1 if k < _LATEST else np.sqrt(stride)) / np.sqrt(8.0 + k)
            weight[VISIT] = 1 / (1 + minutes / 10) / np.sqrt(1.0 + k)
        else:
            continue
        events[size], factors[size] = event, worth[event.type] * repeat_factor(event)
        size += 1

    start = 0
    for end in range(1, size + 1):
        if end < size and events[end].time == events[start].time:
            continue
        for column in range(AGAINST):
            total, liked = 0.0, 0
            for seed in range(start, end):
                total += weights[seed, column]
                liked += weights[seed, AGAINST] == 0
            for seed in range(start, end):
                if weights[seed, AGAINST] == 0:
                    weights[seed, column] = total / liked * events[seed].weight * factors[seed]
        start = end
    return events[:size], weights[:size]
