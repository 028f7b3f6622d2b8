"""How much one id's events count, so that no crawler and no batch of new ids steers the lists.

Both factors follow from the id's timeline alone, so they do not depend on the order of arrival.
"""

from typing import Any

import numpy as np

from matinee.recommender.numeric.jit import kernel

_FULLY_COUNTED_EVENTS = 4096
_FIRST_TRUST, _TRUSTED_WEIGHT = 0.125, 3.0


@kernel(inline="always")
def share(events: int) -> float:
    """1 up to 4,096 events, and halved each time that they double. It scales trends and pairs."""
    factor = 1.0
    while events * factor > _FULLY_COUNTED_EVENTS:
        factor /= 2
    return factor


@kernel(_nrt=False)
def trust(line: np.ndarray) -> float:
    """How much else is known of the id: its weights besides the largest, as a share of three likes.

    It scales the counts and trends behind personal lists. An id with one event gets 1/24.
    """
    total, largest = _FIRST_TRUST, 0.0
    for event in line:
        total, largest = total + min(event.weight, largest), max(event.weight, largest)
        if total >= _TRUSTED_WEIGHT:
            return 1.0
    return total / _TRUSTED_WEIGHT


@kernel(inline="always")
def interest(event: Any, dislike_below: np.ndarray) -> float:
    """The event's weight, or 0 for a dislike or a low rating."""
    return np.float64(event.weight) * (event.weight >= dislike_below[event.type])
