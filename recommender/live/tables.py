"""The arrays that hold the live state, and the one handle that passes them to kernels."""

from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.experimental import structref
from numba.typed import List

from matinee.recommender.numeric.jit import kernel

# Sums are integers in units of 1/ONE, so that order does not matter and removal leaves zero.
ONE = 2**24
HOUR_MS = 3_600_000
TREND_DAYS = (1, 3, 14, 90, 1000)
# The column of `trends` after those for TREND_DAYS.
TRENDING = len(TREND_DAYS)
# Those after it.
BURST_HOURS, FIRST_BURST = (1, 4), TRENDING + 1
TREND_COLUMNS = FIRST_BURST + len(BURST_HOURS)
CHANGES_KEPT = 1024

# Records that remove or redirect others have a rank below every event's.
UNRATE_RANK, FORGET_RANK, MERGE_RANK, LINK_RANK = -1, -2, -3, -4

# (time, recorded, partition, offset) orders records. `rating` is NaN without stars. `count` is how
# often this one says that it happened, or 0 if its type does not add up. The last three are set in
# the newest of an item's records of one rank, and sum up all of those: see `resolution`.
RECORD = np.dtype(
    [
        ("time", "i8"),
        ("recorded", "i8"),
        ("offset", "i8"),
        ("item", "i4"),
        ("rating", "f4"),
        ("weight", "f4"),
        ("partition", "u2"),
        ("type", "u1"),
        ("rank", "i1"),
        ("count", "u2"),
        ("total", "u2"),
        ("lately", "u2"),
        ("span", "u2"),
    ],
    align=True,
)
NO_EVENTS = np.zeros(0, RECORD)
# `empty_since` counts the days with no events between this one and now.
DAY = np.dtype([("events", "i4"), ("empty_since", "i4")])
RATER = np.dtype([("time", "i8"), ("user", "i4")])
# `sum` is Σ w(u,x)·w(u,y)/α over `count` users, and `after` the part of it in which `item`
# came strictly later than the row's own item.
NEIGHBOUR = np.dtype([("sum", "i8"), ("after", "i8"), ("item", "i4"), ("count", "i4")], align=True)

# The columns of `unpublished`.
COUNTS, ROW = 0, 1
NO_ROW, WHOLE_ROW, CUT_ROW = 0, 1, 2
ITEM = np.dtype(
    [
        ("hash", "i8"),  # of the id: orders a user's events that share a time
        ("squares", "i8"),  # Σ weight²
        ("interest", "i8"),  # Σ weight, without dislikes
        ("trusted_count", "i8"),  # as the plain ones, with each id counted by share · trust
        ("trusted_star_count", "i8"),
        ("trusted_star_sum", "i8"),
        ("star_sum", "i8"),
        ("first_time", "i8"),  # of its oldest standing event
        ("edited", "i8"),  # State.edits when its catalogue entry last changed
        ("count", "i4"),  # users with a standing event
        ("star_count", "i4"),
        ("computed", "i8"),  # TOTALS.changes when its row was computed
        ("pairs", "i4"),  # that its row then rested on; in a sum of partial indexes, its length
        ("drift", "i4"),  # pair changes since then
        ("uses", "u4"),  # of its row, lately, in a sum of partial indexes
        ("row", "u1"),
        ("catalogued", "?"),
        ("withheld", "?"),
    ],
    align=True,
)
TOTALS = np.dtype(
    [
        ("window", "i8"),
        ("row_size", "i8"),
        ("time_unit_ms", "f8"),
        ("shrinkage", "f8"),
        ("items", "i8"),
        ("users", "i8"),  # with a standing event
        ("events", "i8"),
        ("star_count", "i8"),
        ("star_sum", "i8"),
        ("longest", "i8"),  # the most standing events that one user has had
        ("has_rows", "i8"),  # whether a similarity row was ever cached
        ("now", "i8"),  # the hour that trends are measured from
        ("latest", "i8"),  # the hour that bursts are measured from
        ("year", "f8"),  # the date 30 days with events before `now`, in years
        ("timed", "i8"),  # events in `hours`
        ("newer", "i8"),  # those later than `now`
        ("days_changed", "i8"),  # whether a past day has gained its first event or lost its last
        ("summings", "i8"),  # times that `trends` was summed afresh
        ("activity", "i8"),  # Σ share, over all events
        ("trusted_count", "i8"),  # Σ share · trust
        ("trusted_interest", "i8"),  # Σ interest · share · trust
        ("partial", "i8"),  # whether its rows are summed with others, or are such sums
        ("of_others", "i8"),  # whether it is a sum of partial indexes, and so has no profiles
        ("uses", "i8"),  # Σ ITEM.uses, never halved
        ("changes", "i8"),  # events that have come or gone
        ("changed_items", "i4", CHANGES_KEPT),  # change c is at c % CHANGES_KEPT
    ],
    align=True,
)


