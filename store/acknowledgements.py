"""Counters by which to tell that a Redis has lost acknowledged writes.

A counter is raised after a write and before its acknowledgement. A Redis that goes back in time
loses its latest changes, so a counter that is as high as it was confirms every earlier write.
Unlike the streams' heads, it cannot be raised by new writes once it has fallen.
"""

from matinee.store.connection import Connection, script
from matinee.store.keys import Keys

# By key.
Counts = dict[str, int]

AFTER_LOSS = (
    "give Redis its latest files back, or start once with MATINEE_ACCEPT_LOST_RECORDS=true and run"
    " `matinee restore` on a backup"
)
NO_FILE = (
    "Redis has `appendonly` off and there is no Kafka, so a restart would lose acknowledged writes:"
    " run CONFIG SET appendonly yes on every node, and put that in its config"
)

_RAISE = """#!lua flags=allow-oom
local count = tonumber(redis.call('GET', KEYS[1]) or 0)
if count < tonumber(ARGV[1]) then return count end
return redis.call('INCR', KEYS[1])
"""
_SET = "#!lua flags=allow-oom\nredis.call('SET', KEYS[1], ARGV[1])"


class Acknowledgements:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._loss = redis, keys.shared("loss")
        # One for each slot that holds records, as a cluster's nodes fail separately.
        names = [keys.of_stream(stream, "acknowledged") for stream in keys.streams]
        self._counters = [*{redis.slot(name.encode()): name for name in names}.values()]

    async def read(self, known: Counts) -> Counts:
        names = [*{*self._counters, *known}]
        found = await self._redis.run([("GET", name) for name in names])
        return {name: int(count or 0) for name, count in zip(names, found, strict=True)}

    async def advance(self, known: Counts) -> Counts:
        """Raise each counter that has not fallen below what is known, and return them all."""
        names = [*{*self._counters, *known}]
        found = await self._redis.run([script(_RAISE, [n], known.get(n, 0)) for n in names])
        return dict(zip(names, found, strict=True))

    async def loss(self) -> str | None:
        """What a process found to be lost, until that is accepted."""
        found = await self._redis.call("GET", self._loss)
        return found and found.decode()

    async def note_loss(self, loss: str) -> None:
        await self._redis.call(*script(_SET, [self._loss], loss))

    async def accept_loss(self, known: Counts) -> None:
        """Put the counters back to their known values, so that this loss is not found again."""
        found = await self.read(known)
        await self._redis.run([script(_SET, [n], known[n]) for n in known if found[n] < known[n]])
        await self._redis.call("DEL", self._loss)


def loss_between(known: Counts, found: Counts) -> str | None:
    if all(found[name] >= count for name, count in known.items()):
        return None
    what = "has gone back in time" if any(found.values()) else "was emptied"
    return f"Redis {what} and has lost acknowledged writes, with no Kafka to rebuild them from"
