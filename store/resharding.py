"""Giving a store more shards.

1. Note the new number in the store's facts. From then on no process can open the store.
2. Stamp every stream as moving (`fence.py`), which stops any process that has it open already.
3. Record what the shards hold at that point: `_Totals`.
4. Move each user whose shard changes: copy the profile, then delete the original.
5. Move the streams' entries likewise, so that lists which were unwritten get written.
6. Give each stream its offsets and the new stamp.
7. Make the new number the store's, and delete what was derived under the old one.

Each step can be repeated, and each write checks that the move is still under way. So any number of
processes may do it at once, and a crash only has it done again.

The counts of records, rejections and acknowledgements stay where they are: every old shard still
exists, and nothing depends on which one holds a count.
"""

import contextlib
import logging
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable

import msgspec

from matinee.recommender.live.codec import USER, bundle, unbundle
from matinee.recommender.schema.errors import MatineeError
from matinee.store.changelog import STEP, Changelog, applied_offsets, read_progress
from matinee.store.connection import Command, Connection, script
from matinee.store.database import FORMAT
from matinee.store.fence import RESHARDED, disagreement
from matinee.store.inspection import stored_format
from matinee.store.keys import BY_SHARD, Keys
from matinee.store.notices import Expired, notice_in

log = logging.getLogger(__name__)

_USERS_AT_ONCE, _BYTES_AT_ONCE, _ENTRIES_AT_ONCE = 2000, 4_000_000, 32
_LOSS = "a Redis node lost profiles while shards were being added, with no Kafka to rebuild them"

_BEGIN = """#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], 'shards') + 0 < ARGV[1] + 0 then
  redis.call('HSETNX', KEYS[1], 'resharding', ARGV[1])
end
"""
_FREEZE = """#!lua flags=allow-oom
local stamp = tonumber(redis.call('HGET', KEYS[1], 'shards') or 0)
if math.abs(stamp) >= ARGV[1] + 0 then return stamp end
redis.call('HSET', KEYS[1], 'shards', '-' .. ARGV[1])
return -ARGV[1]
"""
_RECORD = f"""#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], 'resharding') ~= ARGV[1] then return {{err = 'ERR {RESHARDED}'}} end
redis.call('HSETNX', KEYS[1], 'resharding-totals', ARGV[2])
return redis.call('HGET', KEYS[1], 'resharding-totals')
"""
# A move needs room for only one page of users, so it goes on when Redis is full.
_STEP = STEP.replace("#!lua", "#!lua flags=allow-oom")
_READ = (
    _STEP
    + f"""
local found, size = {{}}, 0
for at = 3, #ARGV do
  found[at - 2] = redis.call('GET', ARGV[2] .. ARGV[at]) or ''
  size = size + #found[at - 2]
  if size > {_BYTES_AT_ONCE} then break end
end
return found
"""
)
# A profile reads as empty if another process has just moved it.
_COPY = (
    _STEP
    + f"""
local profiles, at = ARGV[3], 1
while at <= #profiles do
  local id_size, size = struct.unpack('<I2I4', profiles, at)
  local start = at + {USER.size} + id_size
  local user = string.sub(profiles, at + {USER.size}, start - 1)
  at = start + size
  if size > 0 then redis.call('SET', ARGV[2] .. user, string.sub(profiles, start, at - 1)) end
  redis.call('SADD', KEYS[4], user)
end
"""
)
_DELETE = (
    _STEP
    + """
for at = 3, #ARGV do
  redis.call('DEL', ARGV[2] .. ARGV[at])
  redis.call('SREM', KEYS[4], ARGV[at])
end
"""
)
_RAISE_HEAD = (
    _STEP
    + """
if tonumber(redis.call('HGET', progress, 'head') or 0) < tonumber(ARGV[2]) then
  redis.call('HSET', progress, 'head', ARGV[2])
end
"""
)
_THAW = """#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], 'shards') ~= '-' .. ARGV[1] then return end
for at = 2, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[at], ARGV[at + 1]) end
redis.call('HSET', KEYS[1], 'shards', ARGV[1])
"""
_COMMIT = """#!lua flags=allow-oom
local facts, loss = KEYS[1], KEYS[2]
if redis.call('HGET', facts, 'resharding') ~= ARGV[1] then return end
if #ARGV[2] > 0 then redis.call('SET', loss, ARGV[2]) end
redis.call('DEL', unpack(KEYS, 3))
redis.call('HSET', facts, 'shards', ARGV[1])
redis.call('HDEL', facts, 'resharding', 'resharding-totals')
"""


class _Totals(msgspec.Struct):
    users: int
    # The highest position in any shard's stream.
    head: int
    # By partition: the offset below which every shard has each record,
    offsets: dict[int, int]
    # and that below which the first shard has counted the rejections, where it is higher.
    rejected_below: dict[int, int]


async def begin_resharding(redis: Connection, namespace: str, shards: int) -> None:
    """Step 1. Nothing happens if the store has as many, or another change is unfinished."""
    await redis.call(*script(_BEGIN, [Keys(namespace, 1).shared("facts")], shards))


async def finish_resharding(
    redis: Connection, namespace: str, advance: Callable[[int], None] = lambda users: None
) -> None:
    """The other steps, if a change has begun. `advance` is told how many users were moved."""
    await redis.connect()
    while (stored := await stored_format(redis, namespace)) and stored.resharding:
        if stored.format != str(FORMAT):
            # Opening the store says so.
            return
        old, new = Keys(namespace, stored.shards), Keys(namespace, stored.resharding)
        log.info("Moving users from %d shards to %d", old.shards, new.shards)
        try:
            await _Resharding(redis, old, new, advance).run()
        except MatineeError as error:
            # Another process has got further. The stamps will tell how far.
            if RESHARDED not in str(error):
                raise


