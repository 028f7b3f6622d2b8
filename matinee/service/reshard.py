"""`matinee reshard`: the checks around the move, which `store/resharding.py` makes."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

import msgspec

from matinee.private_redis import private_redis
from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.service.checkpoint import CheckpointFile
from matinee.service.durability import Durability
from matinee.settings import Settings
from matinee.store.connection import Connection
from matinee.store.database import FORMAT, Store
from matinee.store.inspection import StoredFormat, running_on_format_1, stored_format
from matinee.store.keys import Keys
from matinee.store.membership import EXPIRY_SECONDS
from matinee.store.migration import migrate
from matinee.store.resharding import begin_resharding, finish_resharding


class Resharded(msgspec.Struct):
    before: int
    shards: int


def reshard(settings: Settings, advance: Callable[[int], None]) -> Resharded:
    """Give the store `settings.shards` shards. `advance` is told how many users were moved."""
    if settings.redis:
        return asyncio.run(_reshard(settings, settings.redis, advance))
    if settings.kafka:
        raise BadInput("a service with Kafka keeps its store in your Redis: give --redis")
    if not (Path(settings.data) / "redis").is_dir():
        raise BadInput(
            f"there is no store in {settings.data}: give the service's --data or --redis"
        )
    with private_redis(Path(settings.data)) as url:
        return asyncio.run(_reshard(settings, url, advance))


async def _reshard(settings: Settings, url: str, advance: Callable[[int], None]) -> Resharded:
    namespace, shards = settings.namespace, settings.shards
    async with contextlib.AsyncExitStack() as stack:
        redis = Connection(url)
        stack.push_async_callback(redis.close)
        await redis.connect()
        if not (stored := await stored_format(redis, namespace)):
            raise BadInput(
                f"the namespace `{namespace}` holds no store: check --redis and --namespace. A new"
                " store takes its number of shards from the setting `shards`"
            )
        if shards < (least := stored.resharding or stored.shards):
            raise BadInput(
                f"the store {'is being given' if stored.resharding else 'has'} {least} shards, and"
                " they can only be added. For fewer, restore a backup into a new store"
            )
        if shards > stored.shards and not stored.resharding:
            await _prepare(settings, redis, stored)
        await finish_resharding(redis, namespace, advance)
        await begin_resharding(redis, namespace, shards)
        await finish_resharding(redis, namespace, advance)
        if shards > stored.shards:
            store = await Store.open(redis, namespace, shards)
            if store.keys.shards != shards:
                raise MatineeError(f"another command gave the store {store.keys.shards} shards")
            # The new shards' counters go into the checkpoint, as their nodes now hold records.
            await _check_for_loss(settings, store)
        return Resharded(stored.shards, shards)


async def _prepare(settings: Settings, redis: Connection, stored: StoredFormat) -> None:
    namespace = settings.namespace
    store = Store(redis, Keys(namespace, stored.shards))
    # A private Redis has only just been started, under a lock that a service would hold.
    if settings.redis:
        names = [member.name for member in await store.membership.peek()]
        if names := names + await running_on_format_1(redis, namespace, EXPIRY_SECONDS):
            raise MatineeError(
                f"stop every matinee process first. Still running: {', '.join(sorted(names))}."
                f" One that was killed counts for {EXPIRY_SECONDS} s more"
            )
    if stored.format != str(FORMAT):
        store = await Store.open(redis, namespace, stored.shards)
    await _check_for_loss(settings, store)
    await migrate(store)


async def _check_for_loss(settings: Settings, store: Store) -> None:
    """As a service does at its start, if one with no Kafka has used this --data folder."""
    if settings.redis_is_only_copy and CheckpointFile(settings).read().counts:
        await Durability(settings, store).start(settings.accept_lost_records)
