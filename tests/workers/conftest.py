import asyncio
import contextlib

import pytest

from matinee.store.connection import Connection
from matinee.store.database import Store


@pytest.fixture
def on_shards(redis_url, namespace):
    """Decorates a coroutine function, and runs it at once on an empty store of so many shards."""

    async def run(check, shards):
        async with contextlib.AsyncExitStack() as stack:
            redis = Connection(redis_url)
            stack.push_async_callback(redis.close)
            await check(await Store.open(redis, namespace, shards))

    return lambda shards: lambda check: asyncio.run(run(check, shards))


@pytest.fixture
def on_store(on_shards):
    return on_shards(2)
