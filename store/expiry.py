"""The cutoff, before which the store takes no record, and deleting the records that have expired.

Each shard has the cutoff in its progress hash, where the script that appends can see it. So no
writer, however far behind, can store an event after the removal that covered it has been deleted.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from matinee.store.changelog import STEP, Changelog
from matinee.store.connection import Connection, script
from matinee.store.keys import Keys
from matinee.store.notices import Expired
from matinee.store.profiles import SWAP, Rewrite, swap_arguments

_RAISE = """#!lua flags=allow-oom
if tonumber(redis.call('HGET', KEYS[1], 'cutoff') or 0) < tonumber(ARGV[1]) then
  redis.call('HSET', KEYS[1], 'cutoff', ARGV[1])
end
"""
# A Redis that was emptied during the pass has a lower cutoff, and may have older records again.
_FINISH = """#!lua flags=allow-oom
if tonumber(redis.call('HGET', KEYS[1], 'cutoff') or 0) >= tonumber(ARGV[1]) then
  redis.call('HSET', KEYS[1], 'expired', ARGV[1])
end
"""
_DELETE = (
    STEP.replace("#!lua", "#!lua flags=allow-oom")
    + SWAP
    + """
local all = 1
for at = 4, #ARGV, 4 do
  all = all * swap(ARGV[2] .. ARGV[at], KEYS[4], unpack(ARGV, at, at + 3))
end
finish(ARGV[3])
return all
"""
)


class ShardExpiry(NamedTuple):
    """In ms: no older record is taken than `cutoff`, and none is left that is older than `done`."""

    cutoff: int
    done: int


class RetentionClock(msgspec.Struct):
    """The time that ages were last measured from, and the setting then. Both are in seconds."""

    time: float
    retention: float


class Expiry:
    def __init__(self, redis: Connection, keys: Keys, changelog: Changelog) -> None:
        self._redis, self._keys, self._changelog = redis, keys, changelog
        self._progress = [keys.of_stream(shard, "progress") for shard in range(keys.shards)]
        self._clock = keys.shared("retention-clock")

    async def shards(self) -> list[ShardExpiry]:
        found = await self._redis.run([("HMGET", k, "cutoff", "expired") for k in self._progress])
        return [ShardExpiry(int(cutoff or 0), int(done or 0)) for cutoff, done in found]

    async def cutoff(self) -> int:
        """The latest of any shard, or 0."""
        return max(shard.cutoff for shard in await self.shards())

    async def raise_cutoff(self, cutoff: int) -> int:
        """Bring every shard up to this, and to the others. Returns what they then have."""
        found = [shard.cutoff for shard in await self.shards()]
        if min(found) < (cutoff := max(cutoff, *found)):
            await self._redis.run([script(_RAISE, [key], cutoff) for key in self._progress])
        return cutoff

    async def clear_cutoff(self) -> None:
        await self._redis.run([("HDEL", key, "cutoff", "expired") for key in self._progress])

    async def finish(self, shard: int, cutoff: int) -> None:
        await self._redis.call(*script(_FINISH, [self._progress[shard]], cutoff))

    async def redis_time(self) -> float:
        # Through a script, so that a cluster always asks the same node.
        return int(await self._redis.call(*script("return redis.call('TIME')[1]", [self._clock])))

    async def clock(self) -> RetentionClock | None:
        raw = await self._redis.call("GET", self._clock)
        return msgspec.json.decode(raw or b"null", type=RetentionClock | None)

    async def set_clock(self, clock: RetentionClock) -> None:
        source = "#!lua flags=allow-oom\nredis.call('SET', KEYS[1], ARGV[1])"
        await self._redis.call(*script(source, [self._clock], msgspec.json.encode(clock)))

    async def delete(self, changes: Sequence[Rewrite], guests: Collection[bytes] = ()) -> bool:
        """`ProfileStore.rewrite`, with a notice on each shard's stream in the same atomic step.

        `guests` must include those of the users who have, or had, a merge.
        """
        by_shard = defaultdict[int, list[Rewrite]](list)
        for change in changes:
            by_shard[self._keys.shard(change[0])].append(change)
        commands = []
        for shard, own in by_shard.items():
            users = [user for user, _, _ in own]
            emptied = sum(bool(old) and not new for _, old, new in own)
            commands.append(
                self._changelog.step(
                    _DELETE,
                    shard,
                    self._keys.profiles(shard),
                    Expired(users, [user for user in users if user in guests], emptied).entry(),
                    *(part for change in own for part in swap_arguments(change)),
                    keys=[self._keys.of_stream(shard, "users")],
                )
            )
        return all(await self._redis.run(commands))
