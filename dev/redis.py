"""A throwaway Redis, or Redis Cluster, on loopback."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from dev.server import HOST, NativeServer, docker_answers, free_port, loopback_container, wait_until
from matinee import programs

IMAGE = "redis:8.2"
_SLOTS = 16384


@contextmanager
def throwaway_redis() -> Iterator[str]:
    """Yields the URL of an empty Redis: a container where Docker answers, else a process."""
    if docker_answers():
        port = free_port()
        with loopback_container(IMAGE, 6379, port):
            wait_until(lambda: _answers(port), "the Redis container")
            yield f"redis://{HOST}:{port}"
    else:
        with NativeRedis() as server:
            yield server.url


class NativeRedis(NativeServer):
    """`settings` are redis.conf's. The append-only file is on, so data outlives `kill()`."""

    @property
    def url(self) -> str:
        return f"redis://{self.address}"

    def ask(self, *command: str | int) -> Any:
        return _ask(self.port, *command)

    def _prepare(self) -> list[str]:
        usual = {"bind": HOST, "port": self.port, "save": "", "appendonly": "yes"}
        command = [str(programs.find(programs.REDIS))]
        for name, value in (usual | self.settings).items():
            command += [f"--{name}", str(value)]
        return command

    def _ready(self) -> bool:
        return _answers(self.port)


class NativeRedisCluster:
    """Three primaries that share the slots. Each of `nodes` can be killed and started again."""

    def __init__(self, settings: dict[str, str] | None = None) -> None:
        clustered = {"cluster-enabled": "yes"} | (settings or {})
        self.nodes = [
            NativeRedis(settings=clustered | {"cluster-port": str(free_port())}) for _ in range(3)
        ]
        self.url = self.nodes[0].url

    def is_whole(self) -> bool:
        """Whether every node knows who serves every slot."""
        states = (node.ask("CLUSTER", "INFO") for node in self.nodes)
        return all(b"cluster_state:ok" in state for state in states)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for number, node in enumerate(self.nodes):
                stack.enter_context(node)
                first, end = (_SLOTS * n // len(self.nodes) for n in (number, number + 1))
                node.ask("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
                for peer in self.nodes[:number]:
                    bus_port = peer.settings["cluster-port"]
                    node.ask("CLUSTER", "MEET", HOST, peer.port, bus_port)
            wait_until(self.is_whole, "the Redis Cluster to form")
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()


def _ask(port: int, *command: str | int) -> Any:
    with redis.Redis(HOST, port, socket_timeout=30, retry=Retry(NoBackoff(), 0)) as client:
        return client.execute_command(*command)


def _answers(port: int) -> bool:
    try:
        return bool(_ask(port, "PING"))
    except redis.AuthenticationError:
        return True
    except (redis.ConnectionError, redis.TimeoutError):
        return False