@structref.register
class _TablesType(types.StructRef):
    pass


class Tables(structref.StructRefProxy):
    """One pointer to all of the state. Only kernels can read its fields.

    profiles[u]  RECORD: the timeline of `standing[u]` events, then the records that do not stand
    raters[i]    RATER: the first `items[i].count` are the users with a standing event, unordered
    rows[i]      NEIGHBOUR: read it through `similarity.row`
    items        ITEM, with spare room past `totals[0].items`, as in the next four
    trends       [item, TREND_COLUMNS] decayed interest, in units of 1/ONE
    unpublished  [item, COUNTS and ROW] how many changes its partial index lacks
    slots, sums  scratch for each item; a kernel leaves them at -1 and zero
    hours        for each hour since 1970, how many of the ids' latest events fall in it
    days         DAY, for each day since 1970
    decay        [age in hours, TREND_DAYS] an event's weight in `trends`
    dislike_below  for each RECORD type, the weight under which an event is a dislike
    """

    profiles: Any
    standing: np.ndarray
    raters: Any
    rows: Any
    items: np.ndarray
    trends: np.ndarray
    unpublished: np.ndarray
    slots: np.ndarray
    sums: np.ndarray
    hours: np.ndarray
    days: np.ndarray
    decay: np.ndarray
    dislike_below: np.ndarray
    totals: np.ndarray


structref.define_proxy(Tables, _TablesType, list(Tables.__annotations__))

_PROFILE, _RATERS, _ROW = (numba.from_dtype(kind)[::1] for kind in (RECORD, RATER, NEIGHBOUR))


@kernel
def new_tables(*arrays: np.ndarray) -> Tables:
    profiles, raters = List.empty_list(_PROFILE), List.empty_list(_RATERS)
    return Tables(profiles, arrays[0], raters, List.empty_list(_ROW), *arrays[1:])


@kernel
def with_sums(t: Tables, sums: np.ndarray) -> Tables:
    """The same tables with scratch of their own, so that another thread can compute other rows."""
    lists = (t.profiles, t.standing, t.raters, t.rows)
    rest = (t.hours, t.days, t.decay, t.dislike_below, t.totals)
    return Tables(*(*lists, t.items, t.trends, t.unpublished, t.slots, sums, *rest))


@kernel
def regrow(tables: Tables, *arrays: np.ndarray) -> None:
    """Point at arrays that have been enlarged, and give each new user and item empty lists."""
    tables.standing, tables.items, tables.trends, tables.unpublished = arrays[:4]
    tables.slots, tables.sums = arrays[4:]
    no_records, no_raters, no_row = np.empty(0, RECORD), np.empty(0, RATER), np.empty(0, NEIGHBOUR)
    for _ in range(len(tables.profiles), len(tables.standing)):
        tables.profiles.append(no_records)
    for _ in range(len(tables.rows), len(tables.items)):
        tables.rows.append(no_row)
        if not tables.totals[0].of_others:
            tables.raters.append(no_raters)


@kernel
def timeline(tables: Tables, user: int) -> np.ndarray:
    """The user's standing events, oldest first."""
    return tables.profiles[user][: tables.standing[user]]


@kernel
def records_of_users(tables: Tables, users: np.ndarray, whole: bool) -> tuple[np.ndarray, ...]:
    """Their timelines or `whole` profiles end to end, and the length of each."""
    lengths = np.empty(len(users), np.int64)
    for index, user in enumerate(users):
        lengths[index] = len(tables.profiles[user]) if whole else tables.standing[user]
    records, size = np.empty(lengths.sum(), RECORD), 0
    for index, user in enumerate(users):
        for record in tables.profiles[user][: lengths[index]]:
            records[size] = record
            size += 1
    return records, lengths


@kernel
def last_times(tables: Tables, users: np.ndarray) -> np.ndarray:
    """The time of each one's newest standing event, or 0."""
    times = np.zeros(len(users), np.int64)
    for index, user in enumerate(users):
        if tables.standing[user]:
            times[index] = tables.profiles[user][tables.standing[user] - 1].time
    return times


@kernel(inline="always")
def listable(item: Any) -> bool:
    """Whether this ITEM may appear in a list. `listable.py_func` takes an array of them."""
    return ((item["count"] > 0) | item["catalogued"]) & ~item["withheld"]


@kernel(_nrt=False)
def place(line: np.ndarray, items: np.ndarray, item: int, time: int) -> int:
    """Where the event for this item and time is, or belongs, in a timeline."""
    low, high = 0, len(line)
    while low < high:
        middle = (low + high) // 2
        other = line[middle]
        if other.time < time or (other.time == time and items[other.item].hash < items[item].hash):
            low = middle + 1
        else:
            high = middle
    return low
