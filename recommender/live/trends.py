"""Decayed counts: trend(i, τ) = Σ exp(−max(0, now − hour of the event) / τ).

"Now" is the hour of the 100th newest event, so that today's first rating does not age a whole
import to nothing. The sums are integers and a pure function of the standing events.
"""

from functools import cache

import numpy as np

from recommender.compiled import kernel
from recommender.live.tables import HOUR_MS, JOURNAL, ONE, TREND_DAYS, Tables

NEWEST_EVENTS = 100
HOURS = 2**21  # to the year 2209
_OLDEST_AGE = 2**18  # 30 years


@cache
def decay_table() -> np.ndarray:
    days = np.arange(_OLDEST_AGE)[:, None] / 24
    return np.asarray(np.rint(ONE * np.exp(-days / np.array(TREND_DAYS))), np.int32)


@kernel(inline="always")
def _age(hours: int) -> np.uint32:
    return np.uint32(min(max(hours, 0), _OLDEST_AGE - 1))


@kernel(inline="always")
def count_event(tables: Tables, item: int, time: int, sign: int) -> None:
    totals = tables.totals[0]
    hour = min(time // HOUR_MS, HOURS - 1)
    tables.hours[hour] += sign
    totals.newest = max(totals.newest, hour)
    totals.journal[totals.changes % JOURNAL] = item
    totals.changes += 1
    if hour > totals.now:
        totals.newer += sign
    age = _age(totals.trend_now - hour)
    for span in range(len(TREND_DAYS)):
        tables.trends[item, span] += sign * np.int64(tables.decay[age, span])


@kernel
def refresh_trends(tables: Tables) -> None:
    """Move "now" to where the events put it, and sum the trends again if it moved."""
    totals, hours, trends, decay = tables.totals[0], tables.hours, tables.trends, tables.decay
    while totals.newest > 0 and hours[totals.newest] == 0:
        totals.newest -= 1
    while totals.newer >= NEWEST_EVENTS:
        totals.now += 1
        totals.newer -= hours[totals.now]
    while totals.now > 0 and totals.newer + hours[totals.now] < NEWEST_EVENTS:
        totals.newer += hours[totals.now]
        totals.now -= 1
    if totals.trend_now == totals.now:
        return
    totals.trend_now = totals.now
    now, items = totals.now, tables.items
    for item, raters in enumerate(tables.raters):
        for span in range(len(TREND_DAYS)):
            trends[item, span] = 0
        for index in range(items[item].count):
            age = _age(now - raters[index].time // HOUR_MS)
            for span in range(len(TREND_DAYS)):
                trends[item, span] += decay[age, span]
