"""The Faust app: the same agents on Kafka's topics or on channels in this process."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from functools import partial
from typing import Any

import faust
from faust.app.base import BootStrategy

from matinee.store.changelog import Behind
from matinee.store.connection import with_retries
from matinee.streams.batch import Batch, Work
from matinee.streams.broker import Address
from matinee.streams.consumer import SESSION_SECONDS, BatchConsumer, Resume


class _Boot(BootStrategy):
    """Only the consumer and the agents: no web server, producer or topics of Faust's own."""

    enable_web = enable_kafka_producer = enable_sensors = False

    def kafka_consumer(self) -> Iterable[Any]:
        return [self.app.consumer] if self.enable_kafka else []


class AgentApp(faust.App):
    BootStrategy = _Boot

    def __init__(
        self, namespace: str, work: dict[str, Work], kafka: tuple[Address, Resume] | None
    ) -> None:
        """One agent for each topic in `work`."""
        super().__init__(
            namespace,
            loop=asyncio.get_running_loop(),
            broker_session_timeout=SESSION_SECONDS,
            stream_buffer_maxsize=2,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self._kafka = kafka
        self.boot_strategy.enable_kafka = kafka is not None
        self._failure: asyncio.Future[None] = self.loop.create_future()
        self.channels: dict[str, Any] = {
            name: self.topic(name, value_serializer="raw") if kafka else self.channel(maxsize=2)
            for name in work
        }
        for name, channel in self.channels.items():
            self.agent(channel, name=name)(self._agent(work[name]))

    def _agent(self, work: Work) -> Callable[[AsyncIterable[Batch]], Awaitable[None]]:
        async def agent(batches: AsyncIterable[Batch]) -> None:
            async for batch in batches:
                try:
                    await with_retries(partial(work, batch))
                except Behind:
                    batch.finish(False)
                except Exception as error:
                    # Faust would restart the agent, and carry on after the failed batch.
                    await self.crash(error)
                    return
                else:
                    batch.finish(True)

        return agent

    async def crash(self, reason: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(reason)

    async def run(self, started: Callable[[], None]) -> None:
        """Work until cancelled, or raise what stopped the agents."""
        working = asyncio.create_task(self._work(started))
        try:
            await asyncio.wait([working, self._failure], return_when=asyncio.FIRST_COMPLETED)
            (self._failure if self._failure.done() else working).result()
        finally:
            working.cancel()

    async def _work(self, started: Callable[[], None]) -> None:
        if not self._kafka:
            self.flow_control.resume()
        await self.start()
        started()
        # A crash of one of Faust's own services does not always reach `crash`.
        while not (reason := self.crash_reason or (self._kafka and self.consumer.crash_reason)):
            await asyncio.sleep(1)
        raise reason

    async def leave_group(self) -> None:
        """Hand the partitions over at once. Faust's own shutdown takes seconds."""
        if self._kafka and isinstance(self._consumer, BatchConsumer):
            await self._consumer.leave()

    def _new_consumer(self) -> Any:
        if not self._kafka:
            return super()._new_consumer()
        return BatchConsumer(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            loop=self.loop,
            beacon=self.beacon,
            address=self._kafka[0],
            resume=self._kafka[1],
        )

    def _create_directories(self) -> None:
        """There are no tables, so Faust needs no data folder."""

    async def _wait_for_table_recovery_completed(self) -> bool:
        return False
