"""Trained models, the lease that lets one trainer work at a time, and requests to retrain."""

from collections.abc import Collection
from dataclasses import dataclass

import msgspec

from matinee.recommender.schema.errors import BadInput
from matinee.store.connection import Connection, script
from matinee.store.keys import Keys

LEASE_SECONDS = 10
KEPT_MODELS = 5
KEPT_REPORTS = 100

_LEASE = f"""#!lua flags=allow-oom
if (redis.call('GET', KEYS[1]) or ARGV[2]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'EX', {LEASE_SECONDS})
return 1
"""
_RELEASE = """#!lua flags=allow-oom
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
"""
# One step, so a trainer killed at any moment leaves the old model or the whole new one.
_PUBLISH = f"""#!lua
local lease, training, reports, models = unpack(KEYS)
if redis.call('GET', lease) ~= ARGV[1] then return 0 end
local version = redis.call('HINCRBY', training, 'latest', 1)
redis.call('HSET', reports, version, ARGV[2])
redis.call('HSET', training, 'answered', ARGV[4])
local pinned = cjson.decode(ARGV[5])
if #ARGV[3] > 0 then
  redis.call('HSET', models, version, ARGV[3])
  redis.call('HSET', training, 'current', version)
  local stored = redis.call('HKEYS', models)
  table.sort(stored, function(a, b) return tonumber(a) > tonumber(b) end)
  for index = {KEPT_MODELS + 1}, #stored do
    if not pinned[stored[index]] then redis.call('HDEL', models, stored[index]) end
  end
end
for _, old in ipairs(redis.call('HKEYS', reports)) do
  if old + {KEPT_REPORTS} <= version and redis.call('HEXISTS', models, old) == 0 then
    redis.call('HDEL', reports, old)
  end
end
return version
"""
_USE = """#!lua flags=allow-oom
if redis.call('HEXISTS', KEYS[2], ARGV[1]) == 0 then return 0 end
redis.call('HSET', KEYS[1], 'current', ARGV[1])
return 1
"""


class Report(msgspec.Struct):
    """How one training went. The last three fields are filled in when it is read."""

    trained: float
    seconds: float
    # The store's count of events when it began.
    records: int
    accepted: bool
    reason: str
    failed: bool = False
    # A hash of the settings that it was trained under.
    settings: str = ""
    scores: dict[str, float | None] = {}
    signals: dict[str, float] = {}
    # What each event type's weight is multiplied by in a seed.
    types: dict[str, float] = {}
    version: int = 0
    in_use: bool = False
    kept: bool = False


@dataclass(frozen=True)
class TrainingRequests:
    """Tickets for retraining: a training that began after ticket n was given out answers it."""

    asked: int
    answered: int


class ModelStore:
    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis = redis
        self._keys = [keys.shared(name) for name in ("lease", "training", "reports", "models")]
        self._lease, self._training, self._reports, self._models = self._keys

    async def lease(self, token: str) -> bool:
        """Take the right to train, for LEASE_SECONDS."""
        return bool(await self._redis.call(*script(_LEASE, [self._lease], token, token)))

    async def renew(self, token: str) -> bool:
        """False once it has lapsed: another may have trained since, or Redis have been emptied."""
        return bool(await self._redis.call(*script(_LEASE, [self._lease], token, "")))

    async def release(self, token: str) -> None:
        await self._redis.call(*script(_RELEASE, [self._lease], token))

    async def request_training(self) -> int:
        return await self._redis.call("HINCRBY", self._training, "asked", 1)

    async def requests(self) -> TrainingRequests:
        counts = await self._redis.call("HMGET", self._training, "asked", "answered")
        return TrainingRequests(*(int(count or 0) for count in counts))

    async def publish(
        self, token: str, ticket: int, report: Report, model: bytes, pinned: Collection[int]
    ) -> int:
        """Record a training and put its model, if any, in use. 0 if the lease was lost."""
        keep = msgspec.json.encode(dict.fromkeys(pinned, True))
        return await self._redis.call(
            *script(_PUBLISH, self._keys, token, msgspec.json.encode(report), model, ticket, keep)
        )

    async def get(self, version: int) -> bytes | None:
        return await self._redis.call("HGET", self._models, version)

    async def use(self, version: int) -> None:
        if not await self._redis.call(*script(_USE, [self._training, self._models], version)):
            raise BadInput(f"model {version} is not kept; `matinee models` lists those that are")

    async def reports(self) -> list[Report]:
        """Newest first."""
        found, kept, current = await self._redis.run(
            [
                ("HGETALL", self._reports),
                ("HKEYS", self._models),
                ("HGET", self._training, "current"),
            ]
        )
        reports = [
            msgspec.structs.replace(
                msgspec.json.decode(raw, type=Report),
                version=int(version),
                in_use=version == current,
                kept=version in kept,
            )
            for version, raw in found.items()
        ]
        return sorted(reports, key=lambda report: -report.version)
