"""How many of the last few seeds, and of all, are close to the candidate in each of some traits."""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.features import item_stats as stats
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
]


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    _fill(rows, candidates.rows[stats], len(candidates.items), candidates.user.seeds.weights)


@kernel(fastmath={"contract"})
def _fill(rows: np.ndarray, traits: np.ndarray, count: int, weights: np.ndarray) -> None:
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
            for column in range(count):
                near = max(np.float32(1) - abs(trait[column] - own) * steepness, np.float32(0))
                lately[column] += few * near
                always[column] += every * near
