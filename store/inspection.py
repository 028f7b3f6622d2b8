"""Looking at a Redis, and at the store in it, without changing either."""

import contextlib
from dataclasses import dataclass
from typing import Any

from matinee.recommender.schema.errors import MatineeError
from matinee.store.connection import Connection, script
from matinee.store.keys import Keys

# Redis takes a script without the no-writes flag for a write, and so refuses it when it is full,
# a replica, or unable to save.
_MAY_WRITE = """#!lua
if not redis.acl_check_cmd('HSET', KEYS[1], 'field', 'value') then
  return redis.error_reply('NOPERM this user may not write')
end
"""
_RUNNING = """#!lua flags=no-writes
return redis.call('ZRANGEBYSCORE', KEYS[1], redis.call('TIME')[1] - ARGV[1] + 1, '+inf')
"""


@dataclass(frozen=True)
class StoredFormat:
    format: str
    shards: int
    # The number that an unfinished `matinee reshard` is changing it to, or 0.
    resharding: int


async def stored_format(redis: Connection, namespace: str) -> StoredFormat | None:
    """None if no store has been made in this namespace."""
    found, shards, resharding = await redis.call(
        "HMGET", Keys(namespace, 1).shared("facts"), "format", "shards", "resharding"
    )
    if found is None:
        return None
    return StoredFormat(found.decode(), int(shards or 1), int(resharding or 0))


async def running_on_format_1(redis: Connection, namespace: str, seconds: int) -> list[str]:
    """The processes of the older release with a heartbeat this recent. Their key has no suffix."""
    key = Keys(namespace, 1).shared("") + "heartbeats"
    return [name.decode() for name in await redis.call(*script(_RUNNING, [key], seconds))]


async def try_writing(redis: Connection, namespace: str) -> None:
    """Raise what a write would raise, and write nothing."""
    await redis.call(*script(_MAY_WRITE, [Keys(namespace, 1).shared("facts")]))


def lacks_file(info: dict[str, Any]) -> bool:
    """Whether this INFO shows `appendonly` to be off. It always does while Redis loads."""
    return not any(info.get(field) for field in ("aof_enabled", "loading", "async_loading"))


async def sync_policy(redis: Connection) -> str | None:
    """`appendfsync`, where the server will tell: hosted ones often turn CONFIG off."""
    with contextlib.suppress(MatineeError):
        if not redis.cluster:
            return (await redis.call("CONFIG GET", "appendfsync")).get("appendfsync")
    return None
