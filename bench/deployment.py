"""The processes of one namespace, seen from outside."""

import argparse
import json
import sys
import time
from contextlib import ExitStack, suppress
from typing import Any, Self

import httpx
import psutil
from confluent_kafka import ConsumerGroupState, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from bench.figures import mebibytes
from bench.footprint import resident
from dev.server import wait_until
from dev.service import Service

# Keys are hashed as Java's client does. librdkafka's CRC-32 would line partitions up with shards.
PRODUCER = {"linger.ms": 50, "compression.type": "lz4", "partitioner": "murmur2", "log_level": 3}
_POLL_SECONDS, _PROGRESS_SECONDS, _HANDOVER_SECONDS = 0.5, 30, 2


def add_settings(parser: argparse.ArgumentParser, option: str, meaning: str) -> None:
    """An option that can be repeated, and gives (name, value) pairs."""

    def setting(text: str) -> tuple[str, str]:
        name, value = text.split("=", 1)
        return name, value

    parser.add_argument(
        option, type=setting, action="append", default=[], metavar="NAME=VALUE", help=meaning
    )


class Deployment:
    """A process for each entry of `roles`. Nothing trains unless it is asked to."""

    def __init__(self, roles: list[str], **settings: Any) -> None:
        self._settings = {"auto_retrain": False, **settings}
        self.services = [self.service(own) for own in roles]
        self.agents = self.with_role("agents")
        # The one that is asked. Agents answer `/v1/status` too.
        self.front = (self.with_role("api") or self.agents)[0]

    def service(self, roles: str) -> Service:
        """One more process, for the caller to start and close."""
        return Service(roles=roles, **self._settings)

    def with_role(self, role: str) -> list[Service]:
        return [own for own in self.services if role in own.settings["roles"].split(",")]

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for service in self.services:
                stack.callback(service.launch().close)
            for service in self.services:
                service.ready()
            if unknown := self._settings.keys() - self.front.get("/v1/settings").keys():
                raise ValueError(f"There is no setting {', '.join(unknown)}")
            wait_until(self._all_joined, "the agents to share out the partitions")
            time.sleep(_HANDOVER_SECONDS)
            self.settle()
            self._running = stack.pop_all()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for service in self.services:
            if failure:
                print(service.log.read_text()[-3000:], file=sys.stderr)
            # The store is thrown away, so a clean stop would only cost time.
            service.process.kill()
        self._running.close()

    def _all_joined(self) -> bool:
        admin = AdminClient({"bootstrap.servers": self._settings["kafka"], "log_level": 0})
        (described,) = admin.describe_consumer_groups([self.front.namespace]).values()
        with suppress(KafkaException):
            group = described.result()
            members = self.front.get("/v1/status")["processes"]
            agents = sum("agents" in member["roles"] for member in members)
            stable = group.state == ConsumerGroupState.STABLE
            return stable and len(group.members) == agents == len(self.agents)
        return False

    def producer(self) -> Producer:
        return Producer({"bootstrap.servers": self._settings["kafka"], **PRODUCER})

    def send_catalogue(self, catalogue: list[dict[str, Any]]) -> None:
        producer = self.producer()
        for count, entry in enumerate(catalogue):
            producer.produce(f"{self.front.namespace}.items", json.dumps(entry), entry["item"])
            if count % 50_000 == 0:
                producer.flush()
        producer.flush()
        self.settle()

    def settle(self, records: int = 0) -> dict[str, Any]:
        """The status, once it is `settled` with at least this many records. It asks seldom,
        because answering costs the process time."""
        reported = time.monotonic()
        while True:
            for service in self.services:
                if (code := service.process.poll()) is not None:
                    raise RuntimeError(f"`{service.settings['roles']}` ended with status {code}")
            status = {}
            with suppress(httpx.TransportError):
                status = self.front.http.get("/v1/status").json()
            if status.get("settled") and status["records"] >= records:
                return status
            if time.monotonic() > reported + _PROGRESS_SECONDS:
                reported, sizes = time.monotonic(), ", ".join(map(mebibytes, self.agent_memory()))
                print(f"Lag {status.get('lag', status)}; agents hold {sizes}", file=sys.stderr)
            time.sleep(_POLL_SECONDS)

    def agent_memory(self) -> list[int]:
        return [resident(agent) for agent in self.agents]

    def agent_seconds(self) -> float:
        """The processor time of all the agents so far."""
        return sum(sum(psutil.Process(own.process.pid).cpu_times()[:2]) for own in self.agents)
