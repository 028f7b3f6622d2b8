"""The checks in order, from a running service or from its settings alone."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.recommender.schema.status import Member
from matinee.service.checkpoint import CheckpointFile
from matinee.service.doctor import folder
from matinee.service.doctor.findings import (
    ANSWER_SECONDS,
    Checkup,
    Finding,
    broken,
    from_fault,
    is_ok,
    ok,
    warning,
)
from matinee.service.doctor.redis_server import connect, failure, server_findings, writes
from matinee.settings import Settings
from matinee.store.acknowledgements import AFTER_LOSS, Acknowledgements, loss_between
from matinee.store.connection import Connection
from matinee.store.database import FORMAT, Store
from matinee.store.inspection import stored_format
from matinee.store.keys import Keys
from matinee.store.membership import EXPIRY_SECONDS
from matinee.store.models import Report


async def examine_service(settings: Settings, redis_address: str, problem: str | None) -> Checkup:
    """`problem` is why the process is unhealthy, if it is."""
    found = await _examine(settings, settings.redis or redis_address)
    # A broken server makes the process unhealthy too, and is the finding that helps.
    if problem and is_ok(found):
        mend = "if this persists, see the service's log and restart it"
        found.append(broken("health", problem, mend))
    return Checkup(is_ok(found), found, redis_address, settings.kafka)


async def examine_servers(settings: Settings) -> list[Finding]:
    if settings.kafka and not settings.redis:
        mend = "give the service's --redis too"
        return [broken("redis", "--kafka needs --redis", mend), *await _kafka(settings, None)]
    data = Path(settings.data)
    if url := settings.redis or folder.running_redis(data):
        return await _examine(settings, url)
    found = [folder.stop_reason(data), *([folder.disk_space(data)] if data.is_dir() else [])]
    loss = CheckpointFile(settings).read().loss
    return [broken("loss", loss, AFTER_LOSS), *found] if loss else found


async def _examine(settings: Settings, url: str) -> list[Finding]:
    try:
        # Not the service's own connection, whose failures count against its health.
        redis = Connection(url)
    except BadInput as error:
        return [broken("redis", "the address cannot be read", str(error))]
    try:
        found, store = await _redis(settings, redis)
        if not settings.redis and Path(settings.data).is_dir():
            found.append(folder.disk_space(Path(settings.data)))
        return found + await _kafka(settings, store)
    finally:
        await redis.close()


async def _kafka(settings: Settings, store: Store | None) -> list[Finding]:
    if not settings.kafka:
        return []
    from matinee.service.doctor.topics import kafka_findings  # Faust is slow to import.

    return await kafka_findings(settings, store)


async def _redis(settings: Settings, redis: Connection) -> tuple[list[Finding], Store | None]:
    reached, infos = await connect(redis)
    if not infos:
        return [reached], None
    found = [reached, *await server_findings(redis, infos, settings.redis_is_only_copy)]
    store = None
    if any(finding.check == "version" for finding in found):
        return found, None
    found.append(await writes(redis, settings.namespace))
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            finding, store = await _store(redis, settings.namespace)
            found += [finding, *await _losses(settings, redis, store)]
            # Processes report through Redis, so their silence says nothing while it is broken.
            if store and is_ok(found):
                members = await store.membership.peek()
                found += [*_processes(members), *_models(await store.models.reports(), members)]
                if outside := await store.scales.outside():
                    found.append(from_fault("scale", outside.problem))
    except TimeoutError:
        found.append(broken("store", "Redis stopped answering", "run `matinee doctor` again"))
    except MatineeError as error:
        if is_ok(found):
            found.append(failure("store", redis, error))
    return found, store


async def _store(redis: Connection, namespace: str) -> tuple[Finding, Store | None]:
    stored, name = await stored_format(redis, namespace), f"the namespace `{namespace}`"
    if stored is None:
        mend = "`matinee serve` makes one; if there should be one, check --redis and --namespace"
        return warning("store", f"{name} holds no store yet", mend), None
    if stored.format == "1":
        mend = "stop the older release's processes; `matinee serve` then migrates it"
        return warning("store", f"{name} has format 1, of an earlier release", mend), None
    if stored.format != str(FORMAT):
        fault = f"{name} has format {stored.format}, and this release reads format {FORMAT}"
        return broken("store", fault, "upgrade matinee, or use another namespace"), None
    if stored.resharding:
        fault = f"{name} is being given {stored.resharding} shards, and no process can use it yet"
        return broken("store", fault, f"run `matinee reshard {stored.resharding}` to finish"), None
    detail = f"{name} has format {FORMAT}, in {stored.shards} shards"
    return ok("store", detail), Store(redis, Keys(namespace, stored.shards))


async def _losses(settings: Settings, redis: Connection, store: Store | None) -> list[Finding]:
    counters = Acknowledgements(redis, store.keys if store else Keys(settings.namespace, 1))
    known = CheckpointFile(settings).read().counts if settings.redis_is_only_copy else {}
    loss = await counters.loss() or loss_between(known, await counters.read(known))
    return [broken("loss", loss, AFTER_LOSS)] if loss else []


def _processes(members: list[Member]) -> list[Finding]:
    found = []
    for role, report, effect in (
        ("agents", broken, "no rating is applied and no list is written"),
        ("trainer", warning, "no model is trained"),
    ):
        if names := sorted(member.name for member in members if role in member.roles):
            found.append(ok(role, f"running in {', '.join(names)}"))
        else:
            detail = f"no process with this role has reported in {EXPIRY_SECONDS} s, so {effect}"
            mend = f"start `matinee serve --roles {role}`; if one ended, its last line says why"
            found.append(report(role, detail, mend))
    return found


def _models(reports: list[Report], members: list[Member]) -> Iterator[Finding]:
    if reports and reports[0].failed:
        mend = "fix what it names, then run `matinee retrain`"
        yield warning("model", f"the last training failed: {reports[0].reason}", mend)
    current = next((report.version for report in reports if report.in_use), 0)
    if behind := [m.name for m in members if m.positions and m.model != current]:
        yield warning(
            "model",
            f"model {current} is in use, but is not served by {', '.join(sorted(behind))}",
            "if this persists, see that process's log and run `matinee retrain`",
        )
