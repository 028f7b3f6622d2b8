"""The items nearest to a query vector, found through the inverted index.

A query vector is two arrays: distinct tokens (int32) and their weights (float64).
"""

import numpy as np

from matinee.recommender.content.vectors import Vectors, vector
from matinee.recommender.live.tables import listable
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import top

# Results are arrays of these, best first: by score, then count, then the lower hash.
HIT = np.dtype([("score", "f8"), ("hash", "i8"), ("count", "i4"), ("item", "i4")], align=True)
NO_LIMIT = 2**62
_POSTINGS_READ = 8192
_ITEMS_READ = 1024
_SMALL_GROUP, _BLOOM_SIZE = 8, 4096
STEP = 1e-9  # the least score that `rounded` keeps
# Stands for a sum of zero, which would pass for a group not yet touched.
_NEARLY_ZERO = 1e-200


@kernel(inline="always")
def rounded(score: float) -> float:
    """Without the noise that depends on the order of a sum, which would break ties."""
    return np.rint(score * 1e9) / 1e9


@kernel(_nrt=False)
def is_known(stats: np.ndarray, item: int) -> bool:
    """Whether one can ask about the item, as one can about a hidden one."""
    return stats[item].catalogued or listable(stats[item])


@kernel(_nrt=False)
def insert_hit(hits: np.ndarray, size: int, item: int, score: float, stats: np.ndarray) -> int:
    """Insert an item in order among the first `size` hits, if it fits. Returns the size."""
    count, id_hash = stats[item].count, stats[item].hash
    at = size
    while at > 0:
        ahead = hits[at - 1]
        if ahead.score > score or (
            ahead.score == score
            and (ahead.count > count or (ahead.count == count and ahead.hash < id_hash))
        ):
            break
        if at < len(hits):
            hits[at] = ahead
        at -= 1
    if at < len(hits):
        hit = hits[at]
        hit.score, hit.hash, hit.count, hit.item = score, id_hash, count, item
    return min(size + 1, len(hits))


@kernel
def best(scores: np.ndarray, stats: np.ndarray, n: int) -> np.ndarray:
    """The n best HITs of one score for each item. A score of -inf is never picked."""
    hits, size = np.empty(n, HIT), np.int64(0)
    for item in range(len(scores) if n else 0):
        if scores[item] > -np.inf and (size < n or scores[item] >= hits[n - 1].score):
            size = insert_hit(hits, size, item, scores[item], stats)
    return hits[:size]


@kernel(_nrt=False)
def _accumulate(vectors: Vectors, token: int, weight: float, found: int) -> int:
    """Add one term to the dot products in `sums`. `found`, before and after, counts `touched`."""
    postings, sums, start = vectors.postings, vectors.sums, vectors.tokens[token].start
    for at in range(start, start + vectors.tokens[token].length):
        group = postings[at].group
        before = sums[group]
        # A branch-free append: always write, and advance only for a new group.
        vectors.touched[found] = group
        found += before == 0
        after = before + weight * postings[at].weight
        sums[group] = after if after != 0 else _NEARLY_ZERO
    return found


@kernel(_nrt=False)
def dot_products(vectors: Vectors, tokens: np.ndarray, weights: np.ndarray) -> int:
    """Leave each group's dot product in `sums`, and return how many groups `touched` lists."""
    found = np.int64(0)
    for index in range(len(tokens)):
        found = _accumulate(vectors, tokens[index], weights[index], found)
    return int(found)


@kernel(_nrt=False)
def square_and_postings(vectors: Vectors, fields: np.ndarray, item: int) -> tuple[float, int]:
    """Over the chosen fields: the item's similarity to itself, and the postings a search reads."""
    square, postings = 0.0, 0
    for entry in vector(vectors, item):
        token = vectors.tokens[entry.token]
        if entry.weight > 0 and fields[token.field]:
            square += entry.weight * entry.weight
            postings += token.length
    return square, postings


@kernel(_nrt=False)
def dot_products_with(vectors: Vectors, fields: np.ndarray, item: int) -> int:
    """`dot_products` for the item's own vector, over the chosen fields."""
    found = np.int64(0)
    for entry in vector(vectors, item):
        if entry.weight > 0 and fields[vectors.tokens[entry.token].field]:
            found = _accumulate(vectors, entry.token, entry.weight, found)
    return int(found)


