"""Starting a process's components in order, and stopping them."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import uvloop

from matinee import private_redis
from matinee.http.access import access_keys
from matinee.memory import collect_less_often
from matinee.recommender.schema.errors import BadInput, MatineeError, Unavailable
from matinee.recommender.serving.warmup import warm_up
from matinee.service.components import Components
from matinee.service.durability import Durability, require_files
from matinee.service.kafka_address import kafka_address
from matinee.service.logs import set_up_logs
from matinee.settings import Settings
from matinee.store.connection import Connection
from matinee.store.database import Store
from matinee.store.migration import migrate
from matinee.store.resharding import finish_resharding
from matinee.streams.admin import prepare_topics
from matinee.streams.broker import Broker, Topics
from matinee.workers.serving_state import check_methods

T = TypeVar("T")
# Given the service's address and key, once it answers.
Ready = Callable[[str, str | None], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 8


def serve(
    settings: Settings,
    listener: socket.socket,
    on_ready: Ready | None = None,
    cleanup: Callable[[], None] | None = None,
) -> NoReturn:
    """Run until a signal or a failure, then end the process."""
    _check_roles(settings)
    check_methods(settings)
    set_up_logs(settings)
    collect_less_often()
    status = 0
    with contextlib.ExitStack() as stack:
        if cleanup:
            stack.callback(cleanup)
        url = settings.redis or stack.enter_context(
            private_redis.private_redis(Path(settings.data))
        )
        try:
            # Not asyncio.run, which would wait for each of Faust's tasks and threads to wind down.
            loop = uvloop.new_event_loop()
            asyncio.set_event_loop(loop)
            loop.run_until_complete(_run(settings, url, listener, on_ready))
        except Exception as error:
            status = 1
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not isinstance(error, MatineeError):
                log.error("The service failed", exc_info=error)
            print(f"matinee: {error}", file=sys.stderr)
    sys.stdout.flush()
    os._exit(status)


def _check_roles(settings: Settings) -> None:
    if settings.kafka and not settings.redis:
        raise BadInput("--kafka needs --redis, so that all replicas share one store")
    if not settings.kafka and "api" in settings.roles and "agents" not in settings.roles:
        raise BadInput("with no --kafka, the api role needs the agents role in the same process")


class _Supervisor:
    """Tasks that end together: at the first failure, or on a signal."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._tasks: list[asyncio.Task[None]] = []
        self.ended: asyncio.Future[BaseException | None] = self._loop.create_future()
        for number in signal.SIGINT, signal.SIGTERM:
            self._loop.add_signal_handler(number, self._end, None)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(self._loop.create_task(work))
        self._tasks[-1].add_done_callback(self._on_done)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            self._end(RuntimeError(f"{task.get_coro()} was cancelled"))
        elif error := task.exception():
            self._end(error)

    def _end(self, error: BaseException | None) -> None:
        if not self.ended.done():
            self.ended.set_result(error)

    async def stop(self) -> None:
        """Unlike a TaskGroup, it does not hang on a library that swallows a cancellation."""
        for _ in range(10):
            if running := [task for task in self._tasks if task.cancel()]:
                await asyncio.wait(running, timeout=0.2)


async def _run(
    settings: Settings, redis_url: str, listener: socket.socket, on_ready: Ready | None
) -> None:
    supervisor, components = _Supervisor(), None

    async def start() -> None:
        nonlocal components
        keys = access_keys(settings)
        host, port = listener.getsockname()[:2]
        components = await _connect(settings, redis_url, f"{socket.gethostname()}:{port}")
        if components.replica:
            warm_up()
        await _at_start(components.heartbeat.send)
        supervisor.start(components.heartbeat.run())
        if components.replica:
            await components.replica.load()
            await _at_start(components.heartbeat.send)
        # Otherwise each collection would scan the replica.
        gc.freeze()

        for run in components.workers:
            supervisor.start(run())
        await components.agents_started.wait()
        supervisor.start(components.serve_http(keys, listener))
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        log.info("Running %s at %s", ", ".join(settings.roles), address)
        if on_ready:
            await on_ready(address, keys.full)

    supervisor.start(start())
    error = await supervisor.ended
    await supervisor.stop()
    if components:
        await components.leave()
    if error:
        raise error


async def _connect(settings: Settings, redis_url: str, name: str) -> Components:
    redis = Connection(redis_url)
    if settings.redis_is_only_copy:
        await _at_start(lambda: require_files(redis))
    await _at_start(lambda: finish_resharding(redis, settings.namespace))
    store = await _at_start(lambda: Store.open(redis, settings.namespace, settings.shards))
    if store.keys.shards != settings.shards:
        log.warning(
            "Using the store's %d shards: `shards = %d` counts only for a new store, and"
            " `matinee reshard` adds shards to this one",
            store.keys.shards,
            settings.shards,
        )
    durability = Durability(settings, store)
    await _at_start(lambda: durability.start(settings.accept_lost_records))
    await _at_start(lambda: migrate(store))
    broker = None
    if settings.kafka and settings.keeps_replica:
        address, topics = kafka_address(settings), Topics(settings.namespace)
        await _at_start(address.check_connection)
        await _at_start(lambda: prepare_topics(address, topics, settings.partitions))
        broker = Broker(address, topics)
        await broker.start()
    components = Components(settings, name, store, redis_url, broker, durability)
    if components.replica:
        facts = await _at_start(components.validator.declare)
        if settings.scale and facts.scale not in (None, settings.first_scale):
            raise BadInput(
                f"this store's scale is fixed at {facts.scale}: leave out --scale, and correct it"
                " with `matinee rescale` if it is wrong"
            )
    if components.agent_offsets:
        await _at_start(components.agent_offsets.audit)
    return components


async def _at_start(step: Callable[[], Awaitable[T]]) -> T:
    """Give a server that is starting beside us a few seconds; a wrong address should not hang."""
    deadline = asyncio.get_running_loop().time() + _CONNECT_SECONDS
    while True:
        try:
            return await step()
        except Unavailable:
            if asyncio.get_running_loop().time() > deadline:
                raise
        await asyncio.sleep(0.3)
