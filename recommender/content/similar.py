"""The items nearest to an item by content.

    c(x, y) = Σ over attributes and the title of w · cosine  +  max(0, Σ over vectors of w · cosine)

Ties go to the item with more raters, and so do places that nothing similar fills.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from matinee.recommender.content import nearest
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.nearest import (
    HIT,
    clear_sums,
    dot_products_among,
    insert_hit,
    rounded,
    top_items,
)
from matinee.recommender.content.neighbour_cache import WIDTH, cache_hits
from matinee.recommender.content.scores import select_fields
from matinee.recommender.content.vectors import Vectors
from matinee.recommender.live.tables import listable
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.schema.errors import BadInput

_LONG_SEARCH = 16_384  # postings; a longer search is cached
# The best by a sum of two parts are looked for among this many more of the best by each.
_SPARE = 64


class Search(NamedTuple):
    """What a search for similar items reads. The masks say what to compare."""

    values: Vectors
    value_fields: np.ndarray
    titles: Vectors
    title_fields: np.ndarray
    embeddings: np.ndarray
    embedding_columns: np.ndarray
    stats: np.ndarray  # ITEM; those that a filter leaves out are withheld
    cache: np.ndarray
    edits: int


def search_of(
    content: ContentIndex, attributes: Sequence[str] = (), allowed: np.ndarray | None = None
) -> Search:
    """`attributes` limits content to those."""
    values, titles = select_fields(content, attributes)
    fields, has_values = [name.casefold() for name in attributes], content.all_values.has_field
    if fields and all(content.is_numeric(field) and not has_values(field) for field in fields):
        raise BadInput("`attributes` names only numbers: compare by those with attribute-knn")
    stats, embeddings = content.state.item_stats, content.embeddings
    if allowed is not None:
        # Copying bytes is several times quicker than copying records.
        stats = stats.view(np.uint8).copy().view(stats.dtype)
        stats["withheld"] |= ~allowed
    # The cache holds searches over all attributes and items; edit -1 never matches it.
    edits = content.state.edits if not attributes and allowed is None else -1
    content.neighbour_cache = cache = with_room(content.neighbour_cache, len(stats))
    return Search(*values, *titles, embeddings.rows, embeddings.mask(fields), stats, cache, edits)


def nearest_by_content(
    content: ContentIndex, search: Search, items: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """[item, place]: the others, padded with -1, and their scores. `items` must be known ones."""
    dense = bool(search.embedding_columns.any())
    shape = len(items), n + _SPARE * dense
    others, scores = np.full(shape, -1, np.int32), np.zeros(shape)
    order = np.lexsort([space.members["group"][items] for space in (search.titles, search.values)])
    _fill(search, items, order, others, scores)
    for place, item in enumerate(items.tolist() if dense else ()):
        query = search.embeddings[item] * search.embedding_columns
        more = content.embeddings.nearest(query, shape[1], search.stats)
        _choose(search, item, np.union1d(others[place], more), others[place], scores[place])
    return np.ascontiguousarray(others[:, :n]), np.ascontiguousarray(scores[:, :n])


@kernel
def parts_of(search: Search, item: int, others: np.ndarray) -> np.ndarray:
    """[attributes, title and vectors; other]: the three terms of c."""
    parts = np.zeros((3, len(others)))
    parts[0] = dot_products_among(search.values, search.value_fields, item, others)
    parts[1] = dot_products_among(search.titles, search.title_fields, item, others)
    if len(search.embedding_columns):
        query = search.embeddings[item] * search.embedding_columns
        for index in range(len(others)):
            parts[2, index] = max(0.0, round(_dot(query, search.embeddings[others[index]]), 6))
    return parts


@kernel(fastmath=True, _nrt=False)
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for at in range(len(x)):
        total += x[at] * y[at]
    return total


@kernel
def _ranked(search: Search, item: int, others: np.ndarray, hits: np.ndarray) -> int:
    """Fill `hits` with the best of these others, and return their number."""
    parts, size = parts_of(search, item, others), np.int64(0)
    for index in range(len(others)):
        score = rounded(parts[0, index] + parts[1, index] + parts[2, index])
        size = insert_hit(hits, size, np.int64(others[index]), score, search.stats)
    return int(size)


@kernel
def _choose(
    search: Search, item: int, offered: np.ndarray, others: np.ndarray, scores: np.ndarray
) -> None:
    hits = np.empty(len(others) + 1, HIT)
    _write(item, hits[: _ranked(search, item, offered[offered >= 0], hits)], others, scores)


@kernel(_nrt=False)
def _write(item: int, hits: np.ndarray, others: np.ndarray, scores: np.ndarray) -> None:
    size = 0
    for hit in hits:
        if hit.item != item and size < len(others):
            others[size], scores[size] = hit.item, hit.score
            size += 1


@kernel
def _fill(
    search: Search, items: np.ndarray, order: np.ndarray, others: np.ndarray, scores: np.ndarray
) -> None:
    """By attributes and titles."""
    values, value_fields, titles, title_fields, _, _, stats, cache, edits = search
    n, no_limit = others.shape[1], np.int64(nearest.NO_LIMIT)
    by_values, by_content = np.empty(max(n + 1, WIDTH), HIT), np.empty(max(n + 1, WIDTH), HIT)
    popular = np.empty(n + 1, HIT)
    # The groups whose dot products are in `sums`. Items come in order of group, to reuse them.
    value_group = title_group = -1
    depth = n + 1
    found = titled = value_count = count = popular_count = np.int64(0)
    for place in order:
        item = np.int64(items[place])
        new_values = values.members[item].group != value_group
        if cache[item].edits == edits and cache[item].count > n:
            cached = cache[item].items[: cache[item].count].copy()
            _choose(search, item, cached, others[place], scores[place])
            continue
        if new_values or titles.members[item].group != title_group:
            clear_sums(titles, titled)
            value_group, title_group = values.members[item].group, titles.members[item].group
            postings = nearest.square_and_postings(values, value_fields, item)[1]
            postings += nearest.square_and_postings(titles, title_fields, item)[1]
            caching = edits > 0 and postings > _LONG_SEARCH
            if new_values or (caching and depth < len(by_content)):
                clear_sums(values, found)
                depth = len(by_content) if caching else n + 1
                found = nearest.dot_products_with(values, value_fields, item)
                value_count = top_items(values, stats, found, by_values[:depth], no_limit)
            titled = nearest.dot_products_with(titles, title_fields, item)
            count = _with_titles(search, titled, by_values[:value_count], by_content[:depth])
            if caching:
                cache_hits(cache, item, edits, by_content[:count])
            if count <= n:
                popular_count = popular_count or _most_rated(stats, popular)
                for hit in popular[:popular_count]:
                    total = values.sums[values.members[hit.item].group]
                    if rounded(total + titles.sums[titles.members[hit.item].group]) <= 0:
                        count = insert_hit(by_content, count, np.int64(hit.item), 0.0, stats)
        _write(item, by_content[:count], others[place], scores[place])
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
def _most_rated(stats: np.ndarray, hits: np.ndarray) -> int:
    size = np.int64(0)
    for item in range(len(stats)):
        if listable(stats[item]):
            size = insert_hit(hits, size, item, 0.0, stats)
    return int(size)
