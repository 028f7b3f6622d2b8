"""The items nearest to an item.

    content  c(x, y), the sum over attributes of the cosine of the value sets
    ratings  sim(x, y), the time-decayed rating similarity
    hybrid   c(x, y) / c(x, x) + sim(x, y)

Ties go to the item with more raters, and so do places that nothing similar fills.
"""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from recommender.compiled import kernel
from recommender.content.index import ContentIndex
from recommender.content.nearest import NO_LIMIT, PICK, gather, offer, release, rounded, shortlist
from recommender.content.scores import chosen_fields
from recommender.content.vectors import Vectors, vector
from recommender.live.similarity import exact_row, row, similarity
from recommender.live.tables import CUT_ROW, Tables, listable
from recommender.query import Entry, Ranked, SimilarBy

SOURCES = get_args(SimilarBy)
_HYBRID, _RATINGS, _CONTENT = map(SOURCES.index, ("hybrid", "ratings", "content"))


class SimilarLists(NamedTuple):
    """One row for each item asked about."""

    items: np.ndarray  # int32, best first, then -1
    scores: np.ndarray
    similarities: np.ndarray
    sources: np.ndarray  # one index into SOURCES for each row


def similar(
    content: ContentIndex,
    item: str,
    n: int,
    by: SimilarBy = "hybrid",
    attributes: Sequence[str] = (),
) -> Ranked:
    """The item's n nearest; none for an unknown item. `attributes` limits content to those."""
    state = content.state
    lists = similar_lists(content, state.items.find([item]), n, by, attributes)
    entries = []
    for other, score, value in zip(*(column[0].tolist() for column in lists[:3]), strict=True):
        if other >= 0:
            known = state.catalogue[other]
            entries.append(Entry(state.items.ids[other], score, known and known.title, value))
    return Ranked(entries, SOURCES[lists.sources[0]])


def similar_lists(
    content: ContentIndex,
    items: np.ndarray,
    n: int,
    by: SimilarBy = "hybrid",
    attributes: Sequence[str] = (),
) -> SimilarLists:
    """`similar` for many item numbers. Items with the same attributes share their work."""
    content.refresh()
    vectors, shape = content.values.vectors, (len(items), n)
    sources = np.full(len(items), SOURCES.index("content" if by == "hybrid" else by), np.uint8)
    lists = SimilarLists(np.full(shape, -1, np.int32), np.zeros(shape), np.zeros(shape), sources)
    items = np.ascontiguousarray(items, np.int32)
    order = np.argsort(vectors.members["group"][items])
    fields = chosen_fields(content, attributes)
    _fill(content.state.tables, vectors, fields, items, order, SOURCES.index(by), lists)
    return lists


@kernel
def _fill(
    tables: Tables,
    vectors: Vectors,
    fields: np.ndarray,
    items: np.ndarray,
    order: np.ndarray,
    by: int,
    lists: SimilarLists,
) -> None:
    """The best of an item's row and of its group's n + 1 nearest are the best of all."""
    stats, slots, totals = tables.items, tables.slots, tables.totals[0]
    n, no_limit = lists.items.shape[1], np.int64(NO_LIMIT)
    picks, alike, popular = np.empty(n, PICK), np.empty(n + 1, PICK), np.empty(n + 1, PICK)
    group, scale = -1, 1.0
    found = alike_count = popular_count = np.int64(0)
    for place in order:
        item = np.int64(items[place])
        if item < 0 or not (stats[item].catalogued or listable(stats[item])):
            continue
        if by != _RATINGS and vectors.members[item].group != group:
            group = vectors.members[item].group
            release(vectors, found)
            tokens, weights, square = _bag(vectors, fields, item)
            scale = 1 / square if by == _HYBRID and square > 0 else 1.0
            found = gather(vectors, tokens, weights)
            alike_count = shortlist(vectors, stats, found, alike, no_limit, no_limit)
            if alike_count <= n and popular_count == 0:
                for other in range(totals.items):
                    if listable(stats[other]):
                        popular_count = offer(popular, popular_count, other, 0.0, stats)
            if alike_count <= n:
                for pick in popular[:popular_count]:
                    if rounded(vectors.sums[vectors.members[pick.item].group]) <= 0:
                        alike_count = offer(alike, alike_count, np.int64(pick.item), 0.0, stats)

        neighbours = _neighbours(tables, item, n)
        values, size = np.empty(len(neighbours)), np.int64(0)
        for index in range(len(neighbours)):
            other = np.int64(neighbours[index].item)
            values[index] = value = similarity(
                neighbours[index], stats[item].squares, stats[other].squares, totals.shrinkage
            )
            if value > 0 and listable(stats[other]):
                slots[other] = index
                if by != _CONTENT:
                    score = rounded(vectors.sums[vectors.members[other].group] * scale + value)
                    size = offer(picks, size, other, score, stats)
        if size:
            lists.sources[place] = by
        for pick in alike[:alike_count]:
            other = np.int64(pick.item)
            if other != item and (by == _CONTENT or slots[other] < 0):
                score = rounded(vectors.sums[vectors.members[other].group] * scale)
                size = offer(picks, size, other, score, stats)

        for index in range(size):
            slot = slots[picks[index].item]
            lists.items[place, index] = picks[index].item
            lists.scores[place, index] = picks[index].score
            lists.similarities[place, index] = values[slot] if slot >= 0 else 0.0
        for neighbour in neighbours:
            slots[neighbour.item] = -1
    release(vectors, found)


@kernel(inline="always")
def _bag(vectors: Vectors, fields: np.ndarray, item: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The item's tokens in the chosen fields, their weights, and its similarity to itself."""
    entries = vector(vectors, item)
    tokens, weights = np.empty(len(entries), np.int32), np.empty(len(entries))
    size, square = 0, 0.0
    for entry in entries:
        if entry.weight > 0 and fields[vectors.tokens[entry.token].field]:
            tokens[size], weights[size] = entry.token, entry.weight
            square += entry.weight * entry.weight
            size += 1
    return tokens[:size], weights[:size], square


@kernel(inline="always")
def _neighbours(tables: Tables, item: int, n: int) -> np.ndarray:
    """The cached row, unless it was cut too short to fill the list."""
    neighbours, stats = row(tables, item), tables.items
    if stats[item].row != CUT_ROW:
        return neighbours
    for neighbour in neighbours:
        n -= listable(stats[neighbour.item])
        if n == 0:
            return neighbours
    return exact_row(tables, item, tables.totals[0].items)
