"""How many of the last few seeds, and of all, are close to the candidate in each of some traits.

A seed's age is taken as of the user's event, since some people pick what is new.
"""

import numpy as np

from matinee.recommender.live.tables import Tables
from matinee.recommender.live.trends import hours_since
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.features import item_stats as stats
from matinee.recommender.ranking.features.user_context import hours_away
from matinee.recommender.ranking.seeds import LONG, SHORT, total_weight
from matinee.recommender.ranking.stages import Candidates, Feature, Scope

SCOPE = Scope.CANDIDATE
_TRAITS = (stats.COUNT, stats.FIRST_TREND + 3, stats.AGE, stats.YEAR, stats.NUMBER, stats.QUALITY)
# The distance in each at which closeness ends.
_WIDTHS = (0.8, 1.0, 0.7, 0.4, 0.3, 0.6)
FEATURES = [
    Feature(f"{stats.FEATURES[trait].name} like {seeds}", "habits")
    for trait in _TRAITS
    for seeds in ("the last few", "all")
] + [Feature("older than the user's last event", "habits")]


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    tables, traits = candidates.ranker.state.tables, candidates.rows[stats]
    _fill(rows, tables, traits, len(candidates.items), *candidates.user.seeds)


@kernel(fastmath={"contract"})
def _fill(
    rows: np.ndarray,
    tables: Tables,
    traits: np.ndarray,
    count: int,
    seeds: np.ndarray,
    weights: np.ndarray,
) -> None:
    totals, days = tables.totals[0], tables.days
    if len(seeds):
        away = np.float32(np.log1p(hours_away(totals, days, seeds[0].time) / stats.AGE_FLOOR))
        for column in range(count):
            rows[-1, column] = min(max(traits[stats.AGE, column] - away, -1), 1)
    short, long = total_weight(weights, SHORT), total_weight(weights, LONG)
    for index in range(len(_TRAITS)):
        trait, steepness = traits[_TRAITS[index]], np.float32(1 / _WIDTHS[index])
        lately, always = rows[2 * index], rows[2 * index + 1]
        for seed in range(len(weights)):
            own, few, every = (
                trait[count + seed],
                weights[seed, SHORT] / short,
                weights[seed, LONG] / long,
            )
            if _TRAITS[index] == stats.AGE:
                hours = hours_since(totals, days, tables.items[seeds[seed].item].first_time)
                hours = max(0.0, hours - hours_since(totals, days, seeds[seed].time))
                own = np.float32(np.log1p(hours / stats.AGE_FLOOR))
            for column in range(count):
                near = max(np.float32(1) - abs(trait[column] - own) * steepness, np.float32(0))
                lately[column] += few * near
                always[column] += every * near
