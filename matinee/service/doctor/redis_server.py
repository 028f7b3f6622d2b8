"""Whether a Redis can be reached, and trusted with the store."""

import asyncio
from collections.abc import Iterator
from typing import Any

from matinee.recommender.schema.errors import MatineeError
from matinee.service.doctor.findings import (
    ANSWER_SECONDS,
    Finding,
    broken,
    from_fault,
    is_ok,
    ok,
    warning,
)
from matinee.store.acknowledgements import NO_FILE
from matinee.store.connection import Connection
from matinee.store.database import server_faults
from matinee.store.inspection import lacks_file, sync_policy, try_writing

_NEARLY_FULL = 0.8
_RAISE_LIMIT = "raise the limit with CONFIG SET maxmemory, and put that in its config"
# The first words that an error holds choose the advice.
_ADVICE = {
    "out of memory": _RAISE_LIMIT,
    "read only": "point --redis at the primary, or promote this one with REPLICAOF NO ONE",
    "MISCONF": "Redis cannot save: free its disk or fix its folder's permissions; see its log",
    "NOREPLICAS": "bring its replicas back, or lower min-replicas-to-write",
    "loading": "wait until it has loaded its data",
    "BUSY": "wait for the script that it is running, or end it with SCRIPT KILL",
    "cluster": "bring back the nodes that CLUSTER NODES shows as failed",
    "max number of clients": "raise maxclients, or close other clients",
    "refused access": "give --redis a user and password that may read, write and run scripts",
}


def failure(check: str, redis: Connection, error: MatineeError) -> Finding:
    cause = str(error).replace(redis.address, "").lower()
    advice = next((mend for words, mend in _ADVICE.items() if words.lower() in cause), None)
    return broken(check, str(error), advice or "start Redis there, or correct --redis")


async def connect(redis: Connection) -> tuple[Finding, list[dict[str, Any]]]:
    """The finding, and the INFO of each primary if they all answer."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await redis.connect()
            infos = await redis.info("default")
    except TimeoutError:
        detail = f"Redis at {redis.address} gave no answer in {ANSWER_SECONDS} s"
        mend = "it is frozen, paused or cut off: resume it (kill -CONT), or check the network"
        return broken("redis", detail, mend), []
    except MatineeError as error:
        return failure("redis", redis, error), []
    what = f", a cluster of {len(infos)} primaries" if redis.cluster else ""
    # Valkey gives a fixed `redis_version`, for older clients.
    name = "Valkey" if "valkey_version" in infos[0] else "Redis"
    detail = f"{name} {infos[0][f'{name.lower()}_version']} answers at {redis.address}{what}"
    return ok("redis", detail), infos


async def server_findings(
    redis: Connection, infos: list[dict[str, Any]], only_copy: bool
) -> list[Finding]:
    """A finding that several nodes share is given once."""
    syncs, found = await sync_policy(redis), list[Finding]()
    for info in infos:
        for finding in (
            *_version_and_eviction(info),
            _durability(info, syncs, only_copy),
            _memory(info),
        ):
            if finding not in found:
                found.append(finding)
    if only_copy and is_ok(found) and any(map(lacks_file, await redis.replica_info("persistence"))):
        found.append(from_fault("durability", f"on a replica, {NO_FILE}"))
    return found


async def writes(redis: Connection, namespace: str) -> Finding:
    try:
        await asyncio.wait_for(try_writing(redis, namespace), ANSWER_SECONDS)
    except TimeoutError:
        return broken("writes", "Redis answers reads, and holds writes back", "run CLIENT UNPAUSE")
    except MatineeError as error:
        return failure("writes", redis, error)
    return ok("writes", "Redis accepts writes")


def _version_and_eviction(info: dict[str, Any]) -> Iterator[Finding]:
    faults, policy = server_faults(info), info.get("maxmemory_policy", "noeviction")
    yield from (from_fault("eviction" if "evict" in f else "version", f) for f in faults)
    if policy == "noeviction":
        yield ok("eviction", "Redis never evicts keys")
    elif not any("evict" in fault for fault in faults):
        risk = "once maxmemory is set" if not info.get("maxmemory") else "that have an expiry"
        yield warning(
            "eviction",
            f"maxmemory-policy is {policy}, so Redis may evict keys {risk}",
            "run CONFIG SET maxmemory-policy noeviction, and put that in its config",
        )


def _durability(info: dict[str, Any], syncs: str | None, only_copy: bool) -> Finding:
    if info.get("aof_last_write_status", "ok") != "ok":
        return broken("durability", "Redis cannot write its append-only file", _ADVICE["MISCONF"])
    if lacks_file(info) and only_copy:
        return from_fault("durability", NO_FILE)
    if lacks_file(info):
        return warning(
            "durability",
            "Redis keeps no append-only file, so a crash means a rebuild from Kafka",
            "run CONFIG SET appendonly yes, and put that in its config",
        )
    if only_copy and syncs not in (None, "always"):
        return warning(
            "durability",
            f"appendfsync is {syncs} and there is no Kafka, so a power cut loses the last ratings",
            "run CONFIG SET appendfsync always, and put that in its config",
        )
    how = f" (appendfsync {syncs})" if syncs else ""
    return ok("durability", f"Redis keeps an append-only file{how}")


def _memory(info: dict[str, Any]) -> Finding:
    # Redis leaves its own buffers out when it compares with the limit.
    used = info["used_memory"] - info.get("mem_not_counted_for_evict", 0)
    limit, uses = info.get("maxmemory"), f"Redis uses {used / 2**20:,.1f} MB"
    if not limit:
        return ok("memory", f"{uses}, with no limit")
    detail = f"{uses} of its maxmemory of {limit / 2**20:,.1f} MB"
    if used >= limit:
        return broken("memory", f"{detail}: it is full", _RAISE_LIMIT)
    if used >= _NEARLY_FULL * limit:
        return warning("memory", detail, _RAISE_LIMIT)
    return ok("memory", detail)
