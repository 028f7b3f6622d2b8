import asyncio

import pytest


async def call_for_ever(redis):
    while True:
        await redis.call("PING")


async def listen_for_ever(redis):
    async for _ in redis.listen("unused"):
        pass


@pytest.mark.parametrize("work", [call_for_ever, listen_for_ever])
def test_one_cancellation_ends_a_task_wherever_it_lands(on_store, work):
    @on_store
    async def check(store):
        for steps in range(60):
            task = asyncio.create_task(work(store.redis))
            for _ in range(steps):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task], timeout=20)
            assert task.cancelled(), steps
