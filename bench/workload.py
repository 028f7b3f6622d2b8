"""The events that the benchmarks send."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from matinee.cli.demo import film_ratings
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import DEFAULT_SCALE, RATE
from matinee.upload import event_lines

REAL_SIZE = 100_000
_EVENTS_PER_USER, _GENRES, _TASTES = 50, 20, 50
_START_MS, _SPAN_MS = 1_700_000_000_000, 365 * 86_400_000
_CHUNK, _HASH_MULTIPLIER = 1_000_000, np.uint64(0x9E3779B97F4A7C15)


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


def usual_shape(size: int) -> tuple[int, int]:
    """How many users and items a synthetic load of this many events has."""
    return size // _EVENTS_PER_USER, max(10_000, size // 100)


def synthetic(size: int, seed: int) -> Workload:
    rng, (users, items) = np.random.default_rng(seed), usual_shape(size)
    population = _Population(rng, users, items)
    user, item, suits = population.pairs(size * 3 // 2)
    first = np.unique(user * items + item, return_index=True)[1]
    kept = rng.permutation(first)[:size]
    events = population.ratings(user[kept], item[kept], suits[kept], _START_MS, _SPAN_MS)
    return Workload(f"synthetic, {len(kept):,}", population.catalogue(), events)


class SyntheticStream:
    """Ratings like those of `synthetic`, made a chunk at a time. No user rates an item twice."""

    def __init__(self, size: int, users: int, items: int, seed: int) -> None:
        if size > users * items // 10:
            raise ValueError(f"{size:,} ratings need more than {users:,} users of {items:,} items")
        self._population = _Population(np.random.default_rng(seed), users, items)
        self.catalogue = self._population.catalogue()
        self.size, self.made = size, 0
        self.rated = np.zeros(items, bool)
        # A Bloom filter of the pairs so far. A false positive only costs another draw.
        self._seen = np.zeros(4 * size + 1, bool)

    def until(self, total: int) -> Iterator[Workload]:
        """The next chunks, up to this many events since the start."""
        while (wanted := min(total - self.made, _CHUNK)) > 0:
            user, item, suits = self._population.pairs(wanted * 3 // 2)
            pairs = (user * len(self.rated) + item).astype(np.uint64)
            slots = (pairs * _HASH_MULTIPLIER >> np.uint64(16)) % np.uint64(len(self._seen))
            first = np.sort(np.unique(slots, return_index=True)[1])
            kept = first[~self._seen[slots[first]]][:wanted]
            if not len(kept):
                continue
            self._seen[slots[kept]] = self.rated[item[kept]] = True
            start, span = (_SPAN_MS * count // self.size for count in (self.made, len(kept)))
            self.made += len(kept)
            events = self._population.ratings(
                user[kept], item[kept], suits[kept], _START_MS + start, span
            )
            yield Workload(f"synthetic, {self.size:,}", self.catalogue, events)


class _Population:
    """Log-normal activity and Zipf popularity; half of a user's items suit their own taste."""

    def __init__(self, rng: np.random.Generator, users: int, items: int) -> None:
        self._rng, self._users, self._items = rng, users, items
        self._activity = rng.lognormal(0, 1, users)
        self._ids = [[str(number) for number in range(count)] for count in (users, items)]

    @cached_property
    def _biases(self) -> tuple[np.ndarray, np.ndarray]:
        return self._rng.normal(0, 0.4, self._items), self._rng.normal(0, 0.4, self._users)

    def pairs(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Users, items, and whether each item suits its user. Pairs may repeat."""
        rng, popularity = self._rng, 1 / (np.arange(self._items) + 20.0)
        user = rng.choice(self._users, count, p=self._activity / self._activity.sum())
        item = rng.choice(self._items, count, p=popularity / popularity.sum())
        suits = rng.random(count) < 0.5
        item = np.where(suits, item - item % _TASTES + user % _TASTES, item) % self._items
        return user, item, suits

    def ratings(
        self, user: np.ndarray, item: np.ndarray, suits: np.ndarray, start_ms: int, span_ms: int
    ) -> EventTable:
        rng, (item_bias, user_bias) = self._rng, self._biases
        liking = 3.3 + 0.5 * suits + item_bias[item] + user_bias[user]
        stars = np.clip(np.round(2 * rng.normal(liking, 0.8)) / 2, 0.5, 5).astype(np.float32)
        times = start_ms + np.sort(rng.integers(max(span_ms // 1000, 1), size=len(user))) * 1000
        columns = user.astype(np.int32), item.astype(np.int32), np.zeros(len(user), np.uint8)
        return EventTable(*self._ids, [RATE], *columns, stars, times, DEFAULT_SCALE)

    def catalogue(self) -> list[dict[str, Any]]:
        return [
            {
                "item": str(number),
                "title": f"The Film Numbered {number} ({year})",
                "year": year,
                "attributes": {
                    "genres": [f"genre {g}" for g in sorted({number % _TASTES % _GENRES, *more})]
                },
            }
            for number, year, more in zip(
                range(self._items),
                self._rng.integers(1950, 2025, self._items).tolist(),
                self._rng.integers(_GENRES, size=(self._items, 2)).tolist(),
                strict=True,
            )
        ]
