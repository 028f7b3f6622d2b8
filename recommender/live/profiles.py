"""Merging records into a profile, with the same result in any order and any number of times."""

from typing import Any

import numpy as np

from matinee.recommender.live.influence import share
from matinee.recommender.live.resolution import DROPPED, KEPT, STANDS, resolve
from matinee.recommender.live.similarity import note_changed_rows, shift_pairs
from matinee.recommender.live.tables import FORGET_RANK, ONE, RATER, RECORD, UNRATE_RANK, Tables
from matinee.recommender.live.trends import replace_events
from matinee.recommender.numeric.jit import kernel


@kernel(inline="always")
def _earlier(a: Any, b: Any, items: np.ndarray) -> bool:
    if a.time != b.time:
        return a.time < b.time
    return items[a.item].hash < items[b.item].hash


@kernel(inline="always")
def _sort_timeline(order: np.ndarray, records: np.ndarray, items: np.ndarray) -> None:
    """Shell sort: numba's own sorts take no comparison, and seconds to compile."""
    gap = 1
    while gap < len(order) // 4:
        gap = gap * 9 // 4 + 1
    while gap > 0:
        for index in range(gap, len(order)):
            moving, at = order[index], index
            while at >= gap and _earlier(records[moving], records[order[at - gap]], items):
                order[at] = order[at - gap]
                at -= gap
            order[at] = moving
        gap = gap * 4 // 9 if gap > 2 else gap - 1


@kernel
def timeline_of(tables: Tables, records: np.ndarray) -> np.ndarray:
    """Those of one user's records that stand, oldest first. Nothing is counted."""
    winners = np.flatnonzero(resolve(records, tables.slots) == STANDS).astype(np.int32)
    _sort_timeline(winners, records, tables.items)
    line = np.empty(len(winners), RECORD)
    for index in range(len(winners)):
        line[index] = records[winners[index]]
    return line


@kernel
def merge_all(tables: Tables, users: np.ndarray, records: np.ndarray, replace: bool) -> None:
    """Merge each run of one user's records. With `replace`, the run is all that the user has."""
    start = 0
    for end in range(1, len(users) + 1):
        if end == len(users) or users[end] != users[start]:
            _merge(tables, users[start], records[start:end], replace)
            start = end


@kernel
def _merge(tables: Tables, user: int, incoming: np.ndarray, replace: bool) -> None:
    old, stood = tables.profiles[user], tables.standing[user]
    slots, items = tables.slots, tables.items

    # Only the old records that the new ones can affect are resolved again.
    everything = replace
    for record in incoming:
        if record.rank == FORGET_RANK:
            everything = True
        elif record.rank >= UNRATE_RANK:
            slots[record.item] = 0
    affected = np.empty(len(old) + 1, np.int32)
    count = 0
    for index in range(len(old)):
        if everything or old[index].rank < UNRATE_RANK or slots[old[index].item] == 0:
            affected[count] = index
            count += 1
    affected[count] = len(old)
    reused = 0 if replace else count
    rivals = np.empty(reused + len(incoming), RECORD)
    for index in range(reused):
        rivals[index] = old[affected[index]]
    for index in range(len(incoming)):
        rivals[reused + index] = incoming[index]
        if incoming[index].rank >= UNRATE_RANK:
            slots[incoming[index].item] = -1
    outcome = resolve(rivals, slots)

    winners = np.empty(len(rivals), np.int32)
    standing = kept = 0
    for index in range(len(rivals)):
        if outcome[index] == STANDS:
            winners[standing] = index
            standing += 1
        kept += outcome[index] != DROPPED
    winners = winners[:standing]
    _sort_timeline(winners, rivals, items)

    # The new timeline interleaves the winners with the unaffected events. The places say where
    # each event of one timeline is in the other.
    new = np.empty(len(old) - count + kept, RECORD)
    old_places, new_places = np.empty(stood, np.int32), np.empty(len(new), np.int32)
    size = next_winner = next_affected = 0
    for index in range(stood + 1):
        if index < stood and index == affected[next_affected]:
            old_places[index] = -1
            next_affected += 1
            continue
        while next_winner < standing and (
            index == stood or _earlier(rivals[winners[next_winner]], old[index], items)
        ):
            source = winners[next_winner]
            new[size], new_places[size] = rivals[source], -1
            if source < reused and affected[source] < stood:
                new_places[size], old_places[affected[source]] = affected[source], size
            size += 1
            next_winner += 1
        if index < stood:
            new[size], new_places[size], old_places[index] = old[index], index, size
            size += 1
    stands = size
    for index in range(stood, len(old)):
        if index == affected[next_affected]:
            next_affected += 1
        else:
            new[size] = old[index]
            size += 1
    for index in range(len(rivals)):
        if outcome[index] == KEPT:
            new[size] = rivals[index]
            size += 1

    tables.profiles[user], tables.standing[user] = new, stands
    totals = tables.totals[0]
    totals.users += np.int64(stands > 0) - np.int64(stood > 0)
    totals.longest = max(totals.longest, stands)
    _account(tables, user, old[:stood], old_places, np.int64(-1))
    _account(tables, user, new[:stands], new_places, np.int64(1))
    replace_events(tables, old[:stood], old_places, new[:stands], new_places)
    if share(stood) != share(stands):
        old_places[:], new_places[:] = -1, -1
    note_changed_rows(tables.unpublished, new[:stands], new_places, totals.window)
    note_changed_rows(tables.unpublished, old[:stood], old_places, totals.window)
    if totals.has_rows:
        # Adding first keeps a re-rated pair from falling out of a cut row on its way through zero.
        shift_pairs(tables, new[:stands], new_places, np.int64(1))
        shift_pairs(tables, old[:stood], old_places, np.int64(-1))


