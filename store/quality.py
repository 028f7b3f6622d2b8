"""Counts of whether what users went on to like was on their list."""

from collections.abc import Sequence

import msgspec

from matinee.recommender.evaluation.experiments import Observation, VariantCounts
from matinee.store.connection import Connection, script
from matinee.store.keys import Keys

KEPT_HOURS = 14 * 24

# A user's own counts are kept so that the sums of squares, and so the intervals, are by user.
_OBSERVE = f"""#!lua
local hours, users, sums = unpack(KEYS)
local user, variant, hit, trending_hit = unpack(ARGV)
redis.call('HINCRBY', hours, 'events', 1)
redis.call('HINCRBY', hours, 'hits', hit)
redis.call('HINCRBY', hours, 'trending_hits', trending_hit)
redis.call('EXPIRE', hours, {KEPT_HOURS * 3600})
if #variant == 0 then return end
local seen, events, hits = variant, 0, 0
local old = redis.call('HGET', users, user)
if old then seen, events, hits = cmsgpack.unpack(old) end
if seen ~= variant then events, hits = 0, 0 end
redis.call('HSET', users, user, cmsgpack.pack(variant, events + 1, hits + hit))
for field, change in pairs({{
  users = events == 0 and 1 or 0,
  events = 1,
  hits = hit + 0,
  events_squared = 2 * events + 1,
  hits_squared = hit * (2 * hits + 1),
  hits_by_events = hits + hit * (events + 1),
}}) do redis.call('HINCRBY', sums, field, change) end
"""


class Hour(msgspec.Struct):
    start: int
    events: int = 0
    hits: int = 0
    trending_hits: int = 0


class Quality:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._keys = redis, keys
        self._users = keys.shared("trial-users")

    async def observe(self, observations: Sequence[Observation], now: float) -> None:
        hour = self._keys.shared(f"hits:{int(now // 3600)}")
        await self._redis.run(
            [
                script(
                    _OBSERVE,
                    [hour, self._users, self._keys.shared(f"trial:{seen.trial}")],
                    seen.user,
                    seen.trial,
                    int(seen.hit),
                    int(seen.trending_hit),
                )
                for seen in observations
            ]
        )

    async def hours(self, now: float) -> list[Hour]:
        """The hours that have any events, oldest first."""
        hours = range(int(now // 3600) - KEPT_HOURS + 1, int(now // 3600) + 1)
        found = await self._counts([f"hits:{hour}" for hour in hours])
        return [Hour(h * 3600, **counts) for h, counts in zip(hours, found, strict=True) if counts]

    async def variant_counts(self, trials: Sequence[str]) -> list[VariantCounts]:
        return [
            VariantCounts(**counts) for counts in await self._counts([f"trial:{t}" for t in trials])
        ]

    async def forget(self, users: Sequence[bytes]) -> None:
        await self._redis.run([("HDEL", self._users, user) for user in users])

    async def _counts(self, names: Sequence[str]) -> list[dict[str, int]]:
        found = await self._redis.run([("HGETALL", self._keys.shared(name)) for name in names])
        return [{key.decode(): int(value) for key, value in fields.items()} for fields in found]
