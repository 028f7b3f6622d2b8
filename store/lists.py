"""The public lists. Each has a version, so that a frozen worker cannot put an old one back."""

import struct
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from recommender.query import ItemList
from store.connection import Connection, script
from store.keys import Keys

# Lists mostly replace others, and must be written before the streams can be trimmed.
_WRITE = """#!lua flags=allow-oom
for index = 2, #KEYS do
  local key, version, list = KEYS[index], ARGV[2 * index - 3], ARGV[2 * index - 2]
  local position, time = struct.unpack('<dd', version)
  local old_position, old_time = 0, 0
  local old = redis.call('HGET', KEYS[1], key)
  if old then old_position, old_time = struct.unpack('<dd', old) end
  if position > old_position or (position == old_position and time >= old_time) then
    redis.call('HSET', KEYS[1], key, version)
    if #list > 0 then redis.call('SET', key, list) else redis.call('DEL', key) end
  end
end
"""
_VERSION = struct.Struct("<dd")
_LIST = msgspec.json.Decoder(ItemList)

# The key, how far its writer had followed the streams, and the list, or None to remove it.
Write = tuple[bytes, int, ItemList | None]


class Lists:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._keys = redis, keys

    async def write(self, writes: Sequence[Write], now: float) -> None:
        keys: defaultdict[int, list[bytes]] = defaultdict(list)
        arguments: defaultdict[int, list[bytes]] = defaultdict(list)
        for key, position, items in writes:
            slot = self._redis.slot(key)
            keys[slot].append(key)
            body = b"" if items is None else msgspec.json.encode(items)
            arguments[slot] += _VERSION.pack(position, now), body
        await self._redis.run(
            [
                script(_WRITE, [self._keys.list_versions(slot), *own], *arguments[slot])
                for slot, own in keys.items()
            ]
        )

    async def read(self, keys: Sequence[bytes]) -> list[ItemList | None]:
        """None for a list that is missing or unreadable."""
        return [_decoded(raw) for raw in await self._redis.get_many(keys)]

    async def stored(self, prefix: bytes) -> list[bytes]:
        return await self._redis.scan(prefix.decode() + "*")

    async def drop_versions(self, keys: Sequence[bytes]) -> None:
        await self._redis.run(
            [("HDEL", self._keys.list_versions(self._redis.slot(key)), key) for key in keys]
        )


def _decoded(raw: bytes | None) -> ItemList | None:
    try:
        return _LIST.decode(raw) if raw else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
