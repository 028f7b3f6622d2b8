"""With no Kafka, a wait covers the records sent before it, and no later ones."""

import asyncio
from types import SimpleNamespace

from matinee.streams.publishers import ChannelPublisher


def test_later_writes_do_not_prolong_a_wait():
    async def check():
        channel = asyncio.Queue()
        publisher = ChannelPublisher(SimpleNamespace(channels={"ratings": channel}), None)

        async def send(count):
            sending = asyncio.create_task(publisher.publish("ratings", [(b"u", b"{}")] * count))
            return sending, await channel.get()

        first, earlier = await send(3)
        receipt = await publisher.everything()
        second, later = await send(2)
        assert publisher.lag(receipt, []) == 3
        earlier.finish(True)
        assert publisher.lag(receipt, []) == 0
        assert publisher.lag(await publisher.everything(), []) == 2
        later.finish(True)
        await asyncio.gather(first, second)
        assert publisher.lag(await publisher.everything(), []) == 0

    asyncio.run(check())
