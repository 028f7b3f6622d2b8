"""Evidence for items, summed over a user's seeds. The cost does not depend on the catalogue.

A seed x speaks for each neighbour y in its row with

    v(x, y) = Σ_u w(u,x)·w(u,y)/α  /  mean of w(·,x)²  /  (users of x + 2)^0.6

The popularity of y is left in: the blend sees it too, and learns how much to take out.
"""

from typing import Any, NamedTuple

import numpy as np

from matinee.recommender.content.vectors import Vectors
from matinee.recommender.live.influence import share
from matinee.recommender.live.tables import ONE, Tables, place
from matinee.recommender.live.trends import active_age
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking.seeds import AGAINST

# The channel after the features' own holds the evidence against an item.
OPPOSED = f.CHANNELS
_WIDTH = 16
_FAINT = 0.01
_SEEN_EVENTS = 50
_PEER_SEEDS, _RATERS_READ, _PEERS, _PEER_REACH = 10, 1024, 16, 20
_SITTING_MS = 3_600_000
_RARE_SEEDS, _RARE_ITEMS, _RARE_READ = 8, 60, 600


class Tally(NamedTuple):
    """Item `met[s]` has the evidence `sums[s]`, for s from 1 to `size[0]`; `slots` leads back.

    Slot 0 stands for every other item, and stays at zero.
    """

    slots: np.ndarray
    met: np.ndarray
    sums: np.ndarray
    size: np.ndarray

    @classmethod
    def for_items(cls, count: int) -> "Tally":
        slots, met = np.zeros((2, count + 2), np.int32)
        return cls(slots, met, np.zeros((count + 2, _WIDTH), np.float32), np.zeros(1, np.int64))


@kernel(inline="always")
def _meet(slots: np.ndarray, met: np.ndarray, size: int, item: int) -> tuple[Any, int]:
    """The item's slot and the new size, with no branch to mispredict."""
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
def start(tally: Tally, line: np.ndarray, takes_off: np.ndarray) -> None:
    """Forget the last user, and note what this one has seen without taking it off."""
    slots, met, sums = tally.slots, tally.met, tally.sums
    for slot in range(1, tally.size[0] + 1):
        slots[met[slot]] = 0
    cells = sums.reshape(sums.size)
    for cell in range((tally.size[0] + 1) * _WIDTH):
        cells[cell] = 0
    size = 0
    for k in range(min(len(line), _SEEN_EVENTS)):
        event = line[len(line) - 1 - k]
        if not takes_off[event.type]:
            slot, size = _meet(slots, met, size, event.item)
            sums[slot, f.SEEN] = event.weight / np.sqrt(1.0 + k)
    tally.size[0] = size


@kernel(fastmath={"contract"})
def add_rows(tally: Tally, tables: Tables, seeds: np.ndarray, weights: np.ndarray) -> None:
    """The seeds' rows must be cached."""
    size = tally.size[0]
    for seed in range(len(seeds)):
        stats, neighbours = tables.items[seeds[seed].item], tables.rows[seeds[seed].item]
        scale, per_user = row_scale(stats), (stats.count + 2.0) ** -0.6
        size = _add_row(
            tally.slots,
            tally.met,
            tally.sums,
            size,
            neighbours,
            weights[seed],
            np.float32(scale),
            np.float32(per_user),
        )
    tally.size[0] = size


@kernel(fastmath={"contract"}, _nrt=False)
def _add_row(
    slots: np.ndarray,
    met: np.ndarray,
    sums: np.ndarray,
    size: int,
    neighbours: np.ndarray,
    weights: np.ndarray,
    scale: float,
    per_user: float,
) -> int:
    last, short, medium = weights[f.LAST], weights[f.SHORT], weights[f.MEDIUM]
    long, sitting, against = weights[f.LONG], weights[f.SITTING], weights[AGAINST]
    for index in range(len(neighbours)):
        neighbour = neighbours[index]
        slot, size = _meet(slots, met, size, neighbour.item)
        value = np.float32(neighbour.sum) * scale
        if against:
            sums[slot, OPPOSED] += against * value
            continue
        sums[slot, f.MEDIUM] += medium * value
        sums[slot, f.LONG] += long * value
        sums[slot, f.SITTING] += sitting * value
        sums[slot, f.SUPPORT] += medium * np.sqrt(value)
        sums[slot, f.BREADTH] += long * np.sqrt(value)
        sums[slot, f.SHARED] += medium * per_user * np.float32(neighbour.count)
        if short > _FAINT or last:
            sums[slot, f.LAST] += last * value
            sums[slot, f.SHORT] += short * value
            sums[slot, f.AFTER] += short * scale * np.float32(neighbour.after)
    return size


