"""The items nearest to an item.

    content  c(x, y), the sum over attributes and the title of the cosine of the value sets
    ratings  sim(x, y), the time-decayed rating similarity
    hybrid   c(x, y) / max(1, c(x, x)) + sim(x, y)

Outside the item's cached row, `hybrid` is the larger of its two terms. So a short list needs only
that row, and is still the start of a long one. Ties go to the item with more raters, and so do
places that nothing similar fills.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np

from matinee.recommender.content import filters
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.nearest import (
    NO_LIMIT,
    PICK,
    gather,
    is_known,
    offer,
    release,
    rounded,
    shortlist,
)
from matinee.recommender.content.neighbour_cache import (
    LONG_SEARCH,
    MEMORY,
    WIDTH,
    gathered_score,
    recall,
    remember,
)
from matinee.recommender.content.scores import compared
from matinee.recommender.content.vectors import Vectors, vector
from matinee.recommender.live.similarity import exact_row, row, similarity
from matinee.recommender.live.tables import CUT_ROW, Tables, listable
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import Id
from matinee.recommender.schema.query import Condition, Entry, Ranked, SimilarBy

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
    *,
    where: Mapping[str, Condition] = {},
    exclude: Iterable[Id] = (),
    offset: int = 0,
) -> Ranked:
    """The item's n nearest; none for an unknown item. `attributes` limits content to those."""
    state, allowed = content.state, None
    if where or exclude:
        allowed, excluded = filters.where(content, where), state.items.find(map(str, exclude))
        allowed[excluded[excluded >= 0]] = False
    lists = similar_lists(content, state.items.find([item]), offset + n, by, attributes, allowed)
    page, entries = (column[0, offset:].tolist() for column in lists[:3]), []
    for other, score, value in zip(*page, strict=True):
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
    allowed: np.ndarray | None = None,
) -> SimilarLists:
    """`similar` for many item numbers. Items with the same attributes share their work."""
    values, titles = compared(content, attributes)
    _check_comparable(content, attributes)
    state, shape = content.state, (len(items), n)
    sources = np.full(len(items), SOURCES.index("content" if by == "hybrid" else by), np.uint8)
    lists = SimilarLists(np.full(shape, -1, np.int32), np.zeros(shape), np.zeros(shape), sources)
    items = np.ascontiguousarray(items, np.int32)
    order = np.lexsort([part.vectors.members["group"][items] for part in (titles, values)])
    stats = state.item_stats
    if allowed is not None:
        # Copying bytes is several times quicker than copying records.
        stats = stats.view(np.uint8).copy().view(stats.dtype)
        stats["withheld"] |= ~allowed
    # What is remembered holds for all attributes and items; edit -1 never matches it.
    edits = state.edits if not attributes and allowed is None else -1
    if len(content.memory) < len(stats):
        content.memory = np.zeros(len(stats) * 3 // 2, MEMORY)
    how = SOURCES.index(by)
    _fill(state.tables, stats, *values, *titles, content.memory, edits, items, order, how, lists)
    return lists


def _check_comparable(content: ContentIndex, attributes: Sequence[str]) -> None:
    fields = [name.casefold() for name in attributes]
    if fields and all(
        content.is_numeric(f) and not content.all_values.has_field(f) for f in fields
    ):
        raise BadInput("`attributes` names only numbers: compare by those with attribute-knn")


@kernel
def _fill(
    tables: Tables,
    stats: np.ndarray,
    values: Vectors,
    value_fields: np.ndarray,
    titles: Vectors,
    title_fields: np.ndarray,
    memory: np.ndarray,
    edits: int,
    items: np.ndarray,
    order: np.ndarray,
    by: int,
    lists: SimilarLists,
) -> None:
    """The best of an item's row and of its n + 1 nearest by content are the best of all."""
    n, no_limit = lists.items.shape[1], np.int64(NO_LIMIT)
    by_values, alike = np.empty(max(n + 1, WIDTH), PICK), np.empty(max(n + 1, WIDTH), PICK)
    popular = np.empty(n + 1, PICK)
    # The groups whose dot products are in `sums`.
    value_group = title_group = -1
    scale, room = 1.0, n + 1
    found = titled = value_count = count = popular_count = np.int64(0)
    for place in order:
        item = np.int64(items[place])
        if item < 0 or not is_known(tables.items, item):
            continue
        neighbours = row(tables, item)
        new_values = values.members[item].group != value_group
        if by != _RATINGS and (new_values or titles.members[item].group != title_group):
            release(titles, titled)
            words, word_weights, title_square, title_postings = _bag(titles, title_fields, item)
            tokens, weights, value_square, value_postings = _bag(values, value_fields, item)
            scale = 1 / max(1.0, value_square + title_square) if by == _HYBRID else 1.0
            if memory[item].edits == edits and memory[item].count > n:
                release(values, found)
                value_group = title_group = -1
                found, titled, count = recall(
                    values, titles, stats, item, memory, neighbours, alike[: n + 1]
                )
            else:
                value_group, title_group = values.members[item].group, titles.members[item].group
                worthwhile = edits > 0 and value_postings + title_postings > LONG_SEARCH
                if new_values or (worthwhile and room < len(alike)):
                    release(values, found)
                    room = len(alike) if worthwhile else n + 1
                    found = gather(values, tokens, weights)
                    value_count = shortlist(
                        values, stats, found, by_values[:room], no_limit, no_limit
                    )
                titled = gather(titles, words, word_weights)
                count = _with_titles(
                    values, titles, stats, titled, by_values[:value_count], alike[:room]
                )
                if worthwhile:
                    remember(memory, item, edits, alike[:count])
            if count <= n:
                popular_count = popular_count or _most_rated(stats, popular)
                for pick in popular[:popular_count]:
                    if rounded(gathered_score(values, titles, pick.item)) <= 0:
                        count = offer(alike, count, np.int64(pick.item), 0.0, stats)

        nearest, beyond = alike[:count], neighbours[:0]
        for _ in range(2):
            settled = _write(
                tables, stats, values, titles, item, neighbours, beyond, nearest, scale, by, lists,
                place,
            )  # fmt: skip
            if settled or len(beyond) or by == _CONTENT or tables.items[item].row != CUT_ROW:
                break
            beyond = exact_row(tables, item, tables.totals[0].items)
    release(values, found)
    release(titles, titled)


@kernel(_nrt=False)
def _with_titles(
    values: Vectors,
    titles: Vectors,
    stats: np.ndarray,
    titled: int,
    by_values: np.ndarray,
    picks: np.ndarray,
) -> int:
    """Fill `picks` from the best by attributes alone and the items that share a title word."""
    size = np.int64(0)
    for pick in by_values:
        if titles.sums[titles.members[pick.item].group] == 0:
            picks[size] = pick
            size += 1
    most = by_values[0].score if len(by_values) else 0.0
    floor = by_values[len(picks) - 1].score if len(by_values) == len(picks) else 0.0
    for index in range(titled):
        group = titles.met[index]
        if most + titles.sums[group] < floor - 2e-9:  # allows for rounding
            continue
        item = np.int64(titles.groups[group].first)
        while item >= 0:
            score = rounded(values.sums[values.members[item].group] + titles.sums[group])
            if score >= floor and score > 0 and listable(stats[item]):
                size = offer(picks, size, item, score, stats)
                floor = picks[size - 1].score if size == len(picks) else floor
            item = titles.members[item].next
    return int(size)


@kernel
def _write(
    tables: Tables,
    stats: np.ndarray,
    values: Vectors,
    titles: Vectors,
    item: int,
    neighbours: np.ndarray,
    beyond: np.ndarray,
    alike: np.ndarray,
    scale: float,
    by: int,
    lists: SimilarLists,
    place: int,
) -> bool:
    """Fill one list, given the content similarities in `sums`, the row and any more neighbours.

    Returns whether the list is full, and above any neighbour weaker than those of the row.
    """
    slots, shrinkage, squares = tables.slots, tables.totals[0].shrinkage, stats[item].squares
    picks = np.empty(lists.items.shape[1], PICK)
    similarities = np.empty(len(neighbours) + len(beyond))
    size, weakest = np.int64(0), np.inf
    for index in range(len(similarities)):
        cached = index < len(neighbours)
        neighbour = neighbours[index] if cached else beyond[index - len(neighbours)]
        other = np.int64(neighbour.item)
        value = similarity(neighbour, squares, stats[other].squares, shrinkage)
        weakest = min(weakest, value)
        if value > 0 and listable(stats[other]) and slots[other] < 0:
            by_content = gathered_score(values, titles, other) * scale
            if cached or value > by_content:
                slots[other], similarities[index] = index, value
                score = rounded(by_content + value if cached else value)
                if by != _CONTENT and (size < len(picks) or score >= picks[size - 1].score):
                    size = offer(picks, size, other, score, stats)
    if size:
        lists.sources[place] = by
    for pick in alike:
        other = np.int64(pick.item)
        if other != item and (by == _CONTENT or slots[other] < 0):
            score = rounded(gathered_score(values, titles, other) * scale)
            size = offer(picks, size, other, score, stats)

    for index in range(size):
        slot = slots[picks[index].item]
        lists.items[place, index] = picks[index].item
        lists.scores[place, index] = picks[index].score
        lists.similarities[place, index] = similarities[slot] if slot >= 0 else 0.0
    for neighbour in neighbours:
        slots[neighbour.item] = -1
    for neighbour in beyond:
        slots[neighbour.item] = -1
    return size == len(picks) and picks[size - 1].score > rounded(weakest)


@kernel(_nrt=False)
def _most_rated(stats: np.ndarray, picks: np.ndarray) -> int:
    size = np.int64(0)
    for item in range(len(stats)):
        if listable(stats[item]):
            size = offer(picks, size, item, 0.0, stats)
    return int(size)


@kernel(inline="always")
def _bag(
    vectors: Vectors, fields: np.ndarray, item: int
) -> tuple[np.ndarray, np.ndarray, float, int]:
    """The item's tokens in the chosen fields, their weights, its self-similarity and postings."""
    entries = vector(vectors, item)
    tokens, weights = np.empty(len(entries), np.int32), np.empty(len(entries))
    size, square, postings = 0, 0.0, 0
    for entry in entries:
        token = vectors.tokens[entry.token]
        if entry.weight > 0 and fields[token.field]:
            tokens[size], weights[size] = entry.token, entry.weight
            square += entry.weight * entry.weight
            postings += token.length
            size += 1
    return tokens[:size], weights[:size], square, postings
