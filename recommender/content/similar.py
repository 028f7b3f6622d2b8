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

from matinee.recommender.content import filters, nearest, neighbour_cache
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.nearest import HIT, clear_sums, insert_hit, rounded, top_items
from matinee.recommender.content.neighbour_cache import WIDTH, Search, content_score, search_cached
from matinee.recommender.content.scores import select_fields
from matinee.recommender.live.similarity import exact_row, row, similarity
from matinee.recommender.live.tables import CUT_ROW, Tables, listable
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import Id
from matinee.recommender.schema.query import Condition, Entry, Ranked, SimilarBy

SOURCES = get_args(SimilarBy)
_HYBRID, _RATINGS, _CONTENT = map(SOURCES.index, ("hybrid", "ratings", "content"))
_LONG_SEARCH = 16_384  # postings; a longer search is cached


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
    values, titles = select_fields(content, attributes)
    fields, has_values = [name.casefold() for name in attributes], content.all_values.has_field
    if fields and all(content.is_numeric(field) and not has_values(field) for field in fields):
        raise BadInput("`attributes` names only numbers: compare by those with attribute-knn")
    state, shape = content.state, (len(items), n)
    sources = np.full(len(items), SOURCES.index("content" if by == "hybrid" else by), np.uint8)
    lists = SimilarLists(np.full(shape, -1, np.int32), np.zeros(shape), np.zeros(shape), sources)
    items = np.ascontiguousarray(items, np.int32)
    state.need_rows(items[items >= 0])
    order = np.lexsort([vectors.members["group"][items] for vectors, _ in (titles, values)])
    stats = state.item_stats
    if allowed is not None:
        # Copying bytes is several times quicker than copying records.
        stats = stats.view(np.uint8).copy().view(stats.dtype)
        stats["withheld"] |= ~allowed
    # The cache holds searches over all attributes and items; edit -1 never matches it.
    edits = state.edits if not attributes and allowed is None else -1
    content.neighbour_cache = cache = with_room(content.neighbour_cache, len(stats))
    search = Search(*values, *titles, stats, cache, edits, SOURCES.index(by))
    _fill(state.tables, search, items, order, lists)
    return lists


@kernel
def _fill(
    tables: Tables, search: Search, items: np.ndarray, order: np.ndarray, lists: SimilarLists
) -> None:
    """The best of an item's row and of its n + 1 nearest by content are the best of all."""
    values, value_fields, titles, title_fields, stats, cache, edits, by = search
    n, no_limit = lists.items.shape[1], np.int64(nearest.NO_LIMIT)
    by_values, by_content = np.empty(max(n + 1, WIDTH), HIT), np.empty(max(n + 1, WIDTH), HIT)
    popular, hits = np.empty(n + 1, HIT), np.empty(n, HIT)
    slots, shrinkage = tables.slots, tables.totals[0].shrinkage
    # The groups whose dot products are in `sums`. Items come in order of group, to reuse them.
    value_group = title_group = -1
    scale, depth = 1.0, n + 1
    found = titled = value_count = count = popular_count = np.int64(0)
    for place in order:
        item = np.int64(items[place])
        if item < 0 or not nearest.is_known(tables.items, item):
            continue
        neighbours = row(tables, item)
        new_values = values.members[item].group != value_group
        if by != _RATINGS and (new_values or titles.members[item].group != title_group):
            clear_sums(titles, titled)
            value_square, value_postings = nearest.square_and_postings(values, value_fields, item)
            title_square, title_postings = nearest.square_and_postings(titles, title_fields, item)
            scale = 1 / max(1.0, value_square + title_square) if by == _HYBRID else 1.0
            if cache[item].edits == edits and cache[item].count > n:
                clear_sums(values, found)
                value_group = title_group = -1
                found, titled, count = search_cached(search, item, neighbours, by_content[: n + 1])
            else:
                value_group, title_group = values.members[item].group, titles.members[item].group
                caching = edits > 0 and value_postings + title_postings > _LONG_SEARCH
                if new_values or (caching and depth < len(by_content)):
                    clear_sums(values, found)
                    depth = len(by_content) if caching else n + 1
                    found = nearest.dot_products_with(values, value_fields, item)
                    value_count = top_items(values, stats, found, by_values[:depth], no_limit)
                titled = nearest.dot_products_with(titles, title_fields, item)
                count = _with_titles(search, titled, by_values[:value_count], by_content[:depth])
                if caching:
                    neighbour_cache.cache_hits(cache, item, edits, by_content[:count])
            if count <= n:
                popular_count = popular_count or _most_rated(stats, popular)
                for hit in popular[:popular_count]:
                    if rounded(content_score(values, titles, hit.item)) <= 0:
                        count = insert_hit(by_content, count, np.int64(hit.item), 0.0, stats)

        # If a row that was cut short leaves the list in doubt, merge again with every neighbour.
        in_row = len(neighbours)
        for extended in range(2):
            final = _merge(
                search, slots, shrinkage, item, neighbours, in_row,
                by_content[:count], scale, hits, lists, place,
            )  # fmt: skip
            if final or extended or by == _CONTENT or tables.items[item].row != CUT_ROW:
                break
            neighbours = np.concatenate((neighbours, exact_row(tables, item, len(stats))))
    clear_sums(values, found)
    clear_sums(titles, titled)


