"""The candidates for an item's `hybrid` list of similar items, and their features.

They are its neighbours by ratings and its nearest by content, so every one is related to it.
"""

from typing import NamedTuple

import numpy as np

from matinee.recommender.content.nearest import square_and_postings
from matinee.recommender.content.similar import Search, parts_of
from matinee.recommender.live.similarity import row, similarity
from matinee.recommender.live.tables import Tables, listable
from matinee.recommender.numeric.fast_log import log1p_rows
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.evidence import row_scale
from matinee.recommender.ranking.features import PADDING
from matinee.recommender.ranking.features import item_stats as stats
from matinee.recommender.ranking.learned import ItemWeights
from matinee.recommender.ranking.model import linear_model
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.stages import Feature, FeatureSet
from matinee.recommender.ranking.whole_history import place_of

BY_CONTENT = 24
_PAIR = [
    Feature("rating similarity", "similarity", 2.0, 0.05),
    Feature("evidence", "similarity", 0.0, 0.01),
    Feature("evidence from later events", "similarity", 0.0, 0.01),
    Feature("shared users", "similarity", 0.0, 1.0),
    Feature("shared attributes", "content", 3.0),
    Feature("shared title words", "title", 3.0),
    Feature("cosine of vectors", "content", 4.0),
    Feature("weight in whole histories", "history", 0.1, 0.005),
]
_SIMILARITY, _EVIDENCE, _AFTER, _SHARED, _ATTRIBUTES, _TITLE, _VECTORS, _HISTORY = range(len(_PAIR))
_COMPARED = (stats.COUNT, stats.AGE, stats.YEAR, stats.NUMBER, stats.QUALITY, stats.FIRST_TREND + 3)
# The item's own, which tell the model what to trust.
_OWN = (stats.COUNT, stats.AGE, stats.FIRST_TREND + 2)
FEATURES = [
    *_PAIR,
    *(Feature(f"distance in {stats.FEATURES[t].name}", "habits", 0.0, 0.2) for t in _COMPARED),
    *(feature._replace(default=0.0) for feature in stats.FEATURES),
    *(Feature(f"own {stats.FEATURES[trait].name}", "context") for trait in _OWN),
]
_FIRST_DISTANCE, _FIRST_STAT = len(_PAIR), len(_PAIR) + len(_COMPARED)
FIRST_OWN, _ROWS = len(FEATURES) - len(_OWN), len(FEATURES)
_FLOORS = np.array([feature.floor for feature in FEATURES], np.float32)
SIMILAR = FeatureSet(np.array([own.default for own in FEATURES], np.float32), FIRST_OWN, _ROWS)
DEFAULT = linear_model(SIMILAR.defaults, _ROWS)


class ItemSources(NamedTuple):
    facts: np.ndarray
    star: float
    item_weights: ItemWeights


def sources_of(ranker: Ranker) -> ItemSources:
    star = float(ranker.state.scale.star)
    return ItemSources(ranker.item_facts.facts, star, ranker.learned.item_weights)


@kernel
def describe(
    tables: Tables, search: Search, sources: ItemSources, item: int, by_content: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """The candidates, float32 [feature, column], and how many of the first are by ratings."""
    neighbours, slots, own = row(tables, item), tables.slots, tables.items[item]
    columns = np.empty(len(neighbours) + len(by_content) + 1, np.int32)
    x = np.zeros((_ROWS, (len(columns) // PADDING + 1) * PADDING), np.float32)
    size, scale, shrinkage = 0, row_scale(own), tables.totals[0].shrinkage
    for neighbour in neighbours:
        other = search.stats[neighbour.item]
        value = similarity(neighbour, own.squares, other.squares, shrinkage)
        if value > 0 and listable(other):
            x[_SIMILARITY, size], x[_SHARED, size] = value, neighbour.count
            x[_EVIDENCE, size], x[_AFTER, size] = neighbour.sum * scale, neighbour.after * scale
            columns[size], slots[neighbour.item] = neighbour.item, size
            size += 1
    by_ratings = size
    for near in by_content:
        if near >= 0 and slots[near] < 0:
            columns[size], slots[near] = near, size
            size += 1
    _, places, rows, weights = sources.item_weights
    place = place_of(places, item)
    for entry in range(rows.shape[1] if place >= 0 else 0):
        named = sources.item_weights.items[rows[place, entry]]
        if named >= 0 and slots[named] >= 0:
            x[_HISTORY, slots[named]] = max(weights[place, entry], 0)
    for column in range(size):
        slots[columns[column]] = -1

    parts = parts_of(search, item, columns[:size])
    square = max(1.0, square_and_postings(search.values, search.value_fields, item)[0])
    for column in range(size):
        x[_ATTRIBUTES, column] = parts[0, column] / square
        x[_TITLE, column], x[_VECTORS, column] = parts[1, column], parts[2, column]
    columns[size], traits = item, x[_FIRST_STAT:FIRST_OWN]
    stats.fill_columns(traits, tables, columns[: size + 1], sources.facts, sources.star)
    floors = _FLOORS.copy()
    log1p_rows(traits, floors[_FIRST_STAT:FIRST_OWN])
    for index, trait in enumerate(_COMPARED):
        for column in range(size):
            x[_FIRST_DISTANCE + index, column] = abs(traits[trait, column] - traits[trait, size])
    log1p_rows(x[:_FIRST_STAT], floors)
    for index, trait in enumerate(_OWN):
        x[FIRST_OWN + index] = traits[trait, size]
    return columns[:size], x, by_ratings
