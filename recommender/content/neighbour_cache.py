"""A cache of each item's nearest by content, for catalogues whose postings are long.

With casts and plots no two items are alike, and a search reads much of the catalogue. Events do
not change its outcome, only the order of ties. So the items strictly above some score are
cached until the next edit, and scored one by one in place of a search.
"""

from typing import NamedTuple

import numpy as np

from matinee.recommender.content.nearest import insert_hit, rounded
from matinee.recommender.content.vectors import Vectors, vector
from matinee.recommender.numeric.jit import kernel

WIDTH = 32
# For each item: `items[:count]` are all that score above some level, as of `State.edits`.
CACHE_RECORD = np.dtype([("edits", "i8"), ("count", "i4"), ("items", "i4", WIDTH)])
_BLOOM_SIZE = 4096


class Search(NamedTuple):
    """What a search for similar items reads. The two masks say which fields to compare."""

    values: Vectors
    value_fields: np.ndarray
    titles: Vectors
    title_fields: np.ndarray
    stats: np.ndarray
    cache: np.ndarray
    edits: int
    by: int  # an index into `similar.SOURCES`


@kernel(inline="always")
def content_score(values: Vectors, titles: Vectors, item: int) -> float:
    """The item's content similarity, from the `sums` of both indexes."""
    return values.sums[values.members[item].group] + titles.sums[titles.members[item].group]


@kernel(inline="always")
def cache_hits(cache: np.ndarray, item: int, edits: int, hits: np.ndarray) -> None:
    """Keep the first of these best HITs, without any tie that may continue past them."""
    record = cache[item]
    record.edits, record.count = edits, 0
    for hit in hits[:WIDTH]:
        if hit.score > hits[min(len(hits), WIDTH) - 1].score:
            record.items[record.count] = hit.item
            record.count += 1


@kernel
def search_cached(
    search: Search, item: int, neighbours: np.ndarray, hits: np.ndarray
) -> tuple[int, int, int]:
    """A search that scores only the cached items and NEIGHBOURs.

    Returns what `dot_products` does for each index, and the number of `hits`.
    """
    values, titles, record = search.values, search.titles, search.cache[item]
    others = np.empty(record.count + len(neighbours), np.int32)
    for index in range(len(others)):
        cached = index < record.count
        others[index] = record.items[index] if cached else neighbours[index - record.count].item
    found = _dot_products_among(values, item, others)
    titled = _dot_products_among(titles, item, others)
    size = np.int64(0)
    for other in others[: record.count]:
        score = rounded(content_score(values, titles, other))
        size = insert_hit(hits, size, np.int64(other), score, search.stats)
    return found, titled, int(size)


@kernel
def _dot_products_among(vectors: Vectors, item: int, others: np.ndarray) -> int:
    """`dot_products` for these others alone. A one-hash Bloom filter skips unshared tokens."""
    own, bloom = vector(vectors, item), np.zeros(_BLOOM_SIZE, np.uint8)
    for entry in own:
        bloom[entry.token & (_BLOOM_SIZE - 1)] = 1
    entries, found = vectors.entries, 0
    for other in others:
        group, total = vectors.members[other].group, 0.0
        for at in range(vectors.groups[group].start, vectors.groups[group].end):
            if bloom[entries[at].token & (_BLOOM_SIZE - 1)]:
                for entry in own:
                    if entry.token == entries[at].token:
                        total += entry.weight * entries[at].weight
                        break
        if total > 0 and vectors.sums[group] == 0:
            vectors.sums[group], vectors.touched[found] = total, group
            found += 1
    return found
