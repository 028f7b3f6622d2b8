"""The list for a user of whom nothing is known: a mix of trends, popularity and first picks.

Few newcomers may have come lately, so the model is linear in the logarithms of a few counts.
"""

import numpy as np

from matinee.recommender.live.tables import FIRST_BURST, ONE, TREND_DAYS, TRENDING, Tables, listable
from matinee.recommender.numeric.fast_log import log1p_rows
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.learned import FIRST_PICKS
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.stages import Feature, FeatureSet

_SPANS = (TRENDING, FIRST_BURST + 1, *map(TREND_DAYS.index, (1, 14, 90)))
FEATURES = [
    Feature("trending", "trending", 0.5, 0.3),
    *(Feature(f"trend {span}", "trending", 0.0, 0.3) for span in _SPANS[1:]),
    Feature("popular", "popularity", 0.5, 1.0),
    Feature("percentage of first picks", "first-picks", 0.2, 0.1),
]
_POPULAR, _ROWS = len(_SPANS), len(FEATURES)
_FLOORS = np.array([feature.floor for feature in FEATURES], np.float32)
NEWCOMER = FeatureSet(np.array([own.default for own in FEATURES], np.float32), _ROWS, _ROWS)
_FROM_EACH = 100


def candidates(ranker: Ranker) -> np.ndarray:
    """The leaders of each trend, and the commonest first picks."""
    offers = [items[:_FROM_EACH] for items in ranker.top_trending.lists]
    offered = np.concatenate([*offers, ranker.learned.top_first_picks])
    offered.sort()
    return _distinct(ranker.state.tables, offered)


def describe(ranker: Ranker, items: np.ndarray) -> np.ndarray:
    """float32 [feature, item]"""
    return _describe(ranker.state.tables, ranker.learned.priors, items)


@kernel
def _distinct(tables: Tables, found: np.ndarray) -> np.ndarray:
    """The listable ones of these sorted items."""
    size = 0
    for item in found:
        if (size == 0 or found[size - 1] != item) and listable(tables.items[item]):
            found[size] = item
            size += 1
    return found[:size]


@kernel
def _describe(tables: Tables, priors: np.ndarray, items: np.ndarray) -> np.ndarray:
    totals, x = tables.totals[0], np.empty((_ROWS, len(items)), np.float32)
    # As in `features.item_stats`, so that a sample of the users gives the counts of all.
    scale = (totals.activity + ONE) / (totals.trusted_interest + ONE) / ONE
    for column, item in enumerate(items):
        for row, span in enumerate(_SPANS):
            x[row, column] = tables.trends[item, span] * scale
        x[_POPULAR, column] = tables.items[item].interest * scale
        x[_POPULAR + 1, column] = priors[min(item, len(priors) - 1), FIRST_PICKS]
    log1p_rows(x, _FLOORS.copy())
    return x
