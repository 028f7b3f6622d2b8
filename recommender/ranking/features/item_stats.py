"""What is known of an item, whoever asks. It is filled in for the seeds too."""

import numpy as np

from matinee.recommender.live.tables import ONE, TREND_DAYS, Tables
from matinee.recommender.live.trends import active_age
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.stages import Candidates, Feature, Scope

SCOPE = Scope.CANDIDATE
# Each trend as a share of a longer one: is the item rising or fading?
_SURGES = ((0, 2), (1, 2), (3, 4))
FEATURES = [
    Feature("users", "popularity", -0.3, 1.0),
    Feature("days since its first event", "age", 0.0, 1.0),
    Feature("years since its year", "age", 0.0, 1.0),
    Feature("year", "age"),
    Feature("first numeric attribute", "content"),
    Feature("mean rating", "mean-rating", 0.3),
    *(
        Feature(f"interest over {days} active days", "trending", weight, 0.1)
        for days, weight in zip(TREND_DAYS, (0.15, 0.15, 0.1, 0.1, 0.0), strict=True)
    ),
    *(
        Feature(f"trend over {TREND_DAYS[a]} of {TREND_DAYS[b]} days", "trending")
        for a, b in _SURGES
    ),
]
COUNT, AGE, YEARS, YEAR, NUMBER, QUALITY, FIRST_TREND = range(7)
_FIRST_SURGE = FIRST_TREND + len(TREND_DAYS)
# An item's mean rating starts as this many ratings at the overall mean.
_PRIOR_RATINGS = 3


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    state, facts = candidates.ranker.state, candidates.ranker.item_facts.facts
    _fill(rows, state.tables, candidates.columns, facts, state.scale.star)


@kernel
def _fill(x: np.ndarray, tables: Tables, items: np.ndarray, facts: np.ndarray, star: float) -> None:
    totals, trends, stats, days = tables.totals[0], tables.trends, tables.items, tables.days
    mean = totals.star_sum / ONE / max(totals.star_count, 1)
    # Measured in typical events, counts and trends mean the same on a site with only short visits.
    user = (totals.trusted_count + ONE) / (totals.activity + ONE) * ONE
    unit = (totals.trusted_interest + ONE) / (totals.activity + ONE) * ONE
    for column, item in enumerate(items):
        own, known = stats[item], min(item, len(facts) - 1)
        x[COUNT, column] = own.trusted_count / user
        x[AGE, column] = active_age(totals.now, days, own.first_time) / 24 * (own.count > 0)
        years = min(max(totals.year - facts[known, 0], -1.0), 120.0) if facts[known, 0] else 10.0
        x[YEARS, column], x[YEAR, column] = max(years, 0.0), years / 10
        x[NUMBER, column] = facts[known, 1]
        excess = own.trusted_star_sum - mean * own.trusted_star_count
        x[QUALITY, column] = 2 * excess / (own.trusted_star_count + _PRIOR_RATINGS * user) / star
        for span in range(len(TREND_DAYS)):
            x[FIRST_TREND + span, column] = trends[item, span] / unit
        for index, (short, long) in enumerate(_SURGES):
            x[_FIRST_SURGE + index, column] = (
                3 * trends[item, short] / (trends[item, long] + 3 * unit)
            )