@kernel
def drop_users(tables: Tables, users: np.ndarray) -> None:
    """Remove many profiles at once, and free their room among the raters. No row may be cached."""
    totals, nothing = tables.totals[0], np.empty(0, RECORD)
    for user in users:
        line = tables.profiles[user][: tables.standing[user]]
        places = np.full(len(line), -1, np.int32)
        for event in line:
            _count(totals, tables.items[event.item], event, np.int64(-1))
        replace_events(tables, line, places, nothing, places[:0])
        totals.users -= len(line) > 0
        tables.profiles[user], tables.standing[user] = nothing, 0
    for item in range(totals.items):
        state, raters, size, first = tables.items[item], tables.raters[item], 0, 2**63 - 1
        for index in range(state.count):
            if tables.standing[raters[index].user]:
                raters[size], first = raters[index], min(first, raters[index].time)
                size += 1
        state.count, state.first_time = size, first if size else 0
        tables.raters[item] = raters[:size].copy()


@kernel
def recount(tables: Tables, fresh: Tables) -> None:
    """Count the same profiles in empty tables, which get no raters."""
    fresh.profiles, fresh.standing = tables.profiles, tables.standing
    totals = fresh.totals[0]
    for user, standing in enumerate(tables.standing):
        line, places = tables.profiles[user][:standing], np.full(standing, -1, np.int32)
        for event in line:
            item = fresh.items[event.item]
            item.first_time = min(item.first_time, event.time) if item.count else event.time
            item.count += 1
            _count(totals, item, event, np.int64(1))
        replace_events(fresh, line[:0], places[:0], line, places)
        totals.users += standing > 0


@kernel
def _account(tables: Tables, user: int, line: np.ndarray, places: np.ndarray, sign: int) -> None:
    """Count, or stop counting, the events of a timeline that the other one lacks."""
    totals = tables.totals[0]
    for index in range(len(line)):
        if places[index] >= 0:
            continue
        event = line[index]
        if sign > 0:
            _add_rater(tables, event.item, user, event.time)
        else:
            _remove_rater(tables, event.item, user)
        _count(totals, tables.items[event.item], event, sign)


@kernel(inline="always")
def _count(totals: Any, item: Any, event: Any, sign: int) -> None:
    item.squares += sign * np.int64(np.float64(event.weight) ** 2 * ONE + 0.5)
    totals.events += sign
    if event.rating == event.rating:
        stars = sign * np.int64(np.float64(event.rating) * ONE)
        item.star_count += sign
        item.star_sum += stars
        totals.star_count += sign
        totals.star_sum += stars


@kernel(inline="always")
def _add_rater(tables: Tables, item: int, user: int, time: int) -> None:
    state, raters = tables.items[item], tables.raters[item]
    if state.count == len(raters):
        larger = np.empty(state.count * 3 // 2 + 2, RATER)
        for index in range(state.count):
            larger[index] = raters[index]
        tables.raters[item] = raters = larger
    raters[state.count].user = user
    raters[state.count].time = time
    state.first_time = min(state.first_time, time) if state.count else time
    state.count += 1


@kernel(inline="always")
def _remove_rater(tables: Tables, item: int, user: int) -> None:
    state, raters = tables.items[item], tables.raters[item]
    state.count -= 1
    at = state.count
    while raters[at].user != user:
        at -= 1
    was_first = raters[at].time == state.first_time
    raters[at] = raters[state.count]
    if was_first:
        state.first_time = raters[0].time if state.count else 0
        for index in range(state.count):
            state.first_time = min(state.first_time, raters[index].time)
