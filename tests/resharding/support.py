import asyncio
import contextlib

from matinee.store.connection import Connection
from matinee.store.resharding import begin_resharding, finish_resharding


class Killed(Exception):
    pass


async def kill():
    raise Killed


class Interrupted:
    """A connection that awaits `interrupt` after this many commands, even within a pipeline."""

    def __init__(self, redis, commands, interrupt=kill):
        self._redis, self._left, self._interrupt = redis, commands, interrupt
        self.sent = 0

    call, pages = Connection.call, Connection.pages

    async def connect(self):
        pass

    async def run(self, commands):
        left, self._left = self._left, self._left - len(commands)
        self.sent += len(commands)
        if not 0 <= left < len(commands):
            return await self._redis.run(commands)
        replies = await self._redis.run(commands[:left])
        await self._interrupt()
        return replies + await self._redis.run(commands[left:])


async def reshard(redis, namespace, shards):
    await begin_resharding(redis, namespace, shards)
    await finish_resharding(redis, namespace)


def connected(url, work):
    """Runs `work(redis)`."""

    async def run():
        async with contextlib.AsyncExitStack() as stack:
            redis = Connection(url)
            stack.push_async_callback(redis.close)
            await redis.connect()
            return await work(redis)

    return asyncio.run(run())