@kernel(_nrt=False)
def _with_titles(search: Search, titled: int, by_values: np.ndarray, hits: np.ndarray) -> int:
    """Fill `hits` from the best by attributes alone and the items that share a title word."""
    values, titles, stats, size = search.values, search.titles, search.stats, np.int64(0)
    for hit in by_values:
        if titles.sums[titles.members[hit.item].group] == 0:
            hits[size] = hit
            size += 1
    most = by_values[0].score if len(by_values) else 0.0
    floor = by_values[len(hits) - 1].score if len(by_values) == len(hits) else 0.0
    for index in range(titled):
        group = titles.touched[index]
        if most + titles.sums[group] < floor - 2 * nearest.STEP:
            continue
        item = np.int64(titles.groups[group].first)
        while item >= 0:
            score = rounded(values.sums[values.members[item].group] + titles.sums[group])
            if score >= floor and score > 0 and listable(stats[item]):
                size = insert_hit(hits, size, item, score, stats)
                floor = hits[size - 1].score if size == len(hits) else floor
            item = titles.members[item].next
    return int(size)


@kernel(_nrt=False)
def _merge(
    search: Search,
    slots: np.ndarray,
    shrinkage: float,
    item: int,
    neighbours: np.ndarray,
    in_row: int,
    by_content: np.ndarray,
    scale: float,
    hits: np.ndarray,
    lists: SimilarLists,
    place: int,
) -> bool:
    """Write one list from the neighbours by ratings, the cached row first, and those by content.

    Returns whether the list is full, and above any neighbour weaker than those given.
    """
    values, titles, stats, by = search.values, search.titles, search.stats, search.by
    squares, size, weakest, floor = stats[item].squares, np.int64(0), np.inf, -np.inf
    for index in range(len(neighbours)):
        other = np.int64(neighbours[index].item)
        value = similarity(neighbours[index], squares, stats[other].squares, shrinkage)
        weakest = min(weakest, value)
        if value > 0 and listable(stats[other]) and slots[other] < 0:
            content = content_score(values, titles, other) * scale
            if index < in_row or value > content:
                slots[other] = index
                score = content + value if index < in_row else value
                if by != _CONTENT and score >= floor:
                    size = insert_hit(hits, size, other, rounded(score), stats)
                    floor = hits[size - 1].score - nearest.STEP if size == len(hits) else floor
    if size:
        lists.sources[place] = by
    for hit in by_content:
        other = np.int64(hit.item)
        if other != item and (by == _CONTENT or slots[other] < 0):
            score = content_score(values, titles, other) * scale
            if score >= floor:
                size = insert_hit(hits, size, other, rounded(score), stats)

    for index in range(size):
        other, value = hits[index].item, 0.0
        if slots[other] >= 0:
            value = similarity(neighbours[slots[other]], squares, stats[other].squares, shrinkage)
        lists.items[place, index], lists.scores[place, index] = other, hits[index].score
        lists.similarities[place, index] = value
    for neighbour in neighbours:
        slots[neighbour.item] = -1
    return size == len(hits) and hits[size - 1].score > rounded(weakest)


@kernel(_nrt=False)
def _most_rated(stats: np.ndarray, hits: np.ndarray) -> int:
    size = np.int64(0)
    for item in range(len(stats)):
        if listable(stats[item]):
            size = insert_hit(hits, size, item, 0.0, stats)
    return int(size)
