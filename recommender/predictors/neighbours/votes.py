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


class NeighbourRule(NamedTuple):
    metric: int
    k: int
    threshold: float = 0.0  # a neighbour's similarity must exceed this
    time_unit_ms: float = 0.0  # 0 turns the time factor off


class Neighbourhood(NamedTuple):
    """The ratings that one user's predictions are made from.

    By user, `own` is the user as one group, and `deviations` is aligned with `raters.values`.
    By item, `own` is everyone's ratings of the user's items, by user. Those items are numbered by
    their place in `deviations` and `own_norms`. Slope One writes its own deviations there.
    """

    own: Groups
    own_norms: np.ndarray
    raters: Groups
    norms: np.ndarray  # of every user, or by item of every item
    deviations: np.ndarray


@kernel
def by_users(rule: NeighbourRule, known: Neighbourhood, targets: np.ndarray) -> np.ndarray:
    """For each target, the mean deviation of its raters nearest to the user; NaN with none."""
    own, own_norms, raters, norms, deviations = known
    sums = np.empty((len(norms), SUMS))
    similarities, of_raters = np.empty(len(sums)), np.empty(len(sums))
    _compare(rule, own, np.int64(0), own_norms[0], raters, norms, sums, similarities)
    votes = np.empty(len(targets))
    for n in range(len(targets)):
        first, last = raters.starts[targets[n]], raters.starts[targets[n] + 1]
        for place in range(first, last):
            of_raters[place - first] = similarities[raters.others[place]]
        votes[n] = _vote(rule, of_raters[: last - first], deviations[first:last])
    return votes


@kernel
def by_items(rule: NeighbourRule, known: Neighbourhood, targets: np.ndarray) -> np.ndarray:
    """For each target, the mean deviation of the user's items nearest to it; NaN with none."""
    own, own_norms, raters, norms, deviations = known
    sums, similarities = np.empty((len(own_norms), SUMS)), np.empty(len(own_norms))
    votes = np.empty(len(targets))
    for n in range(len(targets)):
        item = np.int64(targets[n])
        _compare(rule, raters, item, norms[item], own, own_norms, sums, similarities)
        if rule.metric == SLOPE:
            for place in range(len(sums)):
                deviations[place] = sums[place, TERM] / sums[place, N]
        votes[n] = _vote(rule, similarities, deviations)
    return votes


@kernel(_nrt=False)
def _compare(
    rule: NeighbourRule,
    source: Groups,
    group: int,
    norm: float,
    reverse: Groups,
    norms: np.ndarray,
    sums: np.ndarray,
    similarities: np.ndarray,
) -> None:
    """The similarities of one group of `source`. `reverse` is the inverted index of the others."""
    metric, unit = rule.metric, rule.time_unit_ms
    for row in range(len(sums)):
        for column in range(SUMS):
            sums[row, column] = 0
    for place in range(source.starts[group], source.starts[group + 1]):
        link, x, time = source.others[place], np.float64(source.values[place]), source.times[place]
        for pair in range(np.uint64(reverse.starts[link]), np.uint64(reverse.starts[link + 1])):
            # Unsigned indices spare numba its test for negative ones.
            other, y = np.uint32(reverse.others[pair]), np.float64(reverse.values[pair])
            w = 1 / np.log(np.e + abs(time - reverse.times[pair]) / unit) if unit else 1.0
            sums[other, N] += 1
            sums[other, W] += w
            if metric <= EUCLIDEAN:
                sums[other, TERM] += (x - y) * (x - y)
            elif metric <= SLOPE:
                sums[other, TERM] += x - y if metric == SLOPE else abs(x - y)
            else:
                sums[other, TERM] += w * x * y
            if metric > COSINE:
                sums[other, XX] += x * x
                sums[other, YY] += y * y
            if metric == PEARSON:
                sums[other, X] += x
                sums[other, Y] += y
                sums[other, WX] += w * x
                sums[other, WY] += w * y
    for row in range(len(sums)):
        similarities[row] = -np.inf
        if sums[row, N]:
            similarity = _similarity(metric, sums[row], norm * norms[row])
            if similarity > rule.threshold:
                similarities[row] = similarity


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
def _vote(rule: NeighbourRule, similarities: np.ndarray, deviations: np.ndarray) -> float:
    total = weight = 0.0
    if rule.k < len(similarities):
        for neighbour in top(similarities, rule.k):
            total += similarities[neighbour] * deviations[neighbour]
            weight += similarities[neighbour]
    else:
        for neighbour in range(len(similarities)):
            if similarities[neighbour] > 0:
                total += similarities[neighbour] * deviations[neighbour]
                weight += similarities[neighbour]
    return total / weight
