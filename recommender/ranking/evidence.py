"""Evidence for items, summed over a user's seeds. The cost does not depend on the catalogue.

A seed x gives evidence for each neighbour y in its row with

    v(x, y) = Σ_u w(u,x)·w(u,y)/α  /  mean of w(·,x)²  /  (users of x + 2)^0.6

The popularity of y is left in: the ranking model sees it too, and learns how much to take out.
"""

from typing import Any, NamedTuple

import numpy as np

from matinee.recommender.content.vectors import Vectors
from matinee.recommender.live.resolution import LATELY_DAYS, LATELY_UNIT
from matinee.recommender.live.tables import ONE, Tables
from matinee.recommender.live.trends import hours_since
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.seeds import AGAINST, LAST, LONG, MEDIUM, SHORT, VISIT

# The channels of evidence, after LAST to VISIT, which are summed with those weights of the seeds.
AFTER, SHARED, RARE, TITLE = range(5, 9)
# For an item that the user has had and not taken off: how recent it is among their events, how
# often it came again, its decayed count, the hours since, and those over its usual interval.
SEEN, REPEATS, LATELY, SINCE, DUE = range(9, 14)
# The evidence against an item.
OPPOSED = 14
# One cache line.
_WIDTH = 16
_FAINT = 0.01
# How far back an item counts as seen; and how far if it has been repeated.
_SEEN_EVENTS, _REPEATED_EVENTS = 100, 2000
_RARE_SEEDS, _RARE_ITEMS, _RARE_READ = 8, 60, 600


class Accumulator(NamedTuple):
    """Item `met[s]` has the evidence `sums[s]`, for s from 1 to `size[0]`; `slots` leads back.

    Slot 0 stands for every other item, and stays at zero.
    """

    slots: np.ndarray
    met: np.ndarray
    sums: np.ndarray
    size: np.ndarray

    @classmethod
    def for_items(cls, count: int) -> "Accumulator":
        slots, met = np.zeros((2, count + 2), np.int32)
        return cls(slots, met, np.zeros((count + 2, _WIDTH), np.float32), np.zeros(1, np.int64))


@kernel(inline="always")
def _slot_of(slots: np.ndarray, met: np.ndarray, size: int, item: int) -> tuple[Any, int]:
    """The item's slot and the new size, by a branchless insert."""
    # Unsigned positions spare numba its check for negative ones.
    known = slots[np.uint32(item)]
    met[np.uint32(size + 1)] = item
    size += known == 0
    slots[np.uint32(item)] = slot = known + (known == 0) * size
    return np.uint32(slot), size


@kernel(inline="always")
def row_scale(item: Any) -> float:
    """What turns the sums of this ITEM's row into v."""
    return item.count / (item.squares + 0.01 * ONE) / (item.count + 2.0) ** 0.6


@kernel
def gather(
    sums: Accumulator,
    tables: Tables,
    values: Vectors,
    titles: Vectors,
    line: np.ndarray,
    seeds: np.ndarray,
    weights: np.ndarray,
    takes_off: np.ndarray,
    marks: np.ndarray,
    stamp: int,
) -> tuple[int, int]:
    """Sum every channel. The seeds' rows must be cached.

    Returns the number of neighbours, and of seen items, which have the first slots. It is one call,
    since after each call a second thread may have to wait for the GIL.
    """
    seen = _start(sums, tables, line, takes_off)
    for seed in range(len(seeds)):
        _add_row(sums, tables.items[seeds[seed].item], tables.rows[seeds[seed].item], weights[seed])
    neighbours = _close_taken(sums, line, takes_off, marks, stamp)
    for vectors, channel in (values, RARE), (titles, TITLE):
        _add_rare(sums, vectors, seeds, weights, channel)
    return neighbours, seen