@kernel
def dot_products_among(
    vectors: Vectors, fields: np.ndarray, item: int, others: np.ndarray
) -> np.ndarray:
    """The item's with each of these. A one-hash Bloom filter skips unshared tokens."""
    own, bloom = vector(vectors, item), np.zeros(_BLOOM_SIZE, np.uint8)
    for entry in own:
        bloom[entry.token & (_BLOOM_SIZE - 1)] |= fields[vectors.tokens[entry.token].field]
    entries, totals = vectors.entries, np.zeros(len(others))
    for index in range(len(others) if len(own) else 0):
        group = vectors.groups[vectors.members[others[index]].group]
        for at in range(group.start, group.end):
            if bloom[entries[at].token & (_BLOOM_SIZE - 1)]:
                for entry in own:
                    if entry.token == entries[at].token:
                        is_chosen = fields[vectors.tokens[entry.token].field]
                        totals[index] += entry.weight * entries[at].weight * is_chosen
                        break
    return totals


@kernel(_nrt=False)
def clear_sums(vectors: Vectors, found: int) -> None:
    for index in range(found):
        vectors.sums[vectors.touched[index]] = 0


@kernel
def top_items(vectors: Vectors, stats: np.ndarray, found: int, hits: np.ndarray, reads: int) -> int:
    """After `dot_products`, fill `hits` with the best listable items that score above zero.

    Large groups are read best first, and no lower score is tried once they have given `reads`
    items. Returns the number of hits.
    """
    if len(hits) == 0:
        return 0
    large, scores, waiting = np.empty(found, np.int32), np.empty(found), 0
    size, floor = np.int64(0), STEP
    for index in range(found):
        group = vectors.touched[index]
        if vectors.sums[group] < floor - STEP:
            continue
        score = rounded(vectors.sums[group])
        if score < floor:
            continue
        if vectors.groups[group].size > _SMALL_GROUP:
            large[waiting], scores[waiting] = group, score
            waiting += 1
            continue
        size = _insert_group(vectors.members, vectors.groups[group].first, score, stats, hits, size)
        floor = hits[size - 1].score if size == len(hits) else floor

    level, batch = np.inf, np.int64(8)
    while True:
        ranked = top(scores[:waiting], batch)
        for index in ranked:
            if scores[index] < floor or (reads <= 0 and scores[index] < level):
                return int(size)
            level, scores[index] = scores[index], -np.inf
            record = vectors.groups[large[index]]
            size = _insert_group(vectors.members, record.first, level, stats, hits, size)
            floor = hits[size - 1].score if size == len(hits) else floor
            reads -= record.size
        if len(ranked) < batch:
            return int(size)
        batch *= 8


@kernel(_nrt=False)
def _insert_group(
    members: np.ndarray, first: int, score: float, stats: np.ndarray, hits: np.ndarray, size: int
) -> int:
    item = np.int64(first)
    while item >= 0:
        if listable(stats[item]):
            size = insert_hit(hits, size, item, score, stats)
        item = members[item].next
    return size


@kernel
def candidates(
    vectors: Vectors, stats: np.ndarray, tokens: np.ndarray, weights: np.ndarray, count: int
) -> np.ndarray:
    """HITs: up to `count` listable items near the query vector.

    `stats` is an ITEM array. To bound the cost, only the rarest tokens are followed, as many as
    a fixed number of postings allows; `score` covers those alone.
    """
    # Tokens that are equally rare are kept or dropped together, whatever their order.
    costs, rarest = np.zeros(64, np.int64), 63
    bands = np.empty(len(tokens), np.int64)
    for index in range(len(tokens)):
        frequency = vectors.tokens[tokens[index]].groups
        bands[index] = band = int(2 * np.log2(frequency + 1.0))
        costs[band] += frequency
        if frequency and weights[index] > 0:
            rarest = min(rarest, band)
    spent, cut = 0, 0
    while cut < 64 and (cut <= rarest or spent + costs[cut] <= _POSTINGS_READ):
        spent += costs[cut]
        cut += 1
    kept = bands < cut
    found, hits = dot_products(vectors, tokens[kept], weights[kept]), np.empty(count, HIT)
    size = top_items(vectors, stats, found, hits, _ITEMS_READ + count)
    clear_sums(vectors, found)
    return hits[:size]
