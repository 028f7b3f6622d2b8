"""Time-decayed item similarity.

    sim(x, y) = Σ_u w(u,x)·w(u,y)/α / (‖x‖·‖y‖) · n/(n + shrinkage)
    α = ln(e + |T(u,x) − T(u,y)| / time_unit)

The sum is over the n users who have x and y at most `window` places apart in their timeline. Each
term is scaled by the user's `share`, which is 1 for all but the longest timelines.

Rows of sums are a cache. One is computed from the raters of its item when first read, and then
follows every event. Each entry in it is always exact. A row cut to its `row_size` strongest
cannot notice an outsider growing stronger, so it is dropped once the changes reach a tenth of the
pairs that it was computed from. Smaller changes wait for `State.recompute_rows`.
"""

import math
from typing import Any

import numpy as np

from matinee.recommender.live.influence import share
from matinee.recommender.live.tables import (
    CUT_ROW,
    NEIGHBOUR,
    NO_ROW,
    ONE,
    ROW,
    WHOLE_ROW,
    Tables,
    place,
)
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import top, top_unsorted


@kernel(inline="always")
def similarity(neighbour: Any, squares_x: int, squares_y: int, shrinkage: float) -> float:
    """sim(x, y) from a NEIGHBOUR entry and the `squares` of the two items."""
    if squares_x == 0 or squares_y == 0:
        return 0.0
    cosine = neighbour.sum / math.sqrt(float(squares_x) * float(squares_y))
    return cosine * neighbour.count / (neighbour.count + shrinkage)


@kernel(inline="always")
def _product(x: Any, y: Any, time_unit_ms: float, unit: float) -> np.int64:
    alpha = math.log(math.e + abs(x.time - y.time) / time_unit_ms)
    return np.int64(np.float64(x.weight) * np.float64(y.weight) / alpha * unit + 0.5)


@kernel
def row(tables: Tables, item: int) -> np.ndarray:
    """The item's NEIGHBOUR entries. Unless `partial`, the strongest when computed come first."""
    state = tables.items[item]
    if state.row == NO_ROW:
        found, state.pairs = _computed(tables, item, tables.totals[0].row_size + 1)
        state.row = CUT_ROW if len(found) > tables.totals[0].row_size else WHOLE_ROW
        state.drift, state.computed = 0, tables.totals[0].changes
        tables.rows[item] = found[: tables.totals[0].row_size]
        tables.totals[0].has_rows = 1
    return tables.rows[item]


@kernel
def cache_rows(tables: Tables, items: np.ndarray) -> None:
    """Apart from the kernels that read rows, so that `row` is compiled into only one."""
    for item in items:
        row(tables, np.int64(item))


@kernel(inline="always")
def drop_row(tables: Tables, item: int) -> None:
    tables.items[item].row = NO_ROW
    tables.rows[item] = np.empty(0, NEIGHBOUR)


@kernel
def drop_rows(tables: Tables, items: np.ndarray) -> None:
    for item in items:
        drop_row(tables, item)


@kernel
def note_uses(tables: Tables, items: np.ndarray) -> bool:
    """Count a use of each of these rows, and say whether all are cached."""
    cached, stats = True, tables.items
    tables.totals[0].uses += len(items)
    for item in items:
        stats[item].uses += 1
        cached &= stats[item].row != NO_ROW
    return cached


@kernel
def exact_row(tables: Tables, item: int, size: int) -> np.ndarray:
    """The item's `size` strongest NEIGHBOUR entries, straight from its raters' timelines."""
    return _computed(tables, item, size)[0]


@kernel
def _computed(tables: Tables, item: int, size: int) -> tuple[np.ndarray, int]:
    """`exact_row`, and the number of pairs behind the whole row."""
    totals, items, sums, standing = tables.totals[0], tables.items, tables.sums, tables.standing
    window, time_unit_ms = totals.window, totals.time_unit_ms
    raters = tables.raters[item]
    met = np.empty(min(2 * window * items[item].count, totals.items), np.int32)
    found = 0
    for index in range(items[item].count):
        rater = raters[index]
        line = tables.profiles[rater.user][: standing[rater.user]]
        here, unit = place(line, items, item, rater.time), share(len(line)) * ONE
        for there in range(max(0, here - window), min(len(line), here + window + 1)):
            if there == here:
                continue
            other = line[there]
            product = _product(line[here], other, time_unit_ms, unit)
            entry = sums[other.item]
            if entry.count == 0:
                met[found] = other.item
                found += 1
            entry.count += 1
            entry.sum += product
            entry.after += product * (other.time > rater.time)
    return strongest(tables, item, met[:found], size)


