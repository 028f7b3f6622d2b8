"""The items nearest to a bag of tokens, found through the postings.

A bag is two arrays: distinct tokens (int32) and their weights (float64).
"""

import numpy as np

from matinee.recommender.content.vectors import Vectors
from matinee.recommender.live.tables import listable
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import top

# A shortlist is an array of these, best first: by score, then count, then the lower hash.
PICK = np.dtype([("score", "f8"), ("hash", "i8"), ("count", "i4"), ("item", "i4")], align=True)
NO_LIMIT = 2**62
_POSTINGS_READ = 8192
_ITEMS_READ = 1024
_SMALL_GROUP = 8
_STEP = 1e-9  # the least score that `rounded` keeps
# Stands for a sum of zero, which would pass for a group not yet met.
_TRACE = 1e-200


@kernel(inline="always")
def rounded(score: float) -> float:
    """Without the noise that depends on the order of a sum, which would break ties."""
    return np.rint(score * 1e9) / 1e9


@kernel(_nrt=False)
def is_known(stats: np.ndarray, item: int) -> bool:
    """Whether one can ask about the item, as one can about a hidden one."""
    return stats[item].catalogued or listable(stats[item])


@kernel(_nrt=False)
def offer(picks: np.ndarray, size: int, item: int, score: float, stats: np.ndarray) -> int:
    """Put an item in its place among the first `size` picks, if it earns one. Returns the size."""
    count, mark = stats[item].count, stats[item].hash
    at = size
    while at > 0:
        ahead = picks[at - 1]
        if ahead.score > score or (
            ahead.score == score
            and (ahead.count > count or (ahead.count == count and ahead.hash < mark))
        ):
            break
        if at < len(picks):
            picks[at] = ahead
        at -= 1
    if at < len(picks):
        pick = picks[at]
        pick.score, pick.hash, pick.count, pick.item = score, mark, count, item
    return min(size + 1, len(picks))


@kernel
def best(scores: np.ndarray, stats: np.ndarray, n: int) -> np.ndarray:
    """The n best PICKs of one score for each item. A score of -inf is never picked."""
    picks, size = np.empty(n, PICK), np.int64(0)
    for item in range(len(scores) if n else 0):
        if scores[item] > -np.inf and (size < n or scores[item] >= picks[n - 1].score):
            size = offer(picks, size, item, scores[item], stats)
    return picks[:size]


@kernel(_nrt=False)
def gather(vectors: Vectors, tokens: np.ndarray, weights: np.ndarray) -> int:
    """Leave each group's dot product in `sums`, and return how many groups `met` now lists."""
    postings, sums, met = vectors.postings, vectors.sums, vectors.met
    found = 0
    for index in range(len(tokens)):
        token, weight = vectors.tokens[tokens[index]], weights[index]
        for at in range(token.start, token.start + token.length):
            group = postings[at].group
            before = sums[group]
            met[found] = group
            found += before == 0
            after = before + weight * postings[at].weight
            sums[group] = after if after != 0 else _TRACE
    return found


@kernel(_nrt=False)
def release(vectors: Vectors, found: int) -> None:
    for index in range(found):
        vectors.sums[vectors.met[index]] = 0


@kernel
def shortlist(
    vectors: Vectors, stats: np.ndarray, found: int, picks: np.ndarray, raters: int, reads: int
) -> int:
    """After `gather`, fill `picks` with the best listable items that score above zero.

    Only items with at most `raters` raters count. Large groups are opened best first, and no
    lower score is tried once they have given `reads` items to look at. Returns the number picked.
    """
    if len(picks) == 0:
        return 0
    large, scores, waiting = np.empty(found, np.int32), np.empty(found), 0
    size, floor = np.int64(0), _STEP
    for index in range(found):
        group = vectors.met[index]
        if vectors.sums[group] < floor - _STEP:
            continue
        score = rounded(vectors.sums[group])
        if score < floor:
            continue
        if vectors.groups[group].size > _SMALL_GROUP:
            large[waiting], scores[waiting] = group, score
            waiting += 1
            continue
        size = _open(
            vectors.members, vectors.groups[group].first, score, stats, raters, picks, size
        )
        floor = picks[size - 1].score if size == len(picks) else floor

    level, batch = np.inf, np.int64(8)
    while True:
        leaders = top(scores[:waiting], batch)
        for index in leaders:
            if scores[index] < floor or (reads <= 0 and scores[index] < level):
                return int(size)
            level, scores[index] = scores[index], -np.inf
            opened = vectors.groups[large[index]]
            size = _open(vectors.members, opened.first, level, stats, raters, picks, size)
            floor = picks[size - 1].score if size == len(picks) else floor
            reads -= opened.size
        if len(leaders) < batch:
            return int(size)
        batch *= 8


@kernel(_nrt=False)
def _open(
    members: np.ndarray,
    first: int,
    score: float,
    stats: np.ndarray,
    raters: int,
    picks: np.ndarray,
    size: int,
) -> int:
    item = np.int64(first)
    while item >= 0:
        if stats[item].count <= raters and listable(stats[item]):
            size = offer(picks, size, item, score, stats)
        item = members[item].next
    return size


@kernel
def candidates(
    vectors: Vectors,
    stats: np.ndarray,
    tokens: np.ndarray,
    weights: np.ndarray,
    count: int,
    unrated: int,
) -> np.ndarray:
    """PICKs: up to `count` listable items near the bag, then up to `unrated` with no events.

    `stats` is an ITEM array. An item can be in both parts. To bound the cost, only the rarest
    tokens are followed, as many as a fixed number of postings allows; `score` covers those alone.
    """
    # Tokens that are equally rare stand or fall together, whatever their order in the bag.
    costs, rarest = np.zeros(64, np.int64), 63
    bands = np.empty(len(tokens), np.int64)
    for index in range(len(tokens)):
        spread = vectors.tokens[tokens[index]].groups
        bands[index] = band = int(2 * np.log2(spread + 1.0))
        costs[band] += spread
        if spread and weights[index] > 0:
            rarest = min(rarest, band)
    spent, cut = 0, 0
    while cut < 64 and (cut <= rarest or spent + costs[cut] <= _POSTINGS_READ):
        spent += costs[cut]
        cut += 1
    kept, kept_weights, size = np.empty(len(tokens), np.int32), np.empty(len(tokens)), 0
    for index in range(len(tokens)):
        if bands[index] < cut:
            kept[size], kept_weights[size] = tokens[index], weights[index]
            size += 1

    found = gather(vectors, kept[:size], kept_weights[:size])
    picks, reads = np.empty(count + unrated, PICK), _ITEMS_READ + count + unrated
    size = shortlist(vectors, stats, found, picks[:count], np.int64(NO_LIMIT), reads)
    size += shortlist(vectors, stats, found, picks[size : size + unrated], np.int64(0), reads)
    release(vectors, found)
    return picks[:size]
