"""The Redis streams of changes that processes follow, and the Kafka offsets they cover.

Each entry names its predecessor, so a reader notices trimmed entries and a Redis that has gone
back in time. A position is an entry's id: Redis's clock in microseconds, always rising.
"""

import time
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from matinee.recommender.schema.errors import MatineeError
from matinee.store.connection import Command, Connection, script
from matinee.store.fence import FENCED, check_stamp
from matinee.store.keys import Keys

RELOAD = b"reload"
RECENT_REJECTIONS = 100
_REASON_CHARACTERS = 500

# Shared by the scripts that take a batch. Scripts do not roll back, so `behind` comes first.
STEP = f"""#!lua
local progress, stream, rejections = KEYS[1], KEYS[2], KEYS[3]
local step = cjson.decode(ARGV[1])
local offsets = {{}}
{FENCED}
if fenced(progress, step.stamp) then return resharded end

local function behind()
  for _, span in ipairs(step.spans) do
    offsets[span[1]] = tonumber(redis.call('HGET', progress, 'offset:' .. span[1]) or 0)
    if offsets[span[1]] < span[2] then return true end
  end
end

local function is_new()
  for _, span in ipairs(step.spans) do
    if span[3] > offsets[span[1]] then return true end
  end
  return #step.spans == 0
end

local function finish(change, even_if_empty)
  if #change > 0 or even_if_empty then
    local previous = redis.call('HGET', progress, 'head') or '0'
    local now = redis.call('TIME')
    local head = string.format('%.0f', math.max(previous + 1, now[1] * 1e6 + now[2]))
    redis.call('XADD', stream, head .. '-0', 'after', previous, 'change', change)
    redis.call('HSET', progress, 'head', head)
    redis.call('HINCRBY', progress, 'records', step.records)
    redis.call('PUBLISH', step.channel, step.stream)
  end
  for _, rejection in ipairs(step.rejections) do
    local counted = redis.call('HGET', progress, 'rejected-below:' .. rejection[1])
    if rejection[2] >= math.max(offsets[rejection[1]] or 0, counted or 0) then
      redis.call('HINCRBY', progress, 'rejected', 1)
      redis.call('LPUSH', rejections, rejection[3])
      redis.call('LTRIM', rejections, 0, {RECENT_REJECTIONS - 1})
    end
  end
  for _, span in ipairs(step.spans) do
    if span[3] > offsets[span[1]] then
      redis.call('HSET', progress, 'offset:' .. span[1], string.format('%.0f', span[3]))
    end
  end
  return 'done'
end
"""
_ANNOUNCE = STEP + "return finish(ARGV[2])"
_POST = (
    STEP.replace("#!lua", "#!lua flags=allow-oom")
    + "finish(ARGV[2], true) return redis.call('HGET', progress, 'head')"
)


class Behind(MatineeError):
    """A batch does not continue from the store's offsets: read again from those."""


class Gap(MatineeError):
    """A stream does not continue from a reader's position: load everything again."""


class Span(msgspec.Struct, frozen=True, array_like=True):
    """A batch covers this partition from offset `start` up to, and not including, `end`."""

    partition: int
    start: int
    end: int


class Rejection(msgspec.Struct, frozen=True):
    """The record itself is left out: it could be a forgotten user's.

    For a write over HTTP, `topic` is the call, `partition` -1, and `offset` the record's position.
    """

    reason: str
    topic: str
    partition: int
    offset: int
    time: float

    @classmethod
    def of(cls, reason: str, topic: str, partition: int, offset: int) -> Self:
        return cls(reason[:_REASON_CHARACTERS], topic, partition, offset, time.time())


@dataclass(frozen=True)
class Progress:
    """How far one stream has got."""

    head: int
    offsets: dict[int, int]
    records: int
    rejected: int


def applied_offsets(streams: Sequence[Progress]) -> dict[int, int]:
    """For each partition, the offset below which all these streams have every record."""
    partitions = {partition for stream in streams for partition in stream.offsets}
    return {p: min(stream.offsets.get(p, 0) for stream in streams) for p in partitions}


