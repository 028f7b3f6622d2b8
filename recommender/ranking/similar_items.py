"""The items nearest to an item.

    content  c(x, y), as `content.similar` defines it
    ratings  sim(x, y), the time-decayed rating similarity
    hybrid   a model's score for each of `similar_features`' candidates, and the rest by content

While an item has no neighbours by ratings, `hybrid` is c(x, y) / max(1, c(x, x)).
"""

from typing import NamedTuple, get_args

import numpy as np

from matinee.recommender.content import filters, nearest
from matinee.recommender.content.nearest import HIT, insert_hit, rounded
from matinee.recommender.content.similar import Search, nearest_by_content, parts_of, search_of
from matinee.recommender.live.similarity import exact_row, row, similarity
from matinee.recommender.live.tables import CUT_ROW, Tables, listable
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking import similar_features
from matinee.recommender.ranking.model import RankingModel, logits_of, to_scores
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.similar_features import BY_CONTENT, FIRST_OWN, ItemSources
from matinee.recommender.schema.query import Entry, Ranked, SimilarBy, SimilarQuery

SOURCES = get_args(SimilarBy)
_HYBRID = SOURCES.index("hybrid")


class SimilarLists(NamedTuple):
    """One row for each item asked about."""

    items: np.ndarray  # int32, best first, then -1
    scores: np.ndarray
    similarities: np.ndarray
    sources: np.ndarray  # one index into SOURCES for each row


def similar(ranker: Ranker, model: RankingModel, query: SimilarQuery) -> Ranked:
    """The list is empty for an unknown item."""
    state, allowed = ranker.state, None
    if query.where or query.exclude:
        excluded = state.items.find(map(str, query.exclude))
        allowed = filters.where(ranker.content, query.where)
        allowed[excluded[excluded >= 0]] = False
    names = [name.strip() for name in query.attributes if name.strip()]
    items, search = state.items.find([str(query.item)]), search_of(ranker.content, names, allowed)
    lists = similar_lists(ranker, model, items, query.offset + query.n, query.by, search)
    page, entries = (column[0, query.offset :].tolist() for column in lists[:3]), []
    for other, score, value in zip(*page, strict=True):
        if other >= 0:
            known = state.catalogue[other]
            entries.append(Entry(state.items.ids[other], score, known and known.title, value))
    return Ranked(entries, SOURCES[lists.sources[0]])


def similar_lists(
    ranker: Ranker,
    model: RankingModel,
    items: np.ndarray,
    n: int,
    by: SimilarBy = "hybrid",
    search: Search | None = None,
) -> SimilarLists:
    """For many int32 item numbers. Items with the same attributes share their work."""
    state, shape = ranker.state, (len(items), n)
    search = search or search_of(ranker.content)
    sources = np.full(len(items), SOURCES.index("content" if by == "hybrid" else by), np.uint8)
    lists = SimilarLists(np.full(shape, -1, np.int32), np.zeros(shape), np.zeros(shape), sources)
    places = _known(state.item_stats, items)
    items = items[places]
    state.need_rows(items)
    if by == "ratings":
        _by_ratings(state.tables, search.stats, items, places, lists)
        return lists
    depth = max(n, BY_CONTENT) if by == "hybrid" else n
    others, scores = nearest_by_content(ranker.content, search, items, depth)
    if by == "hybrid":
        known = state.tables, search, similar_features.sources_of(ranker)
        _by_model(*known, model, items, places, others, scores, lists)
    else:
        lists.items[places], lists.scores[places] = others, scores
    _add_similarities(state.tables, items, places, lists)
    return lists


@kernel
def _known(stats: np.ndarray, items: np.ndarray) -> np.ndarray:
    is_known = np.zeros(len(items), np.bool_)
    for place, item in enumerate(items):
        is_known[place] = item >= 0 and nearest.is_known(stats, np.int64(item))
    return np.flatnonzero(is_known)


@kernel
def _by_model(
    tables: Tables,
    search: Search,
    sources: ItemSources,
    model: RankingModel,
    items: np.ndarray,
    places: np.ndarray,
    by_content: np.ndarray,
    content_scores: np.ndarray,
    lists: SimilarLists,
) -> None:
    n, slots, (linear, hidden, bias, output) = lists.items.shape[1], tables.slots, model
    for index, place in enumerate(places):
        item, others, alike = np.int64(items[index]), by_content[index], content_scores[index]
        related = others[: np.count_nonzero(alike[:BY_CONTENT])]
        candidates, x, by_ratings = similar_features.describe(
            tables, search, sources, item, related
        )
        own = rounded(parts_of(search, item, items[index : index + 1]).sum())
        size, scale = 0, 1 / max(1.0, own)
        if by_ratings:
            count, first_own = len(candidates), np.int64(FIRST_OWN)
            scores = logits_of(linear, hidden, bias, output, x, count, first_own)
            to_scores(scores, candidates, tables.items)
            for size, best in enumerate(top(scores, n), 1):
                lists.items[place, size - 1] = candidates[best]
                lists.scores[place, size - 1] = scores[best]
            lists.sources[place] = _HYBRID
            scale = min(scale, 1 / max(alike[0], 1e-9)) * scores.min() / 2
        for at in range(size):
            slots[lists.items[place, at]] = at
        listed = size
        for at, other in enumerate(others):
            if size < n and other >= 0 and slots[other] < 0:
                lists.items[place, size], lists.scores[place, size] = (
                    other,
                    rounded(alike[at] * scale),
                )
                size += 1
        for at in range(listed):
            slots[lists.items[place, at]] = -1


@kernel
def _by_ratings(
    tables: Tables, stats: np.ndarray, items: np.ndarray, places: np.ndarray, lists: SimilarLists
) -> None:
    hits, shrinkage = np.empty(lists.items.shape[1], HIT), tables.totals[0].shrinkage
    for index, place in enumerate(places):
        item = np.int64(items[index])
        neighbours, squares, size = row(tables, item), stats[item].squares, np.int64(0)
        # If a row that was cut short leaves the list in doubt, choose again from every neighbour.
        for is_exact in range(2):
            size, weakest = np.int64(0), np.inf
            for neighbour in neighbours:
                other = np.int64(neighbour.item)
                value = rounded(similarity(neighbour, squares, stats[other].squares, shrinkage))
                weakest = min(weakest, value)
                if value > 0 and listable(stats[other]):
                    size = insert_hit(hits, size, other, value, stats)
            is_sure = size == len(hits) and hits[size - 1].score > weakest
            if is_exact or is_sure or tables.items[item].row != CUT_ROW:
                break
            neighbours = exact_row(tables, item, len(stats))
        for at in range(size):
            lists.items[place, at] = hits[at].item
            lists.scores[place, at] = lists.similarities[place, at] = hits[at].score


@kernel
def _add_similarities(
    tables: Tables, items: np.ndarray, places: np.ndarray, lists: SimilarLists
) -> None:
    """Those that the items' rows hold."""
    slots, stats, shrinkage = tables.slots, tables.items, tables.totals[0].shrinkage
    for index, place in enumerate(places):
        for at, other in enumerate(lists.items[place]):
            if other >= 0:
                slots[other] = at
        for neighbour in row(tables, np.int64(items[index])):
            at = slots[neighbour.item]
            if at >= 0:
                own, theirs = stats[items[index]].squares, stats[neighbour.item].squares
                lists.similarities[place, at] = rounded(
                    similarity(neighbour, own, theirs, shrinkage)
                )
        for other in lists.items[place]:
            if other >= 0:
                slots[other] = -1
