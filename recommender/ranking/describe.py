"""Filling in the feature matrix. Its columns are the candidates, and after them the seeds."""

import numpy as np

from matinee.recommender.live.tables import ONE, TREND_DAYS, Tables
from matinee.recommender.live.trends import active_age
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking.features import FLOORS, SURGES, TRAIT_WIDTHS, TRAITS
from matinee.recommender.ranking.tally import OPPOSED, Tally

_SITTING_MS = 1_800_000
_LONGEST_STREAK = 200
# An item's mean rating starts as this many ratings at the overall mean.
_PRIOR_RATINGS = 3
_LN_2 = np.float32(np.log(2))


@kernel
def describe_items(
    x: np.ndarray, tables: Tables, tally: Tally, items: np.ndarray, facts: np.ndarray, star: float
) -> None:
    """`facts[item]` is its year and its first number, and `star` a fifth of the scale."""
    totals, trends, stats = tables.totals[0], tables.trends, tables.items
    slots, sums = tally.slots, tally.sums
    mean = totals.star_sum / ONE / max(totals.star_count, 1)
    year, days = totals.year, tables.days
    # Measured in typical events, counts and trends mean the same on a site with only short visits.
    user = (totals.trusted_count + ONE) / (totals.activity + ONE) * ONE
    unit = (totals.trusted_interest + ONE) / (totals.activity + ONE) * ONE
    opposed = np.float32(1e-6)
    for column in range(len(items)):
        opposed = max(opposed, sums[slots[items[column]], OPPOSED])
    for column in range(len(items)):
        item = items[column]
        slot, own, known = slots[item], stats[item], min(item, len(facts) - 1)
        for channel in range(f.CHANNELS):
            x[channel, column] = sums[slot, channel]
        against = sums[slot, OPPOSED]
        x[f.DISLIKED, column] = against / (against + 2 * sums[slot, f.MEDIUM] + opposed / 4)
        x[f.COUNT, column] = own.trusted_count / user
        for span in range(len(TREND_DAYS)):
            x[f.FIRST_TREND + span, column] = trends[item, span] / unit
        for index in range(len(SURGES)):
            short, long = trends[item, SURGES[index, 0]], trends[item, SURGES[index, 1]]
            x[f.FIRST_SURGE + index, column] = 3 * short / (long + 3 * unit)
        x[f.AGE, column] = active_age(totals.now, days, own.first_time) / 24 * (own.count > 0)
        years = min(max(year - facts[known, 0], -1.0), 120.0) if facts[known, 0] else 10.0
        x[f.YEARS, column], x[f.YEAR, column] = max(years, 0.0), years / 10
        x[f.NUMBER, column] = facts[known, 1]
        excess = own.trusted_star_sum - mean * own.trusted_star_count
        x[f.QUALITY, column] = 2 * excess / (own.trusted_star_count + _PRIOR_RATINGS * user) / star


@kernel(fastmath={"contract"})
def describe_user(
    x: np.ndarray, count: int, line: np.ndarray, weights: np.ndarray, tables: Tables
) -> None:
    """Take logarithms, then compare the `count` candidates with the seeds that follow them."""
    seeds, size = len(weights), len(line)
    context = np.zeros(len(x), np.float32)
    if size:
        last = line[size - 1]
        context[f.HISTORY], context[f.MOOD] = size, last.weight
        context[f.IDLE] = active_age(tables.totals[0].now, tables.days, last.time)
        context[f.PACE] = min((last.time - line[size - 2].time) / 1000, 1e7) if size > 1 else 600
        for k in range(1, min(size, _LONGEST_STREAK)):
            if line[size - k].time - line[size - k - 1].time > _SITTING_MS:
                break
            context[f.STREAK] += 1
    short = long = np.float32(0.05)
    for seed in range(seeds):
        short, long = short + weights[seed, f.SHORT], long + weights[seed, f.LONG]
    for seed in range(seeds):
        context[f.COHERENCE] += weights[seed, f.SHORT] / short * x[f.LONG, count + seed]
    for row in range(f.HISTORY, f.USUAL_COUNT):
        for column in range(x.shape[1]):
            x[row, column] = context[row]

    # The bits of a float, read as an integer, are nearly its log₂, and a parabola takes out all
    # but 0.008 of the error. Unlike a call to log, this is done for many columns at once.
    bits = x.view(np.int32)
    for row in range(len(x)):
        if FLOORS[row] > 0:
            scale = 1 / FLOORS[row]
            for column in range(x.shape[1]):
                x[row, column] = np.float32(1) + x[row, column] * np.float32(scale)
            for column in range(x.shape[1]):
                above = bits[row, column] - (127 << 23)
                part = np.float32(above & (2**23 - 1)) * np.float32(2.0**-23)
                bend = np.float32(0.346) * part * (np.float32(1) - part)
                x[row, column] = (np.float32(above) * np.float32(2.0**-23) + bend) * _LN_2

    for seed in range(seeds):
        share = weights[seed, f.MEDIUM] / (short + long)
        context[f.USUAL_COUNT] += share * x[f.COUNT, count + seed]
        context[f.USUAL_YEARS] += share * x[f.YEARS, count + seed]
        context[f.USUAL_TREND] += share * x[f.FIRST_TREND + 2, count + seed]
    for row in range(f.USUAL_COUNT, f.LEARNED):
        for column in range(count):
            x[row, column] = context[row]

    for index in range(len(TRAITS)):
        trait, steepness = x[TRAITS[index]], np.float32(1 / TRAIT_WIDTHS[index])
        lately, always = x[f.FIRST_HABIT + 2 * index], x[f.FIRST_HABIT + 2 * index + 1]
        for seed in range(seeds):
            own, few, every = (
                trait[count + seed],
                weights[seed, f.SHORT] / short,
                weights[seed, f.LONG] / long,
            )
            for column in range(count):
                near = max(np.float32(1) - abs(trait[column] - own) * steepness, np.float32(0))
                lately[column] += few * near
                always[column] += every * near
