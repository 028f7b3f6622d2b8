"""What is known of an item, whoever asks. It is filled in for the seeds too."""

import numpy as np

from matinee.recommender.live.tables import BURST_HOURS, FIRST_BURST, ONE, TREND_DAYS, Tables
from matinee.recommender.live.trends import hours_since
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.stages import Candidates, Feature, Scope

SCOPE = Scope.CANDIDATE
# Each trend as a share of a longer one: is the item rising or fading?
_SURGES = ((0, 2), (1, 2), (3, 4))
AGE_FLOOR = 2.0
FEATURES = [
    Feature("users", "popularity", -0.3, 1.0),
    Feature("hours since its first event", "age", 0.0, AGE_FLOOR),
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
    *(Feature(f"interest over {hours} hours", "burst", 0.03, 0.1) for hours in BURST_HOURS),
]
COUNT, AGE, YEARS, YEAR, NUMBER, QUALITY, FIRST_TREND = range(7)
_FIRST_SURGE = FIRST_TREND + len(TREND_DAYS)
FIRST_HOURS = _FIRST_SURGE + len(_SURGES)
# An item's mean rating starts as this many ratings at the overall mean.
_PRIOR_RATINGS = 3
# A batch of new ids must not pass an item off as the latest hit. So it seems up to so much older if
# its users have under this share of the usual trust.
_DOUBTFUL_HOURS, _LEAST_TRUST = 720, 0.25


def fill(rows: np.ndarray, candidates: Candidates) -> None:
    state, facts = candidates.ranker.state, candidates.ranker.item_facts.facts
    fill_columns(rows, state.tables, candidates.columns, facts, state.scale.star)


@kernel
def fill_columns(
    x: np.ndarray, tables: Tables, items: np.ndarray, facts: np.ndarray, star: float
) -> None:
    totals, trends, stats, days = tables.totals[0], tables.trends, tables.items, tables.days
    mean = totals.star_sum / ONE / max(totals.star_count, 1)
    # Measured in typical events, counts and trends mean the same on a site with only short visits.
    user = (totals.trusted_count + ONE) / (totals.activity + ONE) * ONE
    unit = (totals.trusted_interest + ONE) / (totals.activity + ONE) * ONE
    least_trust = _LEAST_TRUST * totals.trusted_count / max(totals.events, 1)
    for column, item in enumerate(items):
        own, known = stats[item], min(item, len(facts) - 1)
        x[COUNT, column] = own.trusted_count / user
        doubt = max(0.0, 1 - own.trusted_count / (own.count * least_trust + 1))
        age = hours_since(totals, days, own.first_time) + _DOUBTFUL_HOURS * doubt
        x[AGE, column] = age * (own.count > 0)
        years = min(max(totals.year - facts[known, 0], -1.0), 120.0) if facts[known, 0] else 10.0
        x[YEARS, column], x[YEAR, column] = max(years, 0.0), years / 10
        x[NUMBER, column] = facts[known, 1]
        excess = own.trusted_star_sum - mean * own.trusted_star_count
        x[QUALITY, column] = 2 * excess / (own.trusted_star_count + _PRIOR_RATINGS * user) / star
        for span in range(len(TREND_DAYS)):
            x[FIRST_TREND + span, column] = trends[item, span] / unit
        for index in range(len(BURST_HOURS)):
            x[FIRST_HOURS + index, column] = trends[item, FIRST_BURST + index] / unit
        for index, (short, long) in enumerate(_SURGES):
            x[_FIRST_SURGE + index, column] = (
                3 * trends[item, short] / (trends[item, long] + 3 * unit)
            )
