"""Learning what each type of event is worth as a seed, from how well it foretells picks.

A pick is taken to follow from one of the user's seeds, which is chosen by its weight times the
worth θ of its type, and then leads to a neighbour in proportion to its row. θ maximises the
likelihood of the picks, by expectation-maximisation.
"""

import numpy as np

from matinee.recommender.live.tables import Tables
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.seeds import MEDIUM, Seeds

# Each type starts with so many picks that bear out its configured weight.
_PRIOR_PICKS, _STEPS, _MOST_CHANGE = 20.0, 30, 4.0
# The chance of a pick that no seed leads to.
_BACKGROUND = 1e-3


class TypeWorth:
    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._sums: list[np.ndarray] = []
        self._weights: list[float] = []

    def add(self, ranker: Ranker, seeds: Seeds, item: int, weight: float) -> None:
        """The seeds' rows must be cached."""
        types = seeds.events["type"]
        if (types != types[0]).any():
            sums = np.zeros((2, len(self._names)))
            _sum_by_type(ranker.state.tables, *seeds, item, sums)
            self._sums.append(sums / ranker.learned.worth[: len(self._names)])
            self._weights.append(weight)

    def fit(self) -> dict[str, float]:
        """What to multiply each type's weight by. Their mean over the seeds is about 1."""
        if not self._sums:
            return {}
        offered, foretold = np.array(self._sums).transpose(1, 0, 2)
        weights, worth = np.array(self._weights) / np.mean(self._weights), np.ones(len(self._names))
        for _ in range(_STEPS):
            total = offered @ worth + 1e-9
            chances = foretold @ worth + _BACKGROUND * total
            credited = worth * ((weights / chances) @ foretold)
            explained = weights * (foretold @ worth) / chances
            worth = (credited + _PRIOR_PICKS) / ((explained / total) @ offered + _PRIOR_PICKS)
        seeds = offered.sum(axis=0)
        worth = np.clip(
            worth * seeds.sum() / (seeds @ worth + 1e-9), 1 / _MOST_CHANGE, _MOST_CHANGE
        )
        found = zip(self._names, worth.round(3).tolist(), seeds, strict=True)
        return {name: value for name, value, used in found if used}


@kernel
def _sum_by_type(
    tables: Tables, seeds: np.ndarray, weights: np.ndarray, item: int, sums: np.ndarray
) -> None:
    """[the seeds' weights, and those times their chance of leading to the item; type]"""
    for seed in range(len(seeds)):
        own, total = 0, 1
        for neighbour in tables.rows[seeds[seed].item]:
            own, total = own + neighbour.sum * (neighbour.item == item), total + neighbour.sum
        sums[0, seeds[seed].type] += weights[seed, MEDIUM]
        sums[1, seeds[seed].type] += weights[seed, MEDIUM] * own / total
