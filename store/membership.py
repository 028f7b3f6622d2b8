"""Which processes are alive, how far each has read, and how far each shard's lists are written."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from matinee.recommender.schema.status import Member
from matinee.store.connection import Connection, script
from matinee.store.keys import Keys

EXPIRY_SECONDS = 10

_HEARTBEAT = f"""#!lua flags=allow-oom
local now = tonumber(redis.call('TIME')[1])
if #ARGV > 0 then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
  redis.call('ZADD', KEYS[2], now, ARGV[1])
end
for _, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], 0, now - {EXPIRY_SECONDS})) do
  redis.call('HDEL', KEYS[1], name)
  redis.call('ZREM', KEYS[2], name)
end
return redis.call('HVALS', KEYS[1])
"""
_PEEK = f"""#!lua flags=no-writes
local since = redis.call('TIME')[1] - {EXPIRY_SECONDS} + 1
local names = redis.call('ZRANGEBYSCORE', KEYS[2], since, '+inf')
return #names > 0 and redis.call('HMGET', KEYS[1], unpack(names)) or {{}}
"""
_MARK = """#!lua flags=allow-oom
local positions = cmsgpack.unpack(ARGV[1])
for index = 2, #ARGV do
  local marks = cmsgpack.unpack(redis.call('HGET', KEYS[1], ARGV[index]) or ARGV[1])
  for stream, position in ipairs(positions) do marks[stream] = math.max(position, marks[stream]) end
  redis.call('HSET', KEYS[1], ARGV[index], cmsgpack.pack(marks))
end
"""


@dataclass(frozen=True)
class ClusterState:
    members: list[Member]
    # For each shard, the position in each stream up to which its lists are written.
    listed: list[list[int]]
    model: int

    @property
    def all_listed(self) -> list[int]:
        return [min(column) for column in zip(*self.listed, strict=True)]

    @property
    def all_done(self) -> list[int]:
        """The positions up to which nobody needs the streams any more."""
        rows = [self.all_listed, *(member.positions for member in self.members if member.positions)]
        return [min(column) for column in zip(*rows, strict=True)]

    def shards_of(self, name: str) -> frozenset[int]:
        """The shards whose lists this process writes."""
        writers = sorted(member.name for member in self.members if member.writes_lists)
        if name not in writers:
            return frozenset()
        return frozenset(range(writers.index(name), len(self.listed), len(writers)))


def reached(positions: Sequence[int], goal: Sequence[int]) -> bool:
    return all(position >= wanted for position, wanted in zip(positions, goal, strict=True))


class Membership:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._keys = redis, keys
        self._members = [keys.shared("members"), keys.shared("heartbeats")]

    async def read(self) -> ClusterState:
        return await self.heartbeat(None)

    async def heartbeat(self, me: Member | None) -> ClusterState:
        """Read the cluster's state, first registering `me` for the next EXPIRY_SECONDS."""
        own = (me.name, msgspec.json.encode(me)) if me else ()
        members, marks, model = await self._redis.run(
            [
                script(_HEARTBEAT, self._members, *own),
                ("HMGET", self._keys.shared("listed"), *range(self._keys.shards)),
                ("HGET", self._keys.shared("training"), "current"),
            ]
        )
        nothing = [0] * len(self._keys.streams)
        return ClusterState(
            [msgspec.json.decode(raw, type=Member) for raw in members],
            [msgspec.msgpack.decode(raw) if raw else nothing for raw in marks],
            int(model or 0),
        )

    async def peek(self) -> list[Member]:
        """The live members. It writes nothing, so it removes no expired ones."""
        members = await self._redis.call(*script(_PEEK, self._members))
        return [msgspec.json.decode(raw, type=Member) for raw in members if raw]

    async def leave(self, name: str) -> None:
        await self._redis.run([("HDEL", self._members[0], name), ("ZREM", self._members[1], name)])

    async def mark_listed(
        self, shards: Collection[int], positions: Sequence[int], lanes: Mapping[str, Sequence[int]]
    ) -> None:
        """All lists are written up to `positions`, if any, and those of some lanes further."""
        marks = {"": positions} | {f"{lane}:": own for lane, own in lanes.items()}
        key, encode = self._keys.shared("listed"), msgspec.msgpack.encode
        await self._redis.run(
            [
                script(_MARK, [key], encode(own), *(f"{prefix}{shard}" for shard in shards))
                for prefix, own in marks.items()
                if own
            ]
        )

    async def has_listed(self, lane: str, positions: Sequence[int]) -> bool:
        """Whether every shard's lists in this lane are written up to these positions."""
        shards = range(self._keys.shards)
        fields = [field for shard in shards for field in (shard, f"{lane}:{shard}")]
        marks = await self._redis.call("HMGET", self._keys.shared("listed"), *fields)
        there = [bool(raw) and reached(msgspec.msgpack.decode(raw), positions) for raw in marks]
        return all(there[2 * shard] or there[2 * shard + 1] for shard in shards)

    async def mark_swept(self, shards: Iterable[int], started: float) -> None:
        await self._redis.run([("HSET", self._keys.shared("swept"), s, started) for s in shards])

    async def swept(self) -> list[float]:
        """For each shard, when the last finished pass over all its lists began."""
        times = await self._redis.call(
            "HMGET", self._keys.shared("swept"), *range(self._keys.shards)
        )
        return [float(time or 0) for time in times]
