"""A cache of each item's nearest by content, for catalogues whose postings are long.

With casts and plots no two items are alike, and a search reads much of the catalogue. Events do
not change its outcome, only the order of ties. So the items strictly above some score are
cached until the next edit, and scored one by one in place of a search.
"""

import numpy as np

from matinee.recommender.numeric.jit import kernel

WIDTH = 32
# For each item: `items[:count]` are all that score above some level, as of `State.edits`.
CACHE_RECORD = np.dtype([("edits", "i8"), ("count", "i4"), ("items", "i4", WIDTH)])


@kernel(inline="always")
def cache_hits(cache: np.ndarray, item: int, edits: int, hits: np.ndarray) -> None:
    """Keep the first of these best HITs, without any tie that may continue past them."""
    record = cache[item]
    record.edits, record.count = edits, 0
    for hit in hits[:WIDTH]:
        if hit.score > hits[min(len(hits), WIDTH) - 1].score:
            record.items[record.count] = hit.item
            record.count += 1
