"""Profiles, similarity and trends computed the plain way, from all events at once."""

import numpy as np

from matinee.recommender.live.state import id_hash
from matinee.recommender.live.tables import ONE, TREND_DAYS
from matinee.recommender.schema.events import DEFAULT_TYPES


def standing(events):
    """{(user, item): event} from (order, user, item, type, rating); order starts with the time."""
    result = {}
    for event in sorted(events, key=lambda event: event[0]):
        _, user, item, kind, _ = event
        if kind == "forget":
            result = {key: value for key, value in result.items() if key[0] != user}
        elif kind == "unrate":
            result.pop((user, item), None)
        else:
            rival = result.get((user, item))
            if rival is None or DEFAULT_TYPES[kind].rank >= DEFAULT_TYPES[rival[3]].rank:
                result[user, item] = event
    return result


def share(line):
    return 2.0 ** -max(0, np.ceil(np.log2(len(line) / 4096)))


def timelines(events):
    """{user: [(time, item, weight)]} on the scale 0.5 to 5."""
    lines = {}
    for (user, item), (order, _, _, kind, rating) in standing(events).items():
        weight = DEFAULT_TYPES[kind].weight
        weight = {"rating": (rating or 0) / 5, "lowest": 0.1}.get(weight, weight)
        lines.setdefault(user, []).append((order[0], item, float(np.float32(weight))))
    return {user: sorted(line, key=lambda e: (e[0], id_hash(e[1]))) for user, line in lines.items()}


def pair_sums(lines, items, window, unit_ms=60_000):
    """Dense matrices over `items`: the sums, the part that came later, and the users."""
    sums, after, users = np.zeros((3, len(items), len(items)), np.int64)
    for line in lines.values():
        time = np.array([event[0] for event in line])
        index = np.array([items.index(event[1]) for event in line])
        weight = np.array([event[2] for event in line])
        apart = np.abs(np.subtract.outer(np.arange(len(line)), np.arange(len(line))))
        near = (apart > 0) & (apart <= window)
        alpha = np.log(np.e + np.abs(np.subtract.outer(time, time)) / unit_ms)
        product = (
            np.floor(np.outer(weight, weight) / alpha * (ONE * share(line)) + 0.5).astype(np.int64)
            * near
        )
        cells = np.ix_(index, index)
        sums[cells] += product
        after[cells] += product * np.less.outer(time, time)
        users[cells] += near
    return sums, after, users


def trends(events, items):
    """The columns for personal lists, then `trending`, the bursts, and `popular`."""
    lines, stands = timelines(events), standing(events)
    hours = {user: [time // 3_600_000 for time, _, _ in line] for user, line in lines.items()}
    now = sorted((hour for own in hours.values() for hour in own[-20:]), reverse=True)[:100][-1:]
    active = {hour // 24 for own in hours.values() for hour in own}
    result, latest = np.zeros((len(items), len(TREND_DAYS) + 4)), sum(now)
    for hour in sorted(hour for own in hours.values() for hour in own[-20:]):
        latest = hour if latest < hour < latest + 72 else latest
    for user, line in lines.items():
        weights = sorted(weight for _, _, weight in line)
        trust = min(1, (sum(weights[:-1]) + 1 / 8) / 3)
        for (time, item, weight), hour in zip(line, hours[user], strict=True):
            _, _, _, kind, rating = stands[user, item]
            if kind == "dislike" or (kind == "rate" and rating < 2.3):
                continue
            age = max(0, now[0] - hour)
            quiet = sum(day not in active for day in range(hour // 24, now[0] // 24))
            personal = trust * np.exp(-(age / 24 - quiet) / np.array(TREND_DAYS))
            since = max(latest - time / 3_600_000, -1)
            bursts = trust * np.exp(-since / np.array([1, 4])) * (since < 32)
            result[items.index(item)] += (
                weight * share(line) * np.r_[personal, np.exp(-age / 72), bursts, 1]
            )
    return result
