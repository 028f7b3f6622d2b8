"""Stage 2: the feature matrix, with a row for each feature and a column for each candidate."""

from itertools import accumulate

import numpy as np

from matinee.recommender.numeric.fast_log import log1p_rows
from matinee.recommender.ranking.features import (
    content_affinity,
    dislikes,
    from_training,
    habits,
    item_stats,
    low_rating,
    neighbours,
    predicted_ratings,
    user_context,
)
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.ranking.stages import Candidates, FeatureGroup, FeatureSet, Scope

# They are filled in this order, and each may read those before it.
GROUPS: list[FeatureGroup] = [
    neighbours,
    from_training,
    item_stats,
    habits,
    content_affinity,
    predicted_ratings,
    user_context,
    dislikes,
    low_rating,
]
# Matrices are a multiple of this wide, so that vector loops have no remainder.
PADDING = 32

_BY_SCOPE = sorted(GROUPS, key=lambda group: group.SCOPE)
_ENDS = dict(zip(_BY_SCOPE, accumulate(len(g.FEATURES) for g in _BY_SCOPE), strict=True))
ROWS = {group: slice(_ENDS[group] - len(group.FEATURES), _ENDS[group]) for group in GROUPS}
FEATURES = [feature for group in _BY_SCOPE for feature in group.FEATURES]
# The rows of Scope.USER start at the first of these, and those of Scope.FIXED at the second.
FIRST_USER, LEARNED = (
    sum(len(g.FEATURES) for g in GROUPS if scope > g.SCOPE) for scope in (Scope.USER, Scope.FIXED)
)
NAMES = [feature.name for feature in FEATURES]
DEFAULTS = np.array([feature.default for feature in FEATURES], np.float32)
PERSONAL = FeatureSet(DEFAULTS, FIRST_USER, LEARNED)
SIGNALS = list(dict.fromkeys(feature.signal for feature in FEATURES))
# [signal, feature]: 1 where the feature belongs to the signal.
BY_SIGNAL = np.array([[f.signal == signal for f in FEATURES] for signal in SIGNALS], np.float32)
_FLOORS = np.array([feature.floor for feature in FEATURES], np.float32)
_STEPS = [(g, rows, _FLOORS[rows] if _FLOORS[rows].any() else None) for g, rows in ROWS.items()]


def describe(ranker: Ranker, user: UserEvidence, items: np.ndarray) -> np.ndarray:
    """float32 [feature, column]. The items come first; ignore the columns after them."""
    columns = np.concatenate((items, user.seeds.events["item"]))
    candidates = Candidates(ranker, user, items, columns, ranker.content_fit(user.seeds, items))
    x = np.zeros((len(FEATURES), (len(columns) // PADDING + 1) * PADDING), np.float32)
    for group, places, floors in _STEPS:
        candidates.rows[group] = rows = x[places]
        group.fill(rows, candidates)
        if floors is not None:
            log1p_rows(rows, floors)
    return x
