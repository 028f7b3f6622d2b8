"""Decayed sums of interest: trend(i, τ) = Σ weight · exp(−age / τ), without dislikes.

Ages are in hours before "now", which is the hour of the 100th newest event. Only each id's latest
20 events count towards that, so no one id can move it.

The column TRENDING is what the `trending` list shows. The others are for personal lists: there
each id counts by its `trust`, and ages leave out days with no events, so that going live long
after an import's last event does not erase what the import showed.

The sums are integers and a pure function of the standing events.
"""

from functools import cache
from typing import Any

import numpy as np

from matinee.recommender.live.bursts import add_burst, refresh_bursts
from matinee.recommender.live.influence import interest, share, trust
from matinee.recommender.live.tables import (
    CHANGES_KEPT,
    COUNTS,
    FIRST_BURST,
    HOUR_MS,
    ONE,
    TREND_DAYS,
    TRENDING,
    Tables,
)
from matinee.recommender.numeric.jit import kernel

NEWEST_EVENTS, NEWEST_OF_ONE_ID = 100, 20
HOURS = 2**21  # to the year 2209
_OLDEST_AGE = 2**18  # 30 years
_TRENDING_DECAY = TREND_DAYS.index(3)
_YEAR_LAG_DAYS = 30
# A shift, and unsigned division, spare numba its corrections for negative numbers.
_BITS = ONE.bit_length() - 1


@cache
def decay_table() -> np.ndarray:
    days = np.arange(_OLDEST_AGE)[:, None] / 24
    return np.asarray(np.rint(ONE * np.exp(-days / np.array(TREND_DAYS))), np.int32)


@kernel(inline="always")
def _hour(time: int) -> Any:
    return min(np.int64(np.uint64(time) // np.uint64(HOUR_MS)), HOURS - 1)


@kernel(inline="always")
def active_age(now: int, days: np.ndarray, time: int) -> int:
    """The hours from a time until now, less those of the days with no events."""
    hour = _hour(time)
    return now - hour - 24 * days[np.uint32(hour) // np.uint32(24)].empty_since if hour < now else 0


@kernel(inline="always")
def hours_since(totals: Any, days: np.ndarray, time: int) -> float:
    """Like `active_age`, but until the `latest` hour, and with the fraction."""
    hours = totals.latest - time / HOUR_MS
    if time < totals.now * HOUR_MS:
        hours -= 24 * days[np.uint32(_hour(time)) // np.uint32(24)].empty_since
    return max(hours, 0.0)


@kernel(_nrt=False, forceinline=True)
def _add(
    trends: np.ndarray, decay: np.ndarray, days: np.ndarray, now: int, event: Any, sums: tuple
) -> None:
    sign, plain, trusted = sums
    item, hour = np.uint32(event.item), min(_hour(event.time), now)
    age = np.uint32(min(now - hour, _OLDEST_AGE - 1))
    trends[item, TRENDING] += sign * (plain * decay[age, _TRENDING_DECAY] >> _BITS)
    age = np.uint32(min(active_age(now, days, event.time), _OLDEST_AGE - 1))
    for span in range(len(TREND_DAYS)):
        trends[item, span] += sign * (trusted * decay[age, span] >> _BITS)


@kernel
def replace_events(
    t: Tables, old: np.ndarray, old_places: np.ndarray, new: np.ndarray, new_places: np.ndarray
) -> None:
    """Count a user's new timeline in place of the old. The places are as in `shift_pairs`."""
    old_trust, new_trust = trust(old), trust(new)
    every = old_trust != new_trust or share(len(old)) != share(len(new))
    tables = t.totals[0], t.hours, t.days, t.items, t.trends, t.decay, t.dislike_below
    arrays = (*tables, t.unpublished)
    # Adding first keeps a day from losing its last event only to gain it again.
    _count(arrays, new, new_places, len(old), new_trust, np.int64(1), every)
    _count(arrays, old, old_places, len(new), old_trust, np.int64(-1), every)


@kernel(_nrt=False)
def _count(
    arrays: tuple,
    line: np.ndarray,
    places: np.ndarray,
    other_length: int,
    factor: float,
    sign: int,
    every: bool,
) -> None:
    """Count, or stop counting, the events that the other timeline lacks, or `every` one."""
    totals, hours, days, items, trends, decay, dislike_below, unpublished = arrays
    for index in range(max(0, len(line) - NEWEST_OF_ONE_ID), len(line)):
        if places[index] < max(0, other_length - NEWEST_OF_ONE_ID):
            hour = _hour(line[index].time)
            hours[hour] += sign
            totals.timed += sign
            totals.newer += sign * (hour > totals.now)

    unit = share(len(line)) * ONE
    for index in range(len(line)):
        if places[index] >= 0 and not every:
            continue
        event = line[index]
        day = _hour(event.time) // 24
        days[day].events += sign
        totals.days_changed |= days[day].events == (sign > 0) and day < totals.now // 24
        amount = interest(event, dislike_below) * unit
        plain, trusted = np.int64(amount), np.int64(amount * factor)
        item, counted = items[event.item], sign * np.int64(unit * factor)
        item.interest += sign * plain
        item.trusted_count += counted
        if event.rating == event.rating:
            item.trusted_star_count += counted
            item.trusted_star_sum += np.int64(counted * np.float64(event.rating))
        totals.activity += sign * np.int64(unit)
        totals.trusted_count += counted
        totals.trusted_interest += sign * trusted
        totals.changed_items[totals.changes % CHANGES_KEPT] = event.item
        totals.changes += 1
        unpublished[event.item, COUNTS] = 1
        _add(trends, decay, days, totals.now, event, (sign, plain, trusted))
        add_burst(trends, totals.latest, event, trusted, sign)


@kernel
def refresh_trends(tables: Tables) -> None:
    _move_now(tables)
    refresh_bursts(tables)


@kernel
def _move_now(tables: Tables) -> None:
    """Move "now" to where the events put it, and sum the trends again if any age has changed."""
    totals, hours, days = tables.totals[0], tables.hours, tables.days
    now, wanted = totals.now, min(NEWEST_EVENTS, totals.timed)
    while totals.newer >= wanted > 0:
        now += 1
        totals.newer -= hours[now]
    while totals.newer + hours[now] < wanted:
        totals.newer += hours[now]
        now -= 1
    if now == totals.now and not totals.days_changed:
        return
    totals.now, totals.days_changed = now, False
    totals.summings += 1

    empty = 0
    for day in range(now // 24, -1, -1):
        days[day].empty_since = empty
        empty += days[day].events == 0
        if days[day].events and now // 24 - day - empty <= _YEAR_LAG_DAYS:
            totals.year = 1970 + day / 365.25

    if totals.of_others:
        return
    trends, decay, dislike_below = tables.trends, tables.decay, tables.dislike_below
    tables.unpublished[: totals.items, COUNTS] = 1
    trends[:, :FIRST_BURST] = 0
    for user, standing in enumerate(tables.standing):
        line = tables.profiles[user][:standing]
        unit, factor = share(standing) * ONE, trust(line)
        for event in line:
            amount = interest(event, dislike_below) * unit
            sums = (1, np.int64(amount), np.int64(amount * factor))
            _add(trends, decay, days, now, event, sums)
