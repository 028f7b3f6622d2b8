"""Which processes are alive, whose each shard is, and how far each shard's lists are written."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from matinee.recommender.schema.status import Member
from matinee.store.connection import Connection, script
from matinee.store.keys import Keys
from matinee.store.partial_indexes import PartialIndex, is_latest, registered

EXPIRY_SECONDS = 10

# Each agent keeps as many of its shards as an even share allows, so the fewest move.
_HEARTBEAT = f"""#!lua flags=allow-oom
local now, shards = tonumber(redis.call('TIME')[1]), tonumber(ARGV[1])
if #ARGV > 1 then
  redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
  redis.call('ZADD', KEYS[2], now, ARGV[2])
end
for _, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], 0, now - {EXPIRY_SECONDS})) do
  redis.call('HDEL', KEYS[1], name)
  redis.call('ZREM', KEYS[2], name)
end
local members, agents, owned, free = redis.call('HVALS', KEYS[1]), {{}}, {{}}, {{}}
if #ARGV == 1 then return members end

for _, raw in ipairs(members) do
  local member = cjson.decode(raw)
  for _, role in ipairs(member.roles) do
    if role == 'agents' and not owned[member.name] then
      agents[#agents + 1], owned[member.name] = member.name, {{}}
    end
  end
end
for shard = 0, shards - 1 do
  table.insert(owned[redis.call('HGET', KEYS[3], shard) or ''] or free, shard)
end
table.sort(agents, function(a, b)
  return #owned[a] > #owned[b] or (#owned[a] == #owned[b] and a < b)
end)
for place, name in ipairs(agents) do
  local share = math.ceil((shards - place + 1) / #agents)
  while #owned[name] > share do table.insert(free, table.remove(owned[name])) end
end
for place, name in ipairs(agents) do
  for _ = #owned[name] + 1, math.ceil((shards - place + 1) / #agents) do
    redis.call('HSET', KEYS[3], table.remove(free), name)
  end
end
for _, shard in ipairs(free) do redis.call('HDEL', KEYS[3], shard) end
return members
"""
_PEEK = f"""#!lua flags=no-writes
local since = redis.call('TIME')[1] - {EXPIRY_SECONDS} + 1
local names = redis.call('ZRANGEBYSCORE', KEYS[2], since, '+inf')
return #names > 0 and redis.call('HMGET', KEYS[1], unpack(names)) or {{}}
"""
_MARK = """#!lua flags=allow-oom
for index = 1, #ARGV, 2 do
  local positions = cmsgpack.unpack(ARGV[index + 1])
  local marks = cmsgpack.unpack(redis.call('HGET', KEYS[1], ARGV[index]) or ARGV[index + 1])
  for stream, position in ipairs(positions) do marks[stream] = math.max(position, marks[stream]) end
  redis.call('HSET', KEYS[1], ARGV[index], cmsgpack.pack(marks))
end
"""


@dataclass(frozen=True)
class ClusterState:
    members: list[Member]
    # For each shard: the agent that it is assigned to, and how far its lists and rows are written
    # in the streams that `concerning` gives.
    owners: list[str | None]
    listed: list[list[int]]
    indexes: list[PartialIndex]
    # By shard, the users who have reached the limit on their history.
    full_users: dict[int, set[bytes]]
    model: int

    @property
    def all_listed(self) -> list[int]:
        """For each stream."""
        own, *common = zip(*self.listed, strict=True)
        return [*own, *map(min, common)]

    @property
    def all_done(self) -> list[int]:
        """The positions up to which nobody needs the streams any more."""
        done, shards = self.all_listed, len(self.owners)
        for member in self.members:
            followed = {*member.shards, *self.shards_of(member.name), shards, shards + 1}
            for stream in followed if len(member.positions) == len(done) else ():
                done[stream] = min(done[stream], member.positions[stream])
        return done

    @property
    def is_steady(self) -> bool:
        """Whether no partial index is being built or replaced."""
        return all(index.complete and is_latest(index, self.indexes) for index in self.indexes)

    def shards_of(self, name: str) -> frozenset[int]:
        """Those that are assigned to this process."""
        return frozenset(shard for shard, owner in enumerate(self.owners) if owner == name)

    def awaited_shards(self) -> frozenset[int]:
        """Those that their agent has yet to load."""
        held = {(shard, member.name) for member in self.members for shard in member.shards}
        return frozenset(s for s, owner in enumerate(self.owners) if (s, owner) not in held)


def concerning(shard: int, positions: Sequence[int]) -> list[int]:
    """Of positions in all streams, those in the shard's own and in the two that all follow."""
    return [positions[shard], *positions[-2:]]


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
        own, keys = (me.name, msgspec.json.encode(me)) if me else (), self._keys
        members, owners, marks, indexes, full, model = await self._redis.run(
            [
                script(_HEARTBEAT, [*self._members, keys.shared("owners")], keys.shards, *own),
                ("HMGET", keys.shared("owners"), *range(keys.shards)),
                ("HMGET", keys.shared("marks"), *range(keys.shards)),
                ("HGETALL", keys.shared("partials")),
                ("HGETALL", keys.shared("full-users")),
                ("HGET", keys.shared("training"), "current"),
            ]
        )
        return ClusterState(
            [msgspec.json.decode(raw, type=Member) for raw in members],
            [owner and owner.decode() for owner in owners],
            [msgspec.msgpack.decode(raw) if raw else [0, 0, 0] for raw in marks],
            registered(indexes),
            {int(s): msgspec.msgpack.decode(raw, type=set[bytes]) for s, raw in full.items()},
            int(model or 0),
        )

    async def set_full_users(self, by_shard: Mapping[int, set[bytes]]) -> None:
        key, encode = self._keys.shared("full-users"), msgspec.msgpack.encode
        await self._redis.run([("HSET", key, s, encode(users)) for s, users in by_shard.items()])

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
        pairs = (
            part
            for prefix, own in marks.items()
            for shard in (shards if own else ())
            for part in (f"{prefix}{shard}", msgspec.msgpack.encode(concerning(shard, own)))
        )
        await self._redis.call(*script(_MARK, [self._keys.shared("marks")], *pairs))

    async def has_listed(self, lane: str, positions: Sequence[int]) -> bool:
        """Whether every shard's lists in this lane are written up to these positions."""
        shards = range(self._keys.shards)
        fields = [field for shard in shards for field in (shard, f"{lane}:{shard}")]
        marks = await self._redis.call("HMGET", self._keys.shared("marks"), *fields)
        there = [
            bool(raw) and reached(msgspec.msgpack.decode(raw), concerning(at // 2, positions))
            for at, raw in enumerate(marks)
        ]
        return all(there[2 * shard] or there[2 * shard + 1] for shard in shards)

    async def mark_swept(self, shards: Iterable[int], started: float) -> None:
        await self._redis.run([("HSET", self._keys.shared("swept"), s, started) for s in shards])

    async def swept(self) -> list[float]:
        """For each shard, when the last finished pass over all its lists began."""
        times = await self._redis.call(
            "HMGET", self._keys.shared("swept"), *range(self._keys.shards)
        )
        return [float(time or 0) for time in times]
