"""One way to run commands, on a single Redis or a cluster."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.crc import key_slot

from matinee.recommender.schema.errors import BadInput, MatineeError, Unavailable

T = TypeVar("T")
Command = tuple[Any, ...]

log = logging.getLogger(__name__)

_REFUSED = (exceptions.AuthenticationError, exceptions.NoPermissionError)
_TRANSIENT = (
    OSError,
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
)
_TRANSIENT_REPLIES = ("BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "OOM")
_KEYS_AT_ONCE = 2000


def public_address(url: str) -> str:
    """The address without its user, password or options."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def database_of(url: str) -> str:
    """The server and database that an address names, however it is spelled."""
    parts = parse_url(url)
    server = parts.get("path") or f"{parts.get('host', 'localhost')}:{parts.get('port', 6379)}"
    return f"{server}/{parts.get('db', 0)}"


def script(source: str, keys: Sequence[str | bytes], *arguments: Any) -> Command:
    # Sending the text each time costs microseconds, and needs no care after a restart.
    return ("EVAL", source, len(keys), *keys, *arguments)


class Connection:
    def __init__(self, url: str) -> None:
        self._url = url
        self._options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": 15,
            "socket_connect_timeout": 3,
            "max_connections": 10_000,
        }
        try:
            parts = urlsplit(url)
            if parts.scheme != "unix" and url.count("@") > parts.netloc.count("@"):
                raise ValueError("part of the password would be taken for the address, and shown")
            # One immediate retry replaces a connection that a restart has closed.
            self._seed = Redis.from_url(url, retry=Retry(NoBackoff(), 1), **self._options)
        except ValueError:
            raise BadInput(
                "the Redis address must look like redis://HOST:PORT, rediss://HOST:PORT or"
                " unix:///PATH, with any special characters in a password percent-encoded"
            ) from None
        self._client: Any = self._seed
        self.address = public_address(url)
        self.cluster = False
        self.last_failure: tuple[float, str] = (-float("inf"), "")

    async def connect(self) -> None:
        info, *_ = await self.info("cluster")
        if info.get("cluster_enabled") and not self.cluster:
            self._client = RedisCluster.from_url(self._url, **self._options)
            self.cluster = True

    async def close(self) -> None:
        await self._client.aclose()
        await self._seed.aclose()

    async def call(self, *command: Any) -> Any:
        (reply,) = await self.run([command])
        return reply

    async def run(self, commands: Sequence[Command]) -> list[Any]:
        """Send the commands together. Those for one slot run in order."""
        pipeline = self._client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        replies = await self._translating(pipeline.execute(raise_on_error=False))
        for reply in replies:
            if isinstance(reply, Exception):
                raise self._translated(reply)
        return replies

    async def info(self, *sections: str) -> list[dict[str, Any]]:
        """INFO from each primary."""
        if not self.cluster:
            return [await self._translating(self._seed.info(*sections))]
        await self._translating(self._client.initialize())
        return [
            await self._translating(self._client.info(*sections, target_nodes=node))
            for node in self._client.get_primaries()
        ]

    async def replica_info(self, *sections: str) -> list[dict[str, Any]]:
        """INFO from each of a cluster's replicas that answers."""
        found = []
        for node in self._client.get_replicas() if self.cluster else ():
            with contextlib.suppress(Unavailable, TimeoutError):
                request = self._translating(self._client.info(*sections, target_nodes=node))
                found.append(await asyncio.wait_for(request, 1))
        return found

    async def scan(self, pattern: str) -> list[bytes]:
        return [key async for keys in self.scan_pages(pattern) for key in keys]

    async def scan_pages(self, pattern: str) -> AsyncIterator[list[bytes]]:
        keys = self._client.scan_iter(match=pattern, count=_KEYS_AT_ONCE)

        async def page() -> list[bytes]:
            found = list[bytes]()
            while len(found) < _KEYS_AT_ONCE and (key := await anext(keys, None)):
                found.append(key)
            return found

        while found := await self._translating(page()):
            yield found

    async def pages(self, command: str, key: str | bytes, size: int) -> AsyncIterator[Any]:
        """The pages of an HSCAN or SSCAN that are not empty. An element may come twice."""
        cursor = None
        while cursor != 0:
            cursor, found = await self.call(command, key, cursor or 0, "COUNT", size)
            if found:
                yield found

    async def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if not keys:
            return []
        if self.cluster:
            return await self._translating(self._client.mget_nonatomic(keys))
        return await self.call("MGET", *keys)

    def slot(self, key: bytes) -> int:
        """Keys with the same slot can share a script."""
        return key_slot(key) if self.cluster else 0

    async def listen(self, channel: str) -> AsyncIterator[bytes]:
        """The messages on a channel, for ever. Those sent during an outage are missed."""
        while True:
            with contextlib.suppress(Unavailable):
                async with self._seed.pubsub(ignore_subscribe_messages=True) as subscription:
                    await self._translating(subscription.subscribe(channel))
                    while True:
                        if message := await self._translating(subscription.get_message(timeout=10)):
                            yield message["data"]
            await asyncio.sleep(0.5)

    async def _translating(self, operation: Awaitable[T]) -> T:
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        try:
            return await operation
        except (*_TRANSIENT, exceptions.RedisError) as error:
            raise self._translated(error) from None
        finally:
            # The client sends through `wait_for`, which can lose a cancellation in Python 3.11.
            if task.cancelling() > cancellations:
                raise asyncio.CancelledError

    def _translated(self, error: Exception) -> MatineeError:
        if isinstance(error, _REFUSED):
            return MatineeError(f"Redis at {self.address} refused access: {error}")
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return MatineeError(
                f"Redis at {self.address} is not trusted ({error}): name its authority's"
                " certificate in the address, as in rediss://HOST:PORT?ssl_ca_certs=FILE"
            )
        if isinstance(error, _TRANSIENT) or str(error).startswith(_TRANSIENT_REPLIES):
            full = isinstance(error, exceptions.OutOfMemoryError)
            state = "is out of memory" if full else "is unavailable"
            self.last_failure = time.monotonic(), f"Redis at {self.address} {state}: {error}"
            return Unavailable(self.last_failure[1])
        return MatineeError(f"Redis at {self.address} answered: {error}")


async def with_retries(operation: Callable[[], Awaitable[T]]) -> T:
    """Repeat an idempotent operation for as long as a server is unavailable."""
    pause, logged = 0.05, -float("inf")
    while True:
        try:
            return await operation()
        except Unavailable as error:
            if time.monotonic() - logged > 30:
                logged = time.monotonic()
                log.warning("%s (retrying)", error)
        await asyncio.sleep(pause)
        pause = min(2 * pause, 0.5)
