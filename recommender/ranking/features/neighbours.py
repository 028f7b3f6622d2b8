"""The evidence for each candidate, channel by channel."""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking import evidence as e
from matinee.recommender.ranking.stages import Candidates, Feature, Scope

SCOPE = Scope.CANDIDATE
_BY_CHANNEL = {
    e.LAST: ("near the last item", "similarity", 0.1, 0.02),
    e.SHORT: ("near the last few", "similarity", 0.3, 0.02),
    e.MEDIUM: ("near recent items", "similarity", 0.5, 0.02),
    e.LONG: ("near all items", "similarity", 0.2, 0.02),
    e.VISIT: ("near this visit", "similarity", 0.1, 0.02),
    e.AFTER: ("comes after recent items", "similarity", 0.1, 0.02),
    e.SHARED: ("shares users with recent items", "similarity", 0.0, 0.02),
    e.RARE: ("shares a rare value", "content", 0.1, 0.01),
    e.TITLE: ("shares a rare title word", "title", 0.2, 0.01),
    e.SEEN: ("seen before", "seen", 0.3, 0.05),
    e.REPEATS: ("times that it was repeated", "repeats", 0.8, 1.0),
    e.LATELY: ("had lately", "repeats", 0.2, 0.3),
    e.SINCE: ("hours since it was had", "seen", 0.0, 6.0),
    e.DUE: ("usual intervals since it was had", "repeats", 0.0, 0.5),
}
FEATURES = [Feature(*_BY_CHANNEL[channel], personal=True) for channel in range(e.OPPOSED)]


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    slots, _, sums, _ = candidates.ranker.accumulator
    _fill(rows, slots, sums, candidates.items)


@kernel(_nrt=False)
def _fill(rows: np.ndarray, slots: np.ndarray, sums: np.ndarray, items: np.ndarray) -> None:
    for column in range(len(items)):
        slot = slots[items[column]]
        for channel in range(e.OPPOSED):
            rows[channel, column] = sums[slot, channel]