class _Resharding:
    def __init__(
        self, redis: Connection, old: Keys, new: Keys, advance: Callable[[int], None]
    ) -> None:
        self._redis, self._old, self._new, self._advance = redis, old, new, advance
        self._changelog = Changelog(redis, new, stamp=-new.shards)
        self._facts = new.shared("facts")

    async def run(self) -> None:
        new, shards = self._new, self._new.shards
        progress = [new.of_stream(stream, "progress") for stream in new.streams]
        stamps = await self._redis.run([script(_FREEZE, [key], shards) for key in progress])
        totals = await self._totals()
        if (highest := max(map(abs, stamps))) > shards:
            raise disagreement(shards, highest)
        # A stream gets its new stamp only once everything is moved.
        if shards not in stamps:
            # The last pass finds nothing, unless a node has gone back in time meanwhile.
            while sum([await self._move_users(shard) for shard in range(self._old.shards)]):
                pass
            await self._move_entries(totals.head)

        # A node that went back in time may have lost copies. Kafka is then read from its start.
        lost = await self._count_users() < totals.users
        if lost:
            log.warning("A Redis node has lost profiles while they were being moved")
        await self._redis.run(
            [
                script(_THAW, [key], shards, *self._offset_fields(stream, totals, lost))
                for stream, key in enumerate(progress)
            ]
        )
        derived = [self._old.shared(name) for name in BY_SHARD]
        loss = _LOSS if lost and not totals.offsets else ""
        await self._redis.call(
            *script(_COMMIT, [self._facts, new.shared("loss"), *derived], shards, loss)
        )

    async def _totals(self) -> _Totals:
        """Those that were recorded first, before anything moved."""
        if not (raw := await self._redis.call("HGET", self._facts, "resharding-totals")):
            keys = [self._old.of_stream(shard, "progress") for shard in range(self._old.shards)]
            streams = [*map(read_progress, await self._redis.run([("HGETALL", k) for k in keys]))]
            offsets = applied_offsets(streams)
            ahead = {p: offset for p, offset in streams[0].offsets.items() if offset > offsets[p]}
            head = max(stream.head for stream in streams)
            raw = msgspec.json.encode(_Totals(await self._count_users(), head, offsets, ahead))
        raw = await self._redis.call(*script(_RECORD, [self._facts], self._new.shards, raw))
        return msgspec.json.decode(raw, type=_Totals)

    async def _count_users(self) -> int:
        shards = range(self._new.shards)
        return sum(await self._redis.run([("SCARD", self._users(shard)) for shard in shards]))

    async def _move_users(self, shard: int) -> int:
        """Returns how many have left this shard."""
        redis, moved = self._redis, 0
        async for page in redis.pages("SSCAN", self._users(shard), _USERS_AT_ONCE):
            leaving = [user for user in page if self._new.shard(user) != shard]
            while leaving:
                profiles = await redis.call(*self._on_profiles(_READ, shard, *leaving))
                users, leaving = leaving[: len(profiles)], leaving[len(profiles) :]
                bundles = self._by_shard(zip(users, profiles, strict=True))
                await redis.run([self._on_profiles(_COPY, *target) for target in bundles.items()])
                await redis.call(*self._on_profiles(_DELETE, shard, *users))
                self._advance(len(users))
                moved += len(users)
        return moved

    async def _move_entries(self, head: int) -> None:
        """Post every entry up to `head` again, after it and on its users' new streams.

        Lists' versions are counted from positions, so no user's new stream may be behind the old.
        """
        redis, changelog = self._redis, self._changelog
        await redis.run([changelog.step(_RAISE_HEAD, s, head) for s in range(self._new.shards)])
        for shard in range(self._old.shards):
            key = self._new.of_stream(shard, "stream")
            while entries := await redis.call("XRANGE", key, "-", head, "COUNT", _ENTRIES_AT_ONCE):
                changes = (own for _, fields in entries for own in _changes_in(fields[b"change"]))
                await redis.run([changelog.posting(*to) for to in self._by_shard(changes).items()])
                await changelog.trim({shard: int(entries[-1][0][:-2])})

    def _offset_fields(self, stream: int, totals: _Totals, lost: bool) -> list[str | int]:
        """Any shard may hold users of the one that was furthest behind."""
        if stream >= self._new.shards:
            return []
        fields = {f"offset:{p}": 0 if lost else offset for p, offset in totals.offsets.items()}
        if stream == 0:
            counted = (totals.offsets if lost else {}) | totals.rejected_below
            fields |= {f"rejected-below:{p}": offset for p, offset in counted.items()}
        return [part for field in fields.items() for part in field]

    def _by_shard(self, profiles: Iterable[tuple[bytes, bytes]]) -> dict[int, bytes]:
        found = defaultdict(list)
        for entry in profiles:
            found[self._new.shard(entry[0])].append(entry)
        return {shard: bundle(own) for shard, own in found.items()}

    def _on_profiles(self, source: str, shard: int, *arguments: bytes) -> Command:
        prefix, users = self._new.profiles(shard), self._users(shard)
        return self._changelog.step(source, shard, prefix, *arguments, keys=[users])

    def _users(self, shard: int) -> str:
        return self._new.of_stream(shard, "users")


def _changes_in(entry: bytes) -> list[tuple[bytes, bytes]]:
    """None in a damaged entry, or in a client's notice: its process has stopped."""
    with contextlib.suppress(struct.error, msgspec.DecodeError):
        if isinstance(notice := notice_in(entry), Expired):
            # With no records, they only have their lists written or removed.
            return [(user, b"") for user in notice.users]
        if not notice:
            return list(unbundle(entry))
    return []
