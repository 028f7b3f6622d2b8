"""The events that the benchmarks send."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from matinee.cli.demo import film_ratings
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import DEFAULT_SCALE, RATE
from matinee.upload import event_lines

REAL_SIZE = 100_000
_EVENTS_PER_USER, _GENRES, _TASTES = 50, 20, 50
_START_MS, _SPAN_MS = 1_700_000_000_000, 365 * 86_400_000


@dataclass(frozen=True)
class Workload:
    """`events` are in time order, so users are interleaved as they were live."""

    name: str
    catalogue: list[dict[str, Any]]
    events: EventTable

    def records(self) -> Iterator[tuple[str, bytes]]:
        """(user, JSON)."""
        users = (self.events.user_ids[user] for user in map(int, self.events.user))
        return zip(users, event_lines(self.events, self.events.scale), strict=True)

    def some_users(self, count: int) -> list[str]:
        """Different users, drawn as events are: the active ones more often."""
        drawn = np.random.default_rng(1).choice(self.events.user, 50 * count)
        return [self.events.user_ids[user] for user in dict.fromkeys(drawn.tolist())][:count]

    def some_items(self, count: int) -> list[str]:
        drawn = np.random.default_rng(2).choice(self.events.item, count)
        return [self.events.item_ids[item] for item in drawn.tolist()]


def workload(size: int, seed: int) -> Workload:
    if size != REAL_SIZE:
        return synthetic(size, seed)
    catalogue, events = film_ratings()
    return Workload(
        "MovieLens, 100,004", catalogue, events.take(events.time.argsort(kind="stable"))
    )


def synthetic(size: int, seed: int) -> Workload:
    """Log-normal activity and Zipf popularity; half of a user's items suit their own taste."""
    rng = np.random.default_rng(seed)
    users, items = size // _EVENTS_PER_USER, max(10_000, size // 100)
    activity, popularity = rng.lognormal(0, 1, users), 1 / (np.arange(items) + 20.0)
    drawn = size * 3 // 2
    user = rng.choice(users, drawn, p=activity / activity.sum())
    item = rng.choice(items, drawn, p=popularity / popularity.sum())
    suits = rng.random(drawn) < 0.5
    item = np.where(suits, item - item % _TASTES + user % _TASTES, item) % items
    first = np.unique(user * items + item, return_index=True)[1]
    kept = rng.permutation(first)[:size]
    user, item = user[kept].astype(np.int32), item[kept].astype(np.int32)
    liking = (
        3.3 + 0.5 * suits[kept] + rng.normal(0, 0.4, items)[item] + rng.normal(0, 0.4, users)[user]
    )
    stars = np.clip(np.round(2 * rng.normal(liking, 0.8)) / 2, 0.5, 5).astype(np.float32)
    times = _START_MS + np.sort(rng.integers(_SPAN_MS // 1000, size=len(kept))) * 1000
    catalogue = [
        {
            "item": str(number),
            "title": f"The Film Numbered {number} ({year})",
            "year": year,
            "attributes": {
                "genres": [f"genre {g}" for g in sorted({number % _TASTES % _GENRES, *more})]
            },
        }
        for number, year, more in zip(
            range(items),
            rng.integers(1950, 2025, items).tolist(),
            rng.integers(_GENRES, size=(items, 2)).tolist(),
            strict=True,
        )
    ]
    ids = [[str(number) for number in range(count)] for count in (users, items)]
    kinds = np.zeros(len(kept), np.uint8)
    events = EventTable(*ids, [RATE], user, item, kinds, stars, times, DEFAULT_SCALE)
    return Workload(f"synthetic, {len(kept):,}", catalogue, events)
