"""The catalogue, and the public set of hidden items."""

from collections.abc import AsyncIterator, Sequence

import msgspec

from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.schema.items import Item, StampedItem
from matinee.store.changelog import (
    STEP,
    Behind,
    Changelog,
    Progress,
    Rejection,
    Span,
    read_progress,
)
from matinee.store.connection import Connection
from matinee.store.keys import Keys

_ITEM, _STAMPED = msgspec.json.Decoder(Item), msgspec.json.Decoder(StampedItem)

# Entries are patched outside Redis, so they are put back by compare-and-set on the stream's head.
_PUT = (
    STEP
    + """
if behind() then return 'behind' end
if (redis.call('HGET', progress, 'head') or '0') ~= ARGV[2] then return 'raced' end
local items = {}
for at = 3, #ARGV, 3 do
  redis.call('HSET', KEYS[4], ARGV[at], ARGV[at + 1])
  redis.call(ARGV[at + 2], KEYS[5], ARGV[at])
  items[#items + 1] = ARGV[at + 1]
end
return finish(table.concat(items, '\\n'))
"""
)


def items_of(change: bytes) -> list[Item]:
    """The entries in a change on the catalogue's stream."""
    return _ITEM.decode_lines(change)


class Catalogue:
    def __init__(self, redis: Connection, keys: Keys, changelog: Changelog) -> None:
        self._redis, self._keys, self._changelog = redis, keys, changelog

    async def get(self, ids: Sequence[str]) -> tuple[Progress, dict[str, Item]]:
        """Those entries that exist, and the progress to pass to `put`."""
        progress = self._keys.of_stream(self._keys.catalogue_stream, "progress")
        fields, found = await self._redis.run(
            [("HGETALL", progress), ("HMGET", self._keys.catalogue, "", *ids)]
        )
        return read_progress(fields), {item.item: item for item in _decoded(_STAMPED, found)}

    async def put(
        self,
        items: Sequence[Item],
        since: Progress,
        spans: Sequence[Span] = (),
        rejections: Sequence[Rejection] = (),
    ) -> bool:
        """Replace these entries in one step. False, and no change, if others changed `since`."""
        arguments = [
            argument
            for item in items
            for argument in (
                item.item,
                msgspec.json.encode(item),
                "SADD" if item.withheld else "SREM",
            )
        ]
        reply = await self._redis.call(
            *self._changelog.step(
                _PUT,
                self._keys.catalogue_stream,
                since.head,
                *arguments,
                keys=[self._keys.catalogue, self._keys.hidden],
                spans=spans,
                rejections=rejections,
                records=len(items),
            )
        )
        if reply == b"behind":
            raise Behind
        return reply != b"raced"

    async def scan(self, stamped: bool = False) -> AsyncIterator[list[Item]]:
        async for found in self._redis.pages("HSCAN", self._keys.catalogue, 1000):
            yield _decoded(_STAMPED if stamped else _ITEM, list(found.values()))

    async def entries(self, ids: Sequence[str]) -> list[Item]:
        """Those that exist, as `scan` gives them."""
        return _decoded(_ITEM, await self._redis.call("HMGET", self._keys.catalogue, "", *ids))

    async def hidden(self) -> set[str]:
        return {name.decode() for name in await self._redis.call("SMEMBERS", self._keys.hidden)}

    async def unhide(self, ids: Sequence[str]) -> None:
        """Take ids that the catalogue does not know out of the hidden set."""
        await self._redis.run([("SREM", self._keys.hidden, name) for name in ids])


def _decoded(decoder: msgspec.json.Decoder, found: list[bytes | None]) -> list[Item]:
    try:
        return [decoder.decode(raw) for raw in found if raw]
    except msgspec.DecodeError as error:
        raise MatineeError(
            f"the catalogue in Redis is damaged ({error}): empty Redis to rebuild it from"
            " Kafka, or restore a backup"
        ) from None
