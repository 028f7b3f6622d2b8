"""What stops a process that goes by a number of shards which the store no longer has.

The progress hash of each stream holds a stamp: the store's number of shards, or minus the new
number while users are being moved. It is in the slot of the shard's profiles, so a script checks it
and writes in one atomic step. The number only rises, so an old stamp never becomes valid again.
"""

from matinee.recommender.schema.errors import MatineeError
from matinee.store.connection import Connection, script
from matinee.store.keys import Keys

RESHARDED = "the number of shards has changed since this process opened the store: start it again"

# For the start of a script. A stream has no stamp just after Redis is emptied.
FENCED = f"""
local function fenced(progress, stamp)
  local found = redis.call('HGET', progress, 'shards')
  return found and tonumber(found) ~= tonumber(stamp)
end
local resharded = {{err = 'ERR {RESHARDED}'}}
"""
_STAMP = """#!lua flags=allow-oom
redis.call('HSETNX', KEYS[1], 'shards', ARGV[1])
return redis.call('HGET', KEYS[1], 'shards')
"""


def check_stamp(found: bytes | None, stamp: int) -> None:
    if found and int(found) != stamp:
        raise MatineeError(RESHARDED)


async def stamp_streams(redis: Connection, keys: Keys) -> None:
    """Stamp the streams that have no stamp, and raise if any has another."""
    calls = [script(_STAMP, [keys.of_stream(s, "progress")], keys.shards) for s in keys.streams]
    if others := {int(found) for found in await redis.run(calls)} - {keys.shards}:
        raise disagreement(keys.shards, max(map(abs, others)))


def disagreement(shards: int, other: int) -> MatineeError:
    """The nodes of a cluster can go back in time separately."""
    remedy = (
        f"stop every process and run `matinee reshard {other}`"
        if other > shards
        else "give it its latest files back, or empty every node to rebuild the store from Kafka or"
        " a backup"
    )
    return MatineeError(
        f"the store has {shards} shards, but a Redis node has gone back to before the end of"
        f" `matinee reshard`: {remedy}"
    )
