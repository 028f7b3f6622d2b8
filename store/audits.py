"""Requests that the agents check their shards, and what each has found."""

import uuid

import msgspec

from matinee.store.connection import Connection, script
from matinee.store.keys import Keys

# Findings name users, so they must not outlive a request whose process has gone.
_EXPIRY_SECONDS = 30
_SHOWN = 1000

_ASK = f"""#!lua flags=allow-oom
if redis.call('HSETNX', KEYS[1], 'request', ARGV[1]) == 0
  and redis.call('HGET', KEYS[1], 'request') ~= ARGV[1] then return false end
redis.call('EXPIRE', KEYS[1], {_EXPIRY_SECONDS})
return redis.call('HGETALL', KEYS[1])
"""
_ANSWER = """#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], 'request') == ARGV[1] then
  redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
end
"""


class AuditRequest(msgspec.Struct, frozen=True):
    repair: bool
    token: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)


class AuditReport(msgspec.Struct):
    """Of these shards: how many differences were found, and the first thousand."""

    shards: frozenset[int] = frozenset()
    found: int = 0
    differences: list[str] = []
    # Whether a repair needs every process to load the store again.
    reload: bool = False

    def add(self, difference: str, reload: bool) -> None:
        self.found, self.reload = self.found + 1, self.reload or reload
        if len(self.differences) < _SHOWN:
            self.differences.append(difference)


class Audits:
    """One request is open at a time."""

    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._key = redis, keys.shared("audit")

    async def ask(self, request: AuditRequest) -> list[AuditReport]:
        """The reports so far. Call it again and again to keep the request open."""
        pairs = await self._redis.call(*script(_ASK, [self._key], msgspec.json.encode(request)))
        return _reports(dict(zip(pairs[::2], pairs[1::2], strict=True))) if pairs else []

    async def close(self) -> None:
        await self._redis.call("DEL", self._key)

    async def open_request(self) -> tuple[AuditRequest | None, set[int]]:
        """With the shards that have been reported on."""
        fields = await self._redis.call("HGETALL", self._key)
        request = msgspec.json.decode(fields.get(b"request", b"null"), type=AuditRequest | None)
        return request, {shard for report in _reports(fields) for shard in report.shards}

    async def answer(self, request: AuditRequest, report: AuditReport) -> None:
        encode = msgspec.json.encode
        fields = encode(request), encode(sorted(report.shards)), encode(report)
        await self._redis.call(*script(_ANSWER, [self._key], *fields))


def _reports(fields: dict[bytes, bytes]) -> list[AuditReport]:
    raws = (raw for name, raw in sorted(fields.items()) if name != b"request")
    return [msgspec.json.decode(raw, type=AuditReport) for raw in raws]
