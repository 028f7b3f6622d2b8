"""Similarities, and the weighted votes of the nearest neighbours.

Over the n ratings x and y that two users, or two items, have in common:

    msd               1 / (1 + Σ (x − y)² / n)
    shared cosine     Σ xy / √(Σ x² Σ y²)
    shrunk cosine     the same × (n − 1) / (n − 1 + 100), on baseline residuals
    cosine            Σ w xy / (‖x‖ ‖y‖), with the norms over all of each one's ratings
    pearson           Σ w (x − x̄)(y − ȳ) / √(Σ (x − x̄)² Σ (y − ȳ)²)
    euclidean         w̄ / (1 + √(Σ (x − y)² / n))
    city-block        w̄ / (1 + Σ |x − y| / n)

w is 1, or with the time factor 1 / ln(e + |T_x − T_y| / unit); w̄ is its mean.
"""

from typing import NamedTuple

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import top
from matinee.recommender.predictors.grouping import Groups

MSD, EUCLIDEAN, CITY_BLOCK, SLOPE, COSINE, SHARED_COSINE, SHRUNK_COSINE, PEARSON = range(8)
# The sums kept for a pair. TERM is Σ w xy, or the sum of the differences that the metric uses.
N, W, TERM, XX, YY, X, Y, WX, WY = range(9)
SUMS = 9


class Rule(NamedTuple):
    metric: int
    k: int
    threshold: float  # a neighbour's similarity must exceed this
    time_unit_ms: float  # 0 turns the time factor off


@kernel
def by_users(
    rule: Rule,
    own: Groups,
    raters: Groups,
    deviations: np.ndarray,
    user_norms: np.ndarray,
    own_norm: float,
    targets: np.ndarray,
) -> np.ndarray:
    """For each target, the mean deviation of its raters nearest to the user; NaN with none.

    `own` is the user as one group, and `deviations` runs beside `raters.values`.
    """
    sums = np.empty((len(user_norms), SUMS))
    nearness, nearby = np.empty(len(sums)), np.empty(len(sums))
    _compare(rule, own, np.int64(0), own_norm, raters, user_norms, sums, nearness)
    votes = np.empty(len(targets))
    for n in range(len(targets)):
        first, last = raters.starts[targets[n]], raters.starts[targets[n] + 1]
        for place in range(first, last):
            nearby[place - first] = nearness[raters.others[place]]
        votes[n] = _vote(rule, nearby[: last - first], deviations[first:last])
    return votes


@kernel
def by_items(
    rule: Rule,
    shared: Groups,
    raters: Groups,
    deviations: np.ndarray,
    item_norms: np.ndarray,
    own_norms: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """For each target, the mean deviation of the user's items nearest to it; NaN with none.

    `shared` holds everyone's ratings of the user's items, by user. Those items are numbered by
    their place in `deviations` and `own_norms`. Slope One writes its own deviations there.
    """
    sums, nearness = np.empty((len(own_norms), SUMS)), np.empty(len(own_norms))
    votes = np.empty(len(targets))
    for n in range(len(targets)):
        item = np.int64(targets[n])
        _compare(rule, raters, item, item_norms[item], shared, own_norms, sums, nearness)
        if rule.metric == SLOPE:
            for own in range(len(sums)):
                deviations[own] = sums[own, TERM] / sums[own, N]
        votes[n] = _vote(rule, nearness, deviations)
    return votes


@kernel(_nrt=False)
def _compare(
    rule: Rule,
    mine: Groups,
    which: int,
    norm: float,
    theirs: Groups,
    norms: np.ndarray,
    sums: np.ndarray,
    nearness: np.ndarray,
) -> None:
    """The similarity of one group of `mine` to everyone that it reaches through `theirs`."""
    metric, unit = rule.metric, rule.time_unit_ms
    for other in range(len(sums)):
        for column in range(SUMS):
            sums[other, column] = 0
    for place in range(mine.starts[which], mine.starts[which + 1]):
        link, x, time = mine.others[place], np.float64(mine.values[place]), mine.times[place]
        for pair in range(np.uint64(theirs.starts[link]), np.uint64(theirs.starts[link + 1])):
            # Unsigned indices spare numba its test for negative ones.
            met, y = np.uint32(theirs.others[pair]), np.float64(theirs.values[pair])
            w = 1 / np.log(np.e + abs(time - theirs.times[pair]) / unit) if unit else 1.0
            sums[met, N] += 1
            sums[met, W] += w
            if metric <= EUCLIDEAN:
                sums[met, TERM] += (x - y) * (x - y)
            elif metric <= SLOPE:
                sums[met, TERM] += x - y if metric == SLOPE else abs(x - y)
            else:
                sums[met, TERM] += w * x * y
            if metric > COSINE:
                sums[met, XX] += x * x
                sums[met, YY] += y * y
            if metric == PEARSON:
                sums[met, X] += x
                sums[met, Y] += y
                sums[met, WX] += w * x
                sums[met, WY] += w * y
    for other in range(len(sums)):
        nearness[other] = -np.inf
        if sums[other, N]:
            similarity = _similarity(metric, sums[other], norm * norms[other])
            if similarity > rule.threshold:
                nearness[other] = similarity


@kernel(inline="always")
def _similarity(metric: int, sums: np.ndarray, norms: float) -> float:
    n, term = sums[N], sums[TERM]
    if metric == MSD:
        return 1 / (1 + term / n)
    if metric == EUCLIDEAN:
        return sums[W] / n / (1 + np.sqrt(term / n))
    if metric == CITY_BLOCK:
        return sums[W] / n / (1 + term / n)
    if metric == SLOPE:
        return 1.0
    if metric == COSINE:
        return term / norms
    if metric == PEARSON:
        x, y = sums[X], sums[Y]
        xx, yy = n * sums[XX] - x * x, n * sums[YY] - y * y
        if xx <= 1e-12 * x * x or yy <= 1e-12 * y * y:
            return 0.0
        return (n * term - x * sums[WY] - y * sums[WX] + x * y * (sums[W] / n)) / np.sqrt(xx * yy)
    cosine = term / np.sqrt(sums[XX] * sums[YY])
    return cosine if metric == SHARED_COSINE else cosine * (n - 1) / (n - 1 + 100)


@kernel
def _vote(rule: Rule, nearness: np.ndarray, deviations: np.ndarray) -> float:
    total = weight = 0.0
    if rule.k < len(nearness):
        for neighbour in top(nearness, rule.k):
            total += nearness[neighbour] * deviations[neighbour]
            weight += nearness[neighbour]
    else:
        for neighbour in range(len(nearness)):
            if nearness[neighbour] > 0:
                total += nearness[neighbour] * deviations[neighbour]
                weight += nearness[neighbour]
    return total / weight
