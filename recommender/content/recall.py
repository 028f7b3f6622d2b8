"""A short cut to an item's nearest by content, for catalogues whose postings are long.

With casts and plots no two items are alike, and a search reads much of the catalogue. Events do
not change its outcome, only the order of ties. So the items strictly above some score are
remembered until the next edit, and scored one by one in place of a search.
"""

import numpy as np

from recommender.compiled import kernel
from recommender.content.nearest import offer, rounded
from recommender.content.vectors import Vectors, vector

WIDTH = 32
# For each group: `items[:count]` are all that score above some level, as of `State.edits`.
MEMORY = np.dtype([("edits", "i8"), ("count", "i4"), ("items", "i4", WIDTH)])
_LONG_SEARCH = 16_384
_FILTER = 4096


@kernel(inline="always")
def is_long(vectors: Vectors, tokens: np.ndarray) -> bool:
    postings = 0
    for token in tokens:
        postings += vectors.tokens[token].length
    return postings > _LONG_SEARCH


@kernel(inline="always")
def remember(memory: np.ndarray, group: int, edits: int, picks: np.ndarray) -> None:
    """Keep the first of these best PICKs, short of any tie that may go on past them."""
    kept = memory[group]
    kept.edits, kept.count = edits, 0
    for pick in picks[:WIDTH]:
        if pick.score > picks[min(len(picks), WIDTH) - 1].score:
            kept.items[kept.count] = pick.item
            kept.count += 1


@kernel
def recall(
    vectors: Vectors,
    stats: np.ndarray,
    item: int,
    memory: np.ndarray,
    neighbours: np.ndarray,
    picks: np.ndarray,
) -> tuple[int, int]:
    """What `gather` and `shortlist` give, but scoring only remembered items and NEIGHBOURs."""
    own, likely = vector(vectors, item), np.zeros(_FILTER, np.uint8)
    for entry in own:
        likely[entry.token & (_FILTER - 1)] = 1
    kept, entries = memory[vectors.members[item].group], vectors.entries
    found = size = np.int64(0)
    for index in range(kept.count + len(neighbours)):
        other = kept.items[index] if index < kept.count else neighbours[index - kept.count].item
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
        if index < kept.count:
            size = offer(picks, size, np.int64(other), rounded(total), stats)
    return int(found), int(size)