@kernel
def _start(
    accumulator: Accumulator, tables: Tables, line: np.ndarray, takes_off: np.ndarray
) -> int:
    """Clear the last user's sums, and note what this one has seen without taking it off."""
    slots, met, sums, _ = accumulator
    for slot in range(1, accumulator.size[0] + 1):
        slots[met[slot]] = 0
    cells = sums.reshape(sums.size)
    for cell in range((accumulator.size[0] + 1) * _WIDTH):
        cells[cell] = 0
    size, totals, days = 0, tables.totals[0], tables.days
    for k in range(min(len(line), _REPEATED_EVENTS)):
        event = line[len(line) - 1 - k]
        if not takes_off[event.type] and (k < _SEEN_EVENTS or event.total > 1):
            slot, size = _slot_of(slots, met, size, event.item)
            hours, repeats = hours_since(totals, days, event.time), max(event.total - 1.0, 0.0)
            lately = max(event.lately * LATELY_UNIT, 1.0) * np.exp(-hours / 24 / LATELY_DAYS)
            sums[slot, SEEN], sums[slot, SINCE] = event.weight / np.sqrt(1.0 + k), hours + 1
            sums[slot, REPEATS], sums[slot, LATELY] = event.weight * repeats, event.weight * lately
            sums[slot, DUE] = hours * repeats / event.span if event.span else 0.0
    accumulator.size[0] = size
    return size


@kernel(fastmath={"contract"}, _nrt=False)
def _add_row(
    accumulator: Accumulator, seed: Any, neighbours: np.ndarray, weights: np.ndarray
) -> None:
    slots, met, sums, (size,) = accumulator
    scale, per_user = np.float32(row_scale(seed)), np.float32((seed.count + 2.0) ** -0.6)
    last, short, medium = weights[LAST], weights[SHORT], weights[MEDIUM]
    long, visit, against = weights[LONG], weights[VISIT], weights[AGAINST]
    for index in range(len(neighbours)):
        neighbour = neighbours[index]
        slot, size = _slot_of(slots, met, size, neighbour.item)
        value = np.float32(neighbour.sum) * scale
        if against:
            sums[slot, OPPOSED] += against * value
            continue
        sums[slot, MEDIUM] += medium * value
        sums[slot, LONG] += long * value
        sums[slot, VISIT] += visit * value
        sums[slot, SHARED] += medium * per_user * np.float32(neighbour.count)
        if short > _FAINT or last:
            sums[slot, LAST] += last * value
            sums[slot, SHORT] += short * value
            sums[slot, AFTER] += short * scale * np.float32(neighbour.after)
    accumulator.size[0] = size


@kernel(_nrt=False)
def _close_taken(
    accumulator: Accumulator, line: np.ndarray, takes_off: np.ndarray, marks: np.ndarray, stamp: int
) -> int:
    """Close what the user has taken off. Returns how many items with evidence are new to them."""
    others = accumulator.size[0]
    for index in range(len(line)):
        item = np.uint32(line[index].item)
        others -= accumulator.slots[item] > 0
        if takes_off[line[index].type]:
            marks[item] = stamp
    return others


@kernel(_nrt=False)
def _add_rare(
    accumulator: Accumulator, vectors: Vectors, seeds: np.ndarray, weights: np.ndarray, channel: int
) -> None:
    """Add the items that share an uncommon value, such as a director, with the last few seeds."""
    slots, met, sums, (size,) = accumulator
    budget = _RARE_READ
    for seed in range(min(len(seeds), _RARE_SEEDS)):
        group = vectors.groups[vectors.members[seeds[seed].item].group]
        for at in range(group.start, group.end if budget > 0 else 0):
            token = vectors.tokens[vectors.entries[at].token]
            if token.items > _RARE_ITEMS:
                continue
            budget -= token.items
            weight = weights[seed, SHORT] * vectors.entries[at].weight / np.sqrt(token.items)
            for index in range(token.start, token.start + token.length):
                posting = vectors.postings[index]
                item = vectors.groups[posting.group].first
                while item >= 0:
                    slot, size = _slot_of(slots, met, size, item)
                    sums[slot, channel] += weight * posting.weight
                    item = vectors.members[item].next
    accumulator.size[0] = size
