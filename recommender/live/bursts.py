"""Interest over the last few hours: burst(i, τ) = Σ weight · trust · exp(−age / τ).

A quiet site's 100th newest event, which trends are measured from, can be a day old. So these ages
are from the start of the `latest` hour: the last with an event that follows on from then with no
gap of days. One view, long after an import's last event, therefore ages nothing.

The sums are integers and a pure function of the standing events.
"""

from typing import Any

import numpy as np

from matinee.recommender.live.influence import interest, share, trust
from matinee.recommender.live.tables import BURST_HOURS, COUNTS, FIRST_BURST, HOUR_MS, ONE, Tables
from matinee.recommender.numeric.jit import kernel

_LONGEST_GAP_HOURS = 72
_HORIZON_MS = 8 * max(BURST_HOURS) * HOUR_MS


@kernel(_nrt=False, forceinline=True)
def add_burst(trends: np.ndarray, latest: int, event: Any, amount: int, sign: int) -> None:
    age = max(latest * HOUR_MS - event.time, -HOUR_MS)
    if age < _HORIZON_MS:
        for index in range(len(BURST_HOURS)):
            decayed = amount * np.exp(-age / (BURST_HOURS[index] * HOUR_MS))
            trends[event.item, FIRST_BURST + index] += sign * np.int64(decayed)


@kernel
def refresh_bursts(tables: Tables) -> None:
    """Move `latest` to where the events put it, and if it has moved, sum the bursts again."""
    totals, hours = tables.totals[0], tables.hours
    latest, hour, unseen = totals.now, totals.now + 1, totals.newer
    while unseen and hour < min(latest + _LONGEST_GAP_HOURS, len(hours)):
        if hours[hour]:
            latest, unseen = hour, unseen - hours[hour]
        hour += 1
    if latest == totals.latest:
        return
    totals.latest = latest
    if totals.of_others:
        return
    trends, unpublished, oldest = tables.trends, tables.unpublished, latest * HOUR_MS - _HORIZON_MS
    for item in range(totals.items):
        if trends[item, -1] or trends[item, FIRST_BURST]:
            trends[item, FIRST_BURST:], unpublished[item, COUNTS] = 0, 1
    profiles, dislike_below = tables.profiles, tables.dislike_below
    for user, standing in enumerate(tables.standing):
        if standing and profiles[user][standing - 1].time > oldest:
            line = profiles[user][:standing]
            unit, factor = share(standing) * ONE, trust(line)
            for index in range(standing - 1, -1, -1):
                event = line[index]
                if event.time <= oldest:
                    break
                amount = np.int64(interest(event, dislike_below) * unit * factor)
                add_burst(trends, latest, event, amount, np.int64(1))
                unpublished[event.item, COUNTS] = 1
