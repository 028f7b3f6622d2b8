"""A short cut to an item's nearest by content, for catalogues whose postings are long.

With casts and plots no two items are alike, and a search reads much of the catalogue. Events do
not change its outcome, only the order of ties. So the items strictly above some score are
remembered until the next edit, and scored one by one in place of a search.
"""

import numpy as np

from matinee.recommender.content.nearest import offer, rounded
from matinee.recommender.content.vectors import Vectors, vector
from matinee.recommender.numeric.jit import kernel

WIDTH = 32
# For each item: `items[:count]` are all that score above some level, as of `State.edits`.
MEMORY = np.dtype([("edits", "i8"), ("count", "i4"), ("items", "i4", WIDTH)])
LONG_SEARCH = 16_384  # postings
_FILTER = 4096


@kernel(inline="always")
def gathered_score(values: Vectors, titles: Vectors, item: int) -> float:
    """The item's content similarity, from the `sums` of both parts."""
    return values.sums[values.members[item].group] + titles.sums[titles.members[item].group]


@kernel(inline="always")
def remember(memory: np.ndarray, item: int, edits: int, picks: np.ndarray) -> None:
    """Keep the first of these best PICKs, short of any tie that may go on past them."""
    kept = memory[item]
    kept.edits, kept.count = edits, 0
    for pick in picks[:WIDTH]:
        if pick.score > picks[min(len(picks), WIDTH) - 1].score:
            kept.items[kept.count] = pick.item
            kept.count += 1


@kernel
def recall(
    values: Vectors,
    titles: Vectors,
    stats: np.ndarray,
    item: int,
    memory: np.ndarray,
    neighbours: np.ndarray,
    picks: np.ndarray,
) -> tuple[int, int, int]:
    """A search that scores only remembered items and NEIGHBOURs.

    Returns what `gather` does for each part, and the number of `picks`.
    """
    kept = memory[item]
    others = np.empty(kept.count + len(neighbours), np.int32)
    for index in range(len(others)):
        remembered = index < kept.count
        others[index] = kept.items[index] if remembered else neighbours[index - kept.count].item
    found, titled = _gather_only(values, item, others), _gather_only(titles, item, others)
    size = np.int64(0)
    for other in others[: kept.count]:
        score = rounded(gathered_score(values, titles, other))
        size = offer(picks, size, np.int64(other), score, stats)
    return found, titled, int(size)


@kernel
def _gather_only(vectors: Vectors, item: int, others: np.ndarray) -> int:
    own, likely = vector(vectors, item), np.zeros(_FILTER, np.uint8)
    for entry in own:
        likely[entry.token & (_FILTER - 1)] = 1
    entries, found = vectors.entries, 0
    for other in others:
        group, total = vectors.members[other].group, 0.0
        for at in range(vectors.groups[group].start, vectors.groups[group].end):
            if likely[entries[at].token & (_FILTER - 1)]:
                for entry in own:
                    if entry.token == entries[at].token:
                        total += entry.weight * entries[at].weight
                        break
        if total > 0 and vectors.sums[group] == 0:
            vectors.sums[group], vectors.met[found] = total, group
            found += 1
    return found
