"""The faults. Each ends at its `yield`; what follows puts the fleet back as it was."""

import contextlib
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random

import httpx
import psutil
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions

from dev.faults.fleet import Fleet
from dev.faults.traffic import Traffic
from dev.redis import NativeRedis
from dev.server import wait_until
from dev.service import Service
from matinee.recommender.schema.errors import MatineeError
from matinee.store.keys import Keys
from matinee.streams.consumer import SESSION_SECONDS

_ASK_SECONDS = 0.1
_POISON = [
    None,
    b"\xff\xfe",
    b"[]",
    b'{"user": "u1", "rating": 3}',
    b'{"user": "u1", "item": "m1", "rating": 99}',
    b'{"user": "u1", "item": "m1", "type": "stare"}',
    b'{"user": "u1", "item": "m1", "rating": 3, "timestamp": "soon"}',
    b'{"user": "u1", "x": ' + b"[" * 50_000,
]


@dataclass(frozen=True)
class Scene:
    fleet: Fleet
    traffic: Traffic
    rng: Random

    def redis(self) -> NativeRedis:
        return self.rng.choice(self.fleet.redis_nodes)

    def pause(self) -> None:
        time.sleep(self.rng.uniform(0.5, 2))


@contextlib.contextmanager
def frozen(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        # If it has died meanwhile, the supervisor reports that.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def agent_killed(scene: Scene) -> Iterator[None]:
    scene.rng.choice(scene.fleet.agents).process.kill()
    yield


def agent_frozen(scene: Scene) -> Iterator[None]:
    with frozen(scene.rng.choice(scene.fleet.agents).process.pid):
        time.sleep(SESSION_SECONDS + 2)
    yield


def agent_joins(scene: Scene) -> Iterator[None]:
    """A third one, which is later asked to stop."""
    with _lists_served(scene), scene.fleet.service("agents") as third:
        yield
        _stop(third)


def agent_joins_and_is_killed(scene: Scene) -> Iterator[None]:
    """It does not come back. The kill may land while the shards are still moving to it."""
    with _lists_served(scene), scene.fleet.service("agents") as third:
        scene.pause()
        third.kill()
        yield


def agent_leaves(scene: Scene) -> Iterator[None]:
    agent = scene.rng.choice(scene.fleet.agents).ready()
    with _lists_served(scene):
        _stop(agent)
        yield
    agent.launch()


def _stop(agent: Service) -> None:
    if status := agent.stop():
        raise MatineeError(f"An agent that was asked to stop ended with status {status}.")


@contextlib.contextmanager
def _lists_served(scene: Scene) -> Iterator[None]:
    """Raises if the API, once it has given one user's list, fails to give it meanwhile."""
    api, user, ended = scene.fleet.api, scene.traffic.probe(0), threading.Event()

    def problem() -> str | None:
        try:
            reply = api.http.get("/v1/recommendations", params={"user": user}, timeout=30)
        except httpx.TransportError as error:
            return repr(error)
        return None if reply.is_success and reply.json()["items"] else reply.text

    def first_problem() -> str | None:
        # It may still be recovering from the fault before.
        served = False
        while not ended.wait(_ASK_SECONDS):
            if (found := problem()) and served:
                return found
            served |= not found
        return None

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(first_problem)
        try:
            yield
        finally:
            ended.set()
    if found := asking.result():
        raise MatineeError(f"The API gave no list during a rebalance: {found}")


def api_killed(scene: Scene) -> Iterator[None]:
    scene.fleet.api.process.kill()
    yield


def trainer_killed(scene: Scene) -> Iterator[None]:
    trainer = scene.fleet.trainer
    with trainer.redis() as client:
        client.hincrby(Keys(trainer.namespace, 1).shared("training"), "asked")
    wait_until(lambda: psutil.Process(trainer.process.pid).children(), "a training")
    scene.pause()
    trainer.process.kill()
    yield


def redis_restarted(scene: Scene) -> Iterator[None]:
    node = scene.redis()
    node.kill()
    scene.pause()
    node.start()
    yield


def redis_gone_back_in_time(scene: Scene) -> Iterator[None]:
    node = scene.redis()
    files, earlier = node.folder / "appendonlydir", node.folder / "earlier"
    with frozen(node.pid):
        shutil.copytree(files, earlier)
    scene.pause()
    node.kill()
    shutil.rmtree(files)
    earlier.rename(files)
    node.start()
    yield


def redis_emptied(scene: Scene) -> Iterator[None]:
    scene.redis().ask("FLUSHALL", "ASYNC")
    yield


def redis_out_of_memory(scene: Scene) -> Iterator[None]:
    node = scene.redis()
    node.ask("CONFIG", "SET", "maxmemory", 1)
    scene.pause()
    node.ask("CONFIG", "SET", "maxmemory", 0)
    yield


def redis_unreachable(scene: Scene) -> Iterator[None]:
    """It answers nothing, and then every connection is cut."""
    node = scene.redis()
    with frozen(node.pid):
        scene.pause()
    for kind in "normal", "pubsub":
        node.ask("CLIENT", "KILL", "TYPE", kind)
    yield


def broker_restarted(scene: Scene) -> Iterator[None]:
    scene.fleet.kafka.kill()
    scene.fleet.kafka.start()
    yield


def partitions_added(scene: Scene) -> Iterator[None]:
    admin = AdminClient({"bootstrap.servers": scene.fleet.kafka.address, "log_level": 0})
    total = scene.traffic.partitions() + 1
    (added,) = admin.create_partitions([NewPartitions(scene.fleet.topics.ratings, total)]).values()
    added.result()
    wait_until(lambda: scene.traffic.partitions() == total, "the new partition")
    yield


def poison_records(scene: Scene) -> Iterator[None]:
    for value in scene.rng.choices(_POISON, k=50):
        scene.traffic.poison(value)
        time.sleep(0.01)
    yield


Fault = Callable[[Scene], Iterator[None]]

# How often each comes in a long run. Those that wait for a timeout or a new process are slow.
FAULTS: dict[Fault, int] = {
    agent_killed: 1,
    agent_frozen: 1,
    agent_joins: 1,
    agent_joins_and_is_killed: 1,
    agent_leaves: 1,
    api_killed: 1,
    trainer_killed: 1,
    redis_restarted: 4,
    redis_gone_back_in_time: 4,
    redis_emptied: 1,
    redis_out_of_memory: 8,
    redis_unreachable: 8,
    broker_restarted: 1,
    partitions_added: 3,
    poison_records: 8,
}
