"""Two agents, an API and a trainer, under a supervisor that restarts whatever fails."""

import signal
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

from dev.kafka import NativeKafka
from dev.redis import NativeRedis
from dev.service import Service
from matinee.streams.broker import Topics


class Fleet:
    """`redis_nodes` is one Redis, or every node of a cluster."""

    def __init__(
        self, kafka: NativeKafka, redis_nodes: Sequence[NativeRedis], **settings: Any
    ) -> None:
        self.kafka, self.redis_nodes = kafka, redis_nodes
        self._settings = {"kafka": kafka.address, "redis": redis_nodes[0].url, **settings}
        self.agents = [self.service("agents"), self.service("agents")]
        self.api, self.trainer = self.service("api"), self.service("trainer")
        self.services = [*self.agents, self.api, self.trainer]
        self.topics = Topics(self.api.namespace)
        # The status and last line of each process that ended with a failure of its own accord.
        self.exits: list[str] = []
        self._ending = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)

    def service(self, roles: str) -> Service:
        return Service(roles=roles, **self._settings)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for service in self.services:
                stack.callback(service.launch().close)
            self.ready()
            self._running = stack.pop_all()
        self._supervisor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._supervisor.join()
        self._running.close()

    def ready(self) -> None:
        for service in self.services:
            service.ready()

    def _supervise(self) -> None:
        while not self._ending.wait(0.05):
            for service in self.services:
                if status := service.process.poll():
                    if status != -signal.SIGKILL:
                        last = service.log.read_text().rstrip().rpartition("\n")[2]
                        self.exits.append(f"status {status}: {last}")
                    service.launch()
