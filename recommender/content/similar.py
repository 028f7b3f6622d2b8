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
from recommender.content.nearest import (
    NO_LIMIT,
    PICK,
    gather,
    is_known,
    offer,
    release,
    rounded,
    shortlist,
)
from recommender.content.recall import WIDTH, is_long, recall, remember
from recommender.content.scores import chosen_fields
from recommender.content.space import with_room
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
    # What is remembered holds for all attributes together; edit -1 never matches it.
    edits = content.state.edits if fields.all() else -1
    content.memory = with_room(content.memory, len(vectors.groups))
    tables, how = content.state.tables, SOURCES.index(by)
    _fill(tables, vectors, content.memory, edits, fields, items, order, how, lists)
    return lists


@kernel
def _fill(
    tables: Tables,
    vectors: Vectors,
    memory: np.ndarray,
    edits: int,
    fields: np.ndarray,
    items: np.ndarray,
    order: np.ndarray,
    by: int,
    lists: SimilarLists,
) -> None:
    """The best of an item's row and of its group's n + 1 nearest are the best of all."""
    stats, n, no_limit = tables.items, lists.items.shape[1], np.int64(NO_LIMIT)
    alike, popular = np.empty(max(n + 1, WIDTH), PICK), np.empty(n + 1, PICK)
    gathered, scale = -1, 1.0
    found = count = popular_count = np.int64(0)
    for place in order:
        item = np.int64(items[place])
        if item < 0 or not is_known(stats, item):
            continue
        neighbours, group = _neighbours(tables, item, n), vectors.members[item].group
        if by != _RATINGS and group != gathered:
            release(vectors, found)
            tokens, weights, square = _bag(vectors, fields, item)
            scale = 1 / square if by == _HYBRID and square > 0 else 1.0
            if memory[group].edits == edits and memory[group].count > n:
                gathered = -1
                found, count = recall(vectors, stats, item, memory, neighbours, alike[: n + 1])
            else:
                gathered, found = group, gather(vectors, tokens, weights)
                worthwhile = edits > 0 and is_long(vectors, tokens)
                room = len(alike) if worthwhile else n + 1
                count = shortlist(vectors, stats, found, alike[:room], no_limit, no_limit)
                if worthwhile:
                    remember(memory, group, edits, alike[:count])
            if count <= n:
                popular_count = popular_count or _most_rated(
                    stats[: tables.totals[0].items], popular
                )
                for pick in popular[:popular_count]:
                    if rounded(vectors.sums[vectors.members[pick.item].group]) <= 0:
                        count = offer(alike, count, np.int64(pick.item), 0.0, stats)
        _write(tables, vectors, item, neighbours, alike[:count], scale, by, lists, place)
    release(vectors, found)


@kernel
def _write(
    tables: Tables,
    vectors: Vectors,
    item: int,
    neighbours: np.ndarray,
    alike: np.ndarray,
    scale: float,
    by: int,
    lists: SimilarLists,
    place: int,
) -> None:
    """Fill one list, given the content similarities in `vectors.sums`."""
    stats, slots, shrinkage = tables.items, tables.slots, tables.totals[0].shrinkage
    picks, values = np.empty(lists.items.shape[1], PICK), np.empty(len(neighbours))
    size = np.int64(0)
    for index in range(len(neighbours)):
        other = np.int64(neighbours[index].item)
        value = similarity(neighbours[index], stats[item].squares, stats[other].squares, shrinkage)
        if value > 0 and listable(stats[other]):
            slots[other], values[index] = index, value
            if by != _CONTENT:
                score = rounded(vectors.sums[vectors.members[other].group] * scale + value)
                size = offer(picks, size, other, score, stats)
    if size:
        lists.sources[place] = by
    for pick in alike:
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


@kernel(_nrt=False)
def _most_rated(stats: np.ndarray, picks: np.ndarray) -> int:
    size = np.int64(0)
    for item in range(len(stats)):
        if listable(stats[item]):
            size = offer(picks, size, item, 0.0, stats)
    return int(size)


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
