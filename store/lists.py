"""The public lists. Each has a version, so that a frozen worker cannot put an old one back.

A removed list's version goes with it, as its key holds an id. In its place each shard keeps the
version of its latest removal, and a list is created only by a write that is at least as new.

Versions and removals stay as they are when shards are added, as every later write is newer. The
first such write in a slot shuts out the writers that look for removals under the old shards.
"""

import struct
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import NamedTuple

import msgspec

from matinee.recommender.schema.query import ItemList
from matinee.store.connection import Command, Connection, script
from matinee.store.fence import RESHARDED
from matinee.store.keys import Keys

# Lists mostly replace others, and must be written before the streams can be trimmed.
_VERSIONS = """#!lua flags=allow-oom
local versions = KEYS[1]

local function is_older(version, other)
  if not other then return false end
  local position, time = struct.unpack('<dd', version)
  local other_position, other_time = struct.unpack('<dd', other)
  return position < other_position or (position == other_position and time < other_time)
end

local function remove(key, shard, version)
  redis.call('DEL', key)
  redis.call('HDEL', versions, key)
  if not is_older(version, redis.call('HGET', versions, shard)) then
    redis.call('HSET', versions, shard, version)
  end
end
"""
_WRITE = (
    _VERSIONS
    + f"""
local shards, stamp = tonumber(ARGV[#ARGV]), tonumber(redis.call('HGET', versions, 'shards') or 0)
if stamp > shards then return {{err = 'ERR {RESHARDED}'}} end
if stamp < shards then redis.call('HSET', versions, 'shards', shards) end
local not_replaced, not_created = 0, 0
for index = 2, #KEYS do
  local key, shard, version, list = KEYS[index], unpack(ARGV, 3 * index - 5, 3 * index - 3)
  local old = redis.call('HGET', versions, key)
  if is_older(version, old) then
    not_replaced = not_replaced + 1
  elseif #list == 0 then
    remove(key, shard, version)
  elseif not old and is_older(version, redis.call('HGET', versions, shard)) then
    not_created = not_created + 1
  else
    redis.call('HSET', versions, key, version)
    redis.call('SET', key, list)
  end
end
return {{not_replaced, not_created}}
"""
)
_MIGRATE = (
    _VERSIONS
    + """
for index = 2, #KEYS do
  local key = KEYS[index]
  local version = redis.call('HGET', versions, key)
  if version and redis.call('EXISTS', key) == 0 then remove(key, ARGV[index - 1], version) end
end
"""
)
_SET_AUTHOR = """#!lua flags=allow-oom
local others = 0
for index = 2, #ARGV do
  if redis.call('HGET', KEYS[1], ARGV[index]) ~= ARGV[1] then
    redis.call('HSET', KEYS[1], ARGV[index], ARGV[1])
    others = others + 1
  end
end
return others
"""
_VERSION = struct.Struct("<dd")
_LIST = msgspec.json.Decoder(ItemList)

# The key, how far its writer had followed the streams, and the list, or None to remove it.
Write = tuple[bytes, int, ItemList | None]


class Outcome(NamedTuple):
    # Another author has written lists in these shards since this one last did.
    contested: bool
    # Some lists were not created, as the write is older than a removal in their shard.
    missing: bool


class Lists:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._keys = redis, keys

    async def write(self, writes: Sequence[Write], now: float, author: str = "") -> Outcome:
        keys: defaultdict[int, list[bytes]] = defaultdict(list)
        arguments: defaultdict[int, list[int | bytes]] = defaultdict(list)
        shards = set()
        for key, position, items in writes:
            slot, shard = self._redis.slot(key), self._keys.shard_of_list(key)
            keys[slot].append(key)
            shards.add(shard)
            body = b"" if items is None else msgspec.json.encode(items)
            arguments[slot] += shard, _VERSION.pack(position, now), body
        commands = [
            script(
                _WRITE, [self._keys.list_versions(slot), *own], *arguments[slot], self._keys.shards
            )
            for slot, own in keys.items()
        ]
        *refused, others = await self._redis.run([*commands, self._setting_author(shards, author)])
        return Outcome(
            contested=bool(others) or any(not_replaced for not_replaced, _ in refused),
            missing=any(not_created for _, not_created in refused),
        )

    async def sign(self, shards: Iterable[int], author: str) -> bool:
        """Become these shards' last author, as by a write. True if another author was."""
        return bool(await self._redis.call(*self._setting_author(shards, author)))

    def _setting_author(self, shards: Iterable[int], author: str) -> Command:
        return script(_SET_AUTHOR, [self._keys.shared("list-authors")], author, *shards)

    async def read(self, keys: Sequence[bytes]) -> list[ItemList | None]:
        """None for a list that is missing or unreadable."""
        return [_decoded(raw) for raw in await self._redis.get_many(keys)]

    def stored(self, prefix: bytes) -> AsyncIterator[list[bytes]]:
        return self._redis.scan_pages(prefix.decode() + "*")

    async def drop_versions(self, keys: Sequence[bytes]) -> None:
        """Let the next write of each of these lists through, however old. One must follow."""
        oldest, versions = _VERSION.pack(0, 0), self._keys.list_versions
        await self._redis.run(
            [("HSET", versions(self._redis.slot(key)), key, oldest) for key in keys]
        )

    async def migrate(self) -> None:
        """Drop the versions of removed lists, which format 1 kept. It can be run again."""
        for versions in await self._redis.scan(self._keys.all_list_versions):
            async for found in self._redis.pages("HSCAN", versions, 1000):
                keys = [field for field in found if not field.isdigit() and field != b"shards"]
                shards = map(self._keys.shard_of_list, keys)
                await self._redis.call(*script(_MIGRATE, [versions, *keys], *shards))


def _decoded(raw: bytes | None) -> ItemList | None:
    try:
        return _LIST.decode(raw) if raw else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