@kernel
def strongest(tables: Tables, item: int, met: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    """The best of the entries `met` in the scratch sums, and their pairs in all. It clears them."""
    totals, items, sums = tables.totals[0], tables.items, tables.sums
    found, pairs = len(met), 0
    strength = np.empty(found)
    for index in range(found):
        other_item = items[met[index]]
        value = similarity(
            sums[met[index]], items[item].squares, other_item.squares, totals.shrinkage
        )
        # Ties go by hash, so that the cut does not depend on the order of arrival.
        strength[index] = (value + 1e-30) * (1 + other_item.hash * 1e-28)
    best = top_unsorted(strength, size) if totals.partial else top(strength, size)
    neighbours = np.empty(len(best), NEIGHBOUR)
    for index in range(len(best)):
        neighbours[index] = sums[met[best[index]]]
        neighbours[index].item = met[best[index]]
    for index in range(found):
        entry = sums[met[index]]
        pairs += entry.count
        entry.count = entry.sum = entry.after = 0
    return neighbours, pairs


@kernel(_nrt=False)
def note_changed_rows(
    unpublished: np.ndarray, line: np.ndarray, places: np.ndarray, window: int
) -> None:
    """For the items near an event that the other timeline lacks. Places are as in `shift_pairs`."""
    noted = 0
    for index in range(len(line)):
        if places[index] < 0:
            end = min(len(line), index + window + 1)
            for near in range(max(noted, index - window), end):
                unpublished[np.uint32(line[near].item), ROW] += 1
            noted = end


@kernel
def shift_pairs(tables: Tables, line: np.ndarray, places: np.ndarray, sign: int) -> None:
    """Add (sign 1) or take away (-1) the pairs that one timeline has and another lacks.

    `places[p]` is the place of event p in the other timeline, or -1 if it is not there.
    """
    totals, items = tables.totals[0], tables.items
    window, unit = totals.window, share(len(line)) * ONE
    run_end = 0
    for first in range(len(line)):
        # Inside a run of events that are consecutive in both timelines, no pair differs.
        if run_end <= first:
            run_end = first + 1
            while (
                run_end < len(line)
                and places[first] >= 0
                and places[run_end] == places[run_end - 1] + 1
            ):
                run_end += 1
        for second in range(run_end, min(len(line), first + window + 1)):
            if places[first] >= 0 and 0 <= places[second] <= places[first] + window:
                continue
            x, y = line[first], line[second]
            if items[x.item].row == NO_ROW and items[y.item].row == NO_ROW:
                continue
            product = sign * _product(x, y, totals.time_unit_ms, unit)
            _change(tables, x.item, y.item, sign, product, product * (y.time > x.time))
            _change(tables, y.item, x.item, sign, product, np.int64(0))


@kernel
def _change(tables: Tables, item: int, other: int, users: int, product: int, after: int) -> None:
    totals, state = tables.totals[0], tables.items[item]
    if state.row == NO_ROW:
        return
    state.drift += 1
    neighbours = tables.rows[item]
    at = 0
    while at < len(neighbours) and neighbours[at].item != other:
        at += 1
    missing = at == len(neighbours)
    outgrown = missing and state.row == WHOLE_ROW and at == totals.row_size
    # One rater brings up to 2·window pairs, and two are too few to recompute for.
    if outgrown or state.drift > state.pairs // 10 + 4 * totals.window:
        drop_row(tables, item)
        return
    if missing:
        if state.row == CUT_ROW:
            return
        longer = np.zeros(at + 1, NEIGHBOUR)
        for index in range(at):
            longer[index] = neighbours[index]
        longer[at].item = other
        tables.rows[item] = neighbours = longer
    entry = neighbours[at]
    entry.count += users
    entry.sum += product
    entry.after += after
    if entry.count == 0:
        for index in range(at, len(neighbours) - 1):
            neighbours[index] = neighbours[index + 1]
        tables.rows[item] = neighbours[:-1]
