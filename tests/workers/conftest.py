import asyncio
import contextlib

import pytest

from matinee.store.connection import Connection
from matinee.store.database import Store


@pytest.fixture
def on_store(redis_url, namespace):
    """Decorates a coroutine function, and runs it at once on an empty store of two shards."""

    async def run(check):
        async with contextlib.AsyncExitStack() as stack:
            redis = Connection(redis_url)
            stack.push_async_callback(redis.close)
            await check(await Store.open(redis, namespace, 2))

    return lambda check: asyncio.run(run(check))
