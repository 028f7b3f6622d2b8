"""The user's history and pace, and what is usual among their seeds."""

from typing import Any

import numpy as np

from matinee.recommender.live.tables import Tables
from matinee.recommender.live.trends import hours_since
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.features import item_stats as stats
from matinee.recommender.ranking.seeds import LONG, MEDIUM, SHORT, total_weight
from matinee.recommender.ranking.stages import Candidates, Feature, Scope
from matinee.recommender.schema.events import VISIT_MS

SCOPE = Scope.USER
FEATURES = [
    Feature("events of the user", "context", floor=1.0),
    Feature("hours since the user's last event", "context", floor=0.25),
    Feature("seconds between the last two", "context", floor=5.0),
    Feature("events in this visit", "context", floor=1.0),
    Feature("weight of the last event", "context"),
    Feature("how near the last items were to earlier ones", "context", floor=0.02),
    Feature("usual users", "context"),
    Feature("usual years", "context"),
    Feature("usual trend", "context"),
]
_HISTORY, _IDLE, _PACE, _VISIT, _LAST_WEIGHT, _COHERENCE, _FIRST_USUAL = range(7)
_USUAL = (stats.COUNT, stats.YEARS, stats.FIRST_TREND + 2)
_LONGEST_VISIT, _LONGEST_ABSENCE_HOURS = 200, 180 * 24


@kernel(inline="always")
def hours_away(totals: Any, days: np.ndarray, time: int) -> float:
    """Since the user's last event. A very long absence counts as none.

    So few come back from one that a model would give them all the newest items, whatever their
    taste. After an import, that would be most of the users.
    """
    hours = hours_since(totals, days, time)
    return hours if hours < _LONGEST_ABSENCE_HOURS else 0.0


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    ranker, (line, seeds, *_) = candidates.ranker, candidates.user
    slots, _, sums, _ = ranker.accumulator
    traits, count = candidates.rows[stats], len(candidates.items)
    _fill(rows, ranker.state.tables, line, *seeds, slots, sums, traits, count)


@kernel
def _fill(
    rows: np.ndarray,
    tables: Tables,
    line: np.ndarray,
    seeds: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    sums: np.ndarray,
    traits: np.ndarray,
    count: int,
) -> None:
    values, size = np.zeros(len(rows), np.float32), len(line)
    if size:
        last = line[size - 1]
        values[_HISTORY], values[_LAST_WEIGHT] = size, last.weight
        values[_IDLE] = hours_away(tables.totals[0], tables.days, last.time)
        values[_PACE] = min((last.time - line[size - 2].time) / 1000, 1e7) if size > 1 else 600
        for k in range(1, min(size, _LONGEST_VISIT)):
            if line[size - k].time - line[size - k - 1].time > VISIT_MS:
                break
            values[_VISIT] += 1
    short, long = total_weight(weights, SHORT), total_weight(weights, LONG)
    for seed in range(len(seeds)):
        values[_COHERENCE] += weights[seed, SHORT] / short * sums[slots[seeds[seed].item], LONG]
        share = weights[seed, MEDIUM] / (short + long)
        for index, trait in enumerate(_USUAL):
            values[_FIRST_USUAL + index] += share * traits[trait, count + seed]
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            rows[row, column] = values[row]