class Changelog:
    def __init__(self, redis: Connection, keys: Keys, stamp: int | None = None) -> None:
        self._redis, self._keys, self._stamp = redis, keys, stamp or keys.shards

    def step(
        self,
        source: str,
        stream: int,
        *arguments: Any,
        keys: Sequence[str] = (),
        spans: Sequence[Span] = (),
        rejections: Sequence[Rejection] = (),
        records: int = 0,
    ) -> Command:
        """A call of a script that starts with STEP."""
        step = {
            "spans": spans,
            "rejections": [
                (r.partition, r.offset, msgspec.json.encode(r).decode()) for r in rejections
            ],
            "records": records,
            "channel": self._keys.wake_channel,
            "stream": stream,
            "stamp": self._stamp,
        }
        own = [self._keys.of_stream(stream, name) for name in ("progress", "stream", "rejections")]
        return script(source, [*own, *keys], msgspec.json.encode(step), *arguments)

    def posting(self, stream: int, entry: bytes) -> Command:
        """Adds an entry even when Redis is full. The reply is its position."""
        return self.step(_POST, stream, entry)

    async def post(self, stream: int, entry: bytes) -> None:
        await self._redis.call(*self.posting(stream, entry))

    async def announce_reload(self) -> None:
        """Have every process load the store again."""
        await self._redis.call(*self.step(_ANNOUNCE, self._keys.catalogue_stream, RELOAD))

    async def touch(self) -> None:
        """Add an empty entry to each stream, so that its head passes any lost position."""
        await self._redis.run([self.posting(stream, b"") for stream in self._keys.streams])

    async def note_rejections(self, rejections: Sequence[Rejection]) -> None:
        """For records that came by no topic which the store follows."""
        kept = rejections[:RECENT_REJECTIONS]
        more = (
            "HINCRBY",
            self._keys.of_stream(0, "progress"),
            "rejected",
            len(rejections) - len(kept),
        )
        await self._redis.run([self.step(_ANNOUNCE, 0, b"", rejections=kept), more])

    async def set_offset(self, streams: Iterable[int], partition: int, offset: int) -> None:
        progress = [self._keys.of_stream(stream, "progress") for stream in streams]
        fields = f"offset:{partition}", offset, f"rejected-below:{partition}", 0
        await self._redis.run([("HSET", key, *fields) for key in progress])

    async def progress(self) -> list[Progress]:
        replies = await self._redis.run(
            [("HGETALL", self._keys.of_stream(s, "progress")) for s in self._keys.streams]
        )
        for fields in replies:
            check_stamp(fields.get(b"shards"), self._stamp)
        return [read_progress(fields) for fields in replies]

    async def heads(self) -> list[int]:
        return [stream.head for stream in await self.progress()]

    async def head(self, stream: int) -> int:
        progress = self._keys.of_stream(stream, "progress")
        return int(await self._redis.call("HGET", progress, "head") or 0)

    async def events_accepted(self) -> int:
        """How many the store has ever accepted, leaving out the catalogue's records."""
        return sum(stream.records for stream in (await self.progress())[: self._keys.shards])

    async def recent_rejections(self) -> list[Rejection]:
        streams = (0, self._keys.catalogue_stream)
        replies = await self._redis.run(
            [("LRANGE", self._keys.of_stream(s, "rejections"), 0, -1) for s in streams]
        )
        found = [msgspec.json.decode(raw, type=Rejection) for reply in replies for raw in reply]
        return sorted(found, key=lambda rejection: -rejection.time)[:RECENT_REJECTIONS]

    async def wakeups(self) -> AsyncIterator[int]:
        """The number of each stream as it gets an entry. Only a hint: some are missed."""
        async for message in self._redis.listen(self._keys.wake_channel):
            if message.isdigit() and int(message) in self._keys.streams:
                yield int(message)

    async def readable_from(self, wanted: Sequence[int]) -> list[int]:
        """The nearest positions to these from which each stream can still be followed."""
        tails = await self._tails(dict(enumerate(wanted)), 1)
        return [int(entries[0][1][b"after"]) if entries else head for head, entries in tails]

    async def read(
        self, positions: dict[int, int], most: int
    ) -> dict[int, list[tuple[int, bytes]]]:
        """Up to `most` (position, change) after each of these streams' positions."""
        found: dict[int, list[tuple[int, bytes]]] = {}
        tails = await self._tails(positions, most)
        for (stream, position), (head, entries) in zip(positions.items(), tails, strict=True):
            if not entries and head != position:
                raise Gap("the store's history has changed")
            for entry_id, fields in entries:
                if int(fields[b"after"]) != position:
                    raise Gap("the store's history has changed")
                position = int(entry_id[:-2])
                found.setdefault(stream, []).append((position, fields[b"change"]))
        return found

    async def _tails(self, positions: dict[int, int], most: int) -> list[tuple[int, list[Any]]]:
        commands: list[Command] = []
        for stream, position in positions.items():
            commands.append(("HMGET", self._keys.of_stream(stream, "progress"), "head", "shards"))
            key = self._keys.of_stream(stream, "stream")
            commands.append(("XRANGE", key, position + 1, "+", "COUNT", most))
        replies = await self._redis.run(commands)
        for _, stamp in replies[::2]:
            check_stamp(stamp, self._stamp)
        return [(int(own[0] or 0), rest) for own, rest in zip(*[iter(replies)] * 2, strict=True)]

    async def trim(self, positions: dict[int, int]) -> None:
        """Drop these streams' entries up to and including their positions."""
        await self._redis.run(
            [
                ("XTRIM", self._keys.of_stream(stream, "stream"), "MINID", position + 1)
                for stream, position in positions.items()
            ]
        )

    async def trimmed(self, positions: Sequence[int]) -> bool:
        replies = await self._redis.run(
            [
                ("XRANGE", self._keys.of_stream(stream, "stream"), "-", position, "COUNT", 1)
                for stream, position in enumerate(positions)
                if position
            ]
        )
        return not any(replies)


def read_progress(fields: dict[bytes, bytes]) -> Progress:
    offsets = {int(key[7:]): int(value) for key, value in fields.items() if key[:7] == b"offset:"}
    head, records, rejected = (
        int(fields.get(key, 0)) for key in (b"head", b"records", b"rejected")
    )
    return Progress(head, offsets, records, rejected)
