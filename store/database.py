"""The store as a whole: opening it, its format version, and the facts that are fixed in it."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec

from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.schema.events import EventType, Scale
from matinee.store.audits import Audits
from matinee.store.catalogue import Catalogue
from matinee.store.changelog import Changelog
from matinee.store.connection import Connection, script
from matinee.store.embedded_texts import EmbeddedTexts
from matinee.store.expiry import Expiry
from matinee.store.fence import RESHARDED, stamp_streams
from matinee.store.keys import Keys
from matinee.store.lists import Lists
from matinee.store.membership import Membership
from matinee.store.models import ModelStore
from matinee.store.partial_indexes import PartialIndexes
from matinee.store.profiles import ProfileStore
from matinee.store.quality import Quality
from matinee.store.scale import Scales

FORMAT = 2

_OPEN = """#!lua flags=allow-oom
redis.call('HSETNX', KEYS[1], 'format', ARGV[1])
if redis.call('HGET', KEYS[1], 'format') == '1' then
  redis.call('HSET', KEYS[1], 'format', ARGV[1], 'migrating-from', 1)
end
if redis.call('HGET', KEYS[1], 'format') == ARGV[1] then
  redis.call('HSETNX', KEYS[1], 'shards', ARGV[2])
end
return redis.call('HMGET', KEYS[1], 'format', 'shards', 'resharding')
"""


@dataclass(frozen=True)
class StoreSchema:
    """What stored records mean. `scale` is None until the first rating fixes it."""

    scale: Scale | None
    # Types beyond the built-in ones, kept so that their records outlive the config.
    types: dict[str, EventType]


def server_faults(info: dict[str, Any]) -> list[str]:
    """Why a Redis that gave this INFO cannot be trusted with the store."""
    faults = []
    if int(str(info["redis_version"]).split(".")[0]) < 7:
        faults.append(f"Redis {info['redis_version']} is too old: use Redis 7 or later, or Valkey")
    if info.get("maxmemory") and info.get("maxmemory_policy", "").startswith("allkeys"):
        faults.append(
            f"Redis may evict matinee's keys (maxmemory-policy is {info['maxmemory_policy']}):"
            " run CONFIG SET maxmemory-policy noeviction, and put that in its config"
        )
    return faults


class Store:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self.redis, self.keys = redis, keys
        self.changelog = Changelog(redis, keys)
        self.profiles = ProfileStore(redis, keys, self.changelog)
        self.catalogue = Catalogue(redis, keys, self.changelog)
        self.embedded_texts = EmbeddedTexts(redis, keys)
        self.expiry = Expiry(redis, keys, self.changelog)
        self.indexes = PartialIndexes(redis, keys)
        self.lists = Lists(redis, keys)
        self.membership = Membership(redis, keys)
        self.models = ModelStore(redis, keys)
        self.quality = Quality(redis, keys)
        self.audits = Audits(redis, keys)
        self.scales = Scales(redis, keys)
        self._facts = keys.shared("facts")

    @classmethod
    async def open(cls, redis: Connection, namespace: str, shards: int) -> Self:
        """`shards` counts only for a new store."""
        await redis.connect()
        keys = Keys(namespace, await _check(redis, Keys(namespace, shards)))
        await stamp_streams(redis, keys)
        return cls(redis, keys)

    async def check(self) -> None:
        """Raise if the store can no longer be used. Initialises it again if Redis was emptied."""
        if await _check(self.redis, self.keys) != self.keys.shards:
            raise MatineeError(RESHARDED)
        await stamp_streams(self.redis, self.keys)

    async def servers(self) -> set[str]:
        """Changes when a Redis restarts or fails over, which may have lost recent writes."""
        return {str(info["run_id"]) for info in await self.redis.info("server")}

    async def facts(self) -> StoreSchema:
        fields = await self.redis.call("HGETALL", self._facts)
        types = {
            key[5:].decode(): msgspec.json.decode(raw, type=EventType)
            for key, raw in sorted(fields.items())
            if key.startswith(b"type:")
        }
        return StoreSchema(
            msgspec.json.decode(fields.get(b"scale", b"null"), type=Scale | None), types
        )

    async def record(self, facts: StoreSchema) -> StoreSchema:
        """Add these types, fix the scale unless it is fixed, and return what then holds."""
        before = await self.facts()
        encode = msgspec.json.encode
        commands = [
            ("HSET", self._facts, f"type:{name}", encode(kind))
            for name, kind in facts.types.items()
            if before.types.get(name) != kind
        ]
        if facts.scale and not before.scale:
            commands.append(("HSETNX", self._facts, "scale", encode(facts.scale)))
        if not commands:
            return before
        await self.redis.run(commands)
        await self.changelog.announce_reload()
        return await self.facts()

    async def change_scale(self, old: Scale, new: Scale) -> None:
        await self.scales.change(old, new)
        await self.changelog.announce_reload()

    async def is_migrating(self) -> bool:
        return bool(await self.redis.call("HEXISTS", self._facts, "migrating-from"))

    async def finish_migrating(self) -> None:
        await self.redis.call("HDEL", self._facts, "migrating-from")

    async def first_records(self, topic: str) -> dict[int, tuple[int, int]]:
        """The (offset, time) of a record in each partition, by which to know the topic again."""
        found = await self.redis.call("HGETALL", self.keys.shared(f"first-records:{topic}"))
        return {int(p): msgspec.json.decode(raw, type=tuple[int, int]) for p, raw in found.items()}

    async def set_first_record(self, topic: str, partition: int, mark: tuple[int, int]) -> None:
        key = self.keys.shared(f"first-records:{topic}")
        await self.redis.call("HSET", key, partition, msgspec.json.encode(mark))

    async def note_lost_records(self) -> None:
        await self.redis.call("HSET", self._facts, "lost-records", 1)

    async def has_lost_records(self) -> bool:
        """Whether the store may hold records that Kafka does not, whatever its offsets say."""
        return bool(await self.redis.call("HEXISTS", self._facts, "lost-records"))

    async def rewrite_files(self) -> bool:
        """Have Redis replace its append-only file. False if it is busy with an earlier rewrite."""
        (info, *_) = await self.redis.info("persistence")
        if not info["aof_rewrite_in_progress"]:
            await self.redis.call("BGREWRITEAOF")
        return not info["aof_rewrite_in_progress"]


async def _check(redis: Connection, keys: Keys) -> int:
    for info in await redis.info("default"):
        for fault in server_faults(info):
            raise MatineeError(fault)
    opening = script(_OPEN, [keys.shared("facts")], FORMAT, keys.shards)
    found, shards, resharding = await redis.call(*opening)
    if found != str(FORMAT).encode():
        raise MatineeError(
            f"the store has format {found.decode()}, and this release reads format {FORMAT}:"
            " upgrade matinee, or use another namespace"
        )
    if resharding:
        raise MatineeError(
            f"the number of shards is being changed to {int(resharding)}: start this process again,"
            " which finishes that if `matinee reshard` has not"
        )
    return int(shards)
