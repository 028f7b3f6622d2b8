"""Noticing that the store's scale is wrong, and changing it."""

import msgspec

from matinee.recommender.schema.events import Scale
from matinee.store.connection import Connection, script
from matinee.store.keys import Keys

_RECENT_RATINGS, _KEPT_SECONDS = 2000, 86_400
_STEADY_RATINGS, _STEADY_SHARE = 10, 0.05
_FORMER = "former-scale:"

_COUNT = f"""#!lua flags=allow-oom
local old = redis.call('HMGET', KEYS[1], 'ratings', 'outside', 'lowest', 'highest')
local ratings, outside = (old[1] or 0) + ARGV[1], (old[2] or 0) + ARGV[2]
local kept = math.min(1, {_RECENT_RATINGS} / ratings)
redis.call('HSET', KEYS[1], 'ratings', ratings * kept, 'outside', outside * kept)
if ARGV[2] ~= '0' then
  redis.call('HSET', KEYS[1], 'lowest', math.min(old[3] or ARGV[3], ARGV[3]))
  redis.call('HSET', KEYS[1], 'highest', math.max(old[4] or ARGV[4], ARGV[4]))
  redis.call('EXPIRE', KEYS[1], {_KEPT_SECONDS})
end
"""
# The models, and any training under way, were fitted to the old scale.
_CHANGE = """#!lua
local facts, counts, training, models, lease = unpack(KEYS)
redis.call('HSET', facts, 'scale', ARGV[1], ARGV[2], 1)
redis.call('HDEL', training, 'current')
redis.call('DEL', counts, models, lease)
"""


class Outside(msgspec.Struct):
    """Recent ratings that were refused for the scale: their share, and their range."""

    share: float
    lowest: float
    highest: float

    @property
    def problem(self) -> str:
        return (
            f"{self.share:.0%} of recent ratings, from {self.lowest:g} to {self.highest:g}, are"
            " outside the store's scale and were refused: run `matinee rescale LOW:HIGH` with"
            " your site's scale, which also takes in those that Kafka has"
        )


class Scales:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis = redis
        names = ("facts", "recent-ratings", "training", "models", "lease")
        self._keys = [keys.shared(name) for name in names]
        self._facts, self._counts = self._keys[:2]

    async def count(self, inside: int, outside: list[float]) -> None:
        ends = min(outside, default=0), max(outside, default=0)
        await self._redis.call(
            *script(_COUNT, [self._counts], inside + len(outside), len(outside), *ends)
        )

    async def outside(self) -> Outside | None:
        """None unless a steady share of about the last 2,000 ratings is outside the scale."""
        found = await self._redis.call(
            "HMGET", self._counts, "ratings", "outside", "lowest", "highest"
        )
        ratings, outside, lowest, highest = (float(value or 0) for value in found)
        if outside < max(_STEADY_RATINGS, _STEADY_SHARE * ratings):
            return None
        return Outside(outside / ratings, lowest, highest)

    async def change(self, old: Scale, new: Scale) -> None:
        former = _FORMER + msgspec.json.encode(old).decode()
        await self._redis.call(*script(_CHANGE, self._keys, msgspec.json.encode(new), former))

    async def former(self) -> list[Scale]:
        """Earlier scales, whose refused ratings are still to be taken in."""
        fields = [field.decode() for field in await self._redis.call("HKEYS", self._facts)]
        found = [field.removeprefix(_FORMER) for field in fields if field.startswith(_FORMER)]
        return [msgspec.json.decode(text, type=Scale) for text in found]

    async def finish(self, former: list[Scale], recovered: int) -> None:
        fields = [_FORMER + msgspec.json.encode(scale).decode() for scale in former]
        await self._redis.run(
            [("HINCRBY", self._facts, "recovered", recovered), ("HDEL", self._facts, *fields)]
        )

    async def recovered(self) -> int:
        """How many refused ratings have ever been taken in."""
        return int(await self._redis.call("HGET", self._facts, "recovered") or 0)
