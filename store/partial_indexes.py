"""The partial indexes that agents publish: one hash each, and a register of them all.

An agent begins a new index whenever it loads the store or its shards change, and readers use it
once it is complete. No index ever has a second writer, so a frozen agent that wakes can write only
to one that has been superseded.
"""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from matinee.store.connection import Connection, script
from matinee.store.keys import Keys

# The fields of an index: this one, these prefixes with an item's id, and `block_fields`.
SUMMARY, ROW, RATERS = b"summary", b"row:", b"raters:"

_REGISTER = """#!lua flags=allow-oom
for at = 3, #ARGV do
  if redis.call('HGET', KEYS[2], ARGV[at]) ~= ARGV[1] then return 0 end
end
local now = redis.call('TIME')
local number = now[1] * 1e6 + now[2]
for _, other in ipairs(redis.call('HKEYS', KEYS[1])) do number = math.max(number, other + 1) end
redis.call('HSET', KEYS[1], string.format('%.0f', number), ARGV[2])
return number
"""
_CREATE = """#!lua flags=allow-oom
redis.call('SADD', KEYS[2], ARGV[1])
redis.call('HSET', KEYS[1], 'summary', '')
"""
# Rows mostly replace others, and must be written before the streams can be trimmed.
_WRITE = """#!lua flags=allow-oom
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return 0 end
for at = 2, #ARGV, 2 do
  if #ARGV[at + 1] > 0 then
    redis.call('HSET', KEYS[1], ARGV[at], ARGV[at + 1])
  else
    redis.call('HDEL', KEYS[1], ARGV[at])
  end
end
return 1
"""


class PartialIndex(msgspec.Struct, frozen=True, order=True):
    # Redis's clock in microseconds when it was begun, so a later one has a higher number.
    number: int
    shards: frozenset[int]
    complete: bool = False


def block_fields(blocks: Iterable[int]) -> list[bytes]:
    return [b"counts:%d" % block for block in blocks]


def registered(fields: Mapping[bytes, bytes]) -> list[PartialIndex]:
    """The register's entries, oldest first."""
    kind = tuple[frozenset[int], bool]
    found = ((int(number), msgspec.json.decode(raw, type=kind)) for number, raw in fields.items())
    return sorted(PartialIndex(number, *rest) for number, rest in found)


def weights(indexes: Sequence[PartialIndex]) -> dict[PartialIndex, float]:
    """The indexes to read, each with the share of its shards that no later one covers."""
    found, covered = {}, set[int]()
    for index in reversed(indexes):
        if index.complete and (own := index.shards - covered):
            found[index] = len(own) / len(index.shards)
            covered |= own
    return found


def is_latest(index: PartialIndex, indexes: Sequence[PartialIndex]) -> bool:
    """Whether it is registered, and no later one has any of its shards."""
    overlapping = [other.number for other in indexes if other.shards & index.shards]
    return overlapping[-1:] == [index.number]


class PartialIndexes:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._keys = redis, keys
        self._register = keys.shared("partials")

    async def all(self) -> list[PartialIndex]:
        return registered(await self._redis.call("HGETALL", self._register))

    async def begin(self, agent: str, shards: frozenset[int]) -> PartialIndex | None:
        """None unless these shards are all assigned to that agent."""
        keys, entry = [self._register, self._keys.shared("owners")], _entry(shards, False)
        if not (number := await self._redis.call(*script(_REGISTER, keys, agent, entry, *shards))):
            return None
        stored = self._keys.of_stream(min(shards), "indexes")
        await self._redis.call(*script(_CREATE, [self._key(min(shards), number), stored], number))
        await self.remove_unused()
        return PartialIndex(number, shards)

    async def write(self, index: PartialIndex, fields: Mapping[bytes, bytes]) -> bool:
        """An empty value removes its field. False if the index has been removed."""
        pairs = (part for pair in fields.items() for part in pair)
        return bool(await self._redis.call(*script(_WRITE, [self.key(index)], SUMMARY, *pairs)))

    async def complete(self, index: PartialIndex) -> bool:
        number, entry = index.number, _entry(index.shards, True)
        return bool(
            await self._redis.call(*script(_WRITE, [self._register], number, number, entry))
        )

    async def read(
        self, indexes: Iterable[PartialIndex], fields: Sequence[bytes]
    ) -> list[list[bytes | None]]:
        """These fields, of which there must be some, of each index."""
        return await self._redis.run([("HMGET", self.key(index), *fields) for index in indexes])

    async def remove_unused(self) -> None:
        """Remove the indexes that later ones cover, and those that were given up unfinished."""
        redis, shards = self._redis, range(self._keys.shards)
        # An index is registered before it is stored, so in this order a new one is safe.
        sets = [self._keys.of_stream(shard, "indexes") for shard in shards]
        stored, indexes = await redis.run([("SMEMBERS", key) for key in sets]), await self.all()
        used = weights(indexes)
        kept = {index.number for index in indexes if index in used or is_latest(index, indexes)}
        await redis.run(
            [("HDEL", self._register, i.number) for i in indexes if i.number not in kept]
        )
        for shard, numbers in zip(shards, stored, strict=True):
            for number in set(map(int, numbers)) - kept:
                await redis.run(
                    [("UNLINK", self._key(shard, number)), ("SREM", sets[shard], number)]
                )

    def key(self, index: PartialIndex) -> str:
        return self._key(min(index.shards), index.number)

    def _key(self, shard: int, number: int) -> str:
        return self._keys.of_stream(shard, f"index:{number}")


def _entry(shards: frozenset[int], complete: bool) -> bytes:
    return msgspec.json.encode([sorted(shards), complete])