@kernel
def add_peers(
    tally: Tally, tables: Tables, user: int, seeds: np.ndarray, weights: np.ndarray, kin: np.ndarray
) -> None:
    """Find the users who lately had the same items together, and add what they had around then.

    `kin` is scratch for each user, left at zero.
    """
    items, standing = tables.items, tables.standing
    now, days = tables.totals[0].now, tables.days
    users, shared = np.empty(_RATERS_READ + 1, np.int32), np.empty(_RATERS_READ + 1, np.int32)
    times, closeness = np.empty(_RATERS_READ + 1, np.int64), np.zeros(_RATERS_READ + 1)
    found, budget = 1, _RATERS_READ
    for seed in range(min(len(seeds), _PEER_SEEDS)):
        item = seeds[seed].item
        count, raters = items[item].count, tables.raters[item]
        if count > budget or weights[seed, AGAINST] > 0:
            continue
        budget -= count
        weight = np.sqrt(weights[seed, f.MEDIUM]) / np.log(count + 3.0)
        for index in range(count):
            rater = raters[index]
            at = kin[rater.user]
            if at == 0:
                kin[rater.user] = at = found
                users[at], shared[at], times[at] = rater.user, seed, rater.time
                found += 1
            closeness[at] += weight * (1.0 if abs(rater.time - times[at]) < _SITTING_MS else 0.4)
    for at in range(1, found):
        kin[users[at]] = 0
        age, own = active_age(now, days, times[at]) / 24, share(standing[users[at]])
        closeness[at] *= (users[at] != user) * closeness[at] * own**2 / np.sqrt(np.sqrt(age + 3))

    slots, met, sums, size = tally.slots, tally.met, tally.sums, tally.size[0]
    nearest = top(closeness[:found], np.int64(_PEERS + 1))
    # Those who tie at the cut all stay out, so that the order of arrival plays no part.
    floor = closeness[nearest[_PEERS]] if len(nearest) > _PEERS else 0.0
    total = 0.05
    for at in nearest:
        total += closeness[at] * (closeness[at] > floor)
    for at in nearest:
        if closeness[at] <= floor:
            break
        line = tables.profiles[users[at]][: tables.standing[users[at]]]
        here = place(line, items, seeds[shared[at]].item, times[at])
        for there in range(max(0, here - _PEER_REACH), min(len(line), here + _PEER_REACH + 1)):
            event = line[there]
            slot, size = _meet(slots, met, size, event.item)
            value = closeness[at] / total * event.weight
            sums[slot, f.PEERS] += value * (
                1.0 if abs(event.time - times[at]) < _SITTING_MS else 0.4
            )
            if event.time > times[at]:
                sums[slot, f.PEERS_NEXT] += value / np.sqrt(there - here)
                sums[slot, f.PEERS_CLOSE] += value * weights[shared[at], f.SHORT] / (there - here)
    tally.size[0] = size


@kernel(_nrt=False)
def add_rare(
    tally: Tally, vectors: Vectors, seeds: np.ndarray, weights: np.ndarray, channel: int
) -> None:
    """Add the items that share an uncommon value, such as a director, with the last few seeds."""
    slots, met, sums, size = tally.slots, tally.met, tally.sums, tally.size[0]
    budget = _RARE_READ
    for seed in range(min(len(seeds), _RARE_SEEDS)):
        group = vectors.groups[vectors.members[seeds[seed].item].group]
        for at in range(group.start, group.end if budget > 0 else 0):
            token = vectors.tokens[vectors.entries[at].token]
            if token.items > _RARE_ITEMS:
                continue
            budget -= token.items
            weight = weights[seed, f.SHORT] * vectors.entries[at].weight / np.sqrt(token.items)
            for index in range(token.start, token.start + token.length):
                posting = vectors.postings[index]
                item = vectors.groups[posting.group].first
                while item >= 0:
                    slot, size = _meet(slots, met, size, item)
                    sums[slot, channel] += weight * posting.weight
                    item = vectors.members[item].next
    tally.size[0] = size
