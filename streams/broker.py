"""Kafka as the rest of matinee needs it: topics, publishing, offsets and reading."""

import asyncio
import contextlib
import ssl
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from matinee.recommender.live.intake import Record
from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import MatineeError, Unavailable
from matinee.streams.clock import now_ms

TIMEOUT_SECONDS = 15

_SASL_REFUSALS = (
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)

T = TypeVar("T")
Offsets = dict[int, int]


class Topics:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.ratings = f"{namespace}.ratings"
        self.items = f"{namespace}.items"
        self.requests = f"{namespace}.requests"
        self.replies = f"{namespace}.replies"
        self.rejected = f"{namespace}.rejected"
        self.facts = f"{namespace}.facts"
        self.received = f"{namespace}.received"


@dataclass(frozen=True)
class Address:
    servers: str
    tls: ssl.SSLContext | None = None
    sasl_mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def client_options(self) -> dict[str, Any]:
        protocol = "SSL" if self.tls else "PLAINTEXT"
        return {
            "bootstrap_servers": self.servers.split(","),
            "client_id": "matinee",
            "request_timeout_ms": TIMEOUT_SECONDS * 1000,
            "security_protocol": f"SASL_{protocol}" if self.username else protocol,
            "ssl_context": self.tls,
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Turn the client's errors into ours."""
        try:
            yield
        except (errors.KafkaError, OSError) as error:
            refused = "Auth" in type(error).__name__ or "Sasl" in type(error).__name__
            if refused or isinstance(error, errors.MessageSizeTooLargeError):
                raise MatineeError(f"Kafka at {self.servers} refused: {error}") from None
            cause = str(error) or "no answer in time"
            raise Unavailable(f"Kafka at {self.servers} is unavailable: {cause}") from None

    @contextlib.asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        with self.translating_errors():
            async with asyncio.timeout(TIMEOUT_SECONDS):
                yield

    async def check_connection(self) -> None:
        """Raise with the cause if no broker accepts us. The client's own start hides it."""
        options = self.client_options()
        hosts = collect_hosts(options.pop("bootstrap_servers"))
        attempts = [self._try_host(host, port, options) for host, port, _ in hosts]
        problems = []
        for attempt in asyncio.as_completed(attempts):
            if not (problem := await attempt):
                return
            problems.append(problem)
        raise min(problems, key=lambda problem: isinstance(problem, Unavailable))

    async def _try_host(self, host: str, port: int, options: dict[str, Any]) -> MatineeError | None:
        where = f"Kafka at {host}:{port}"
        try:
            connection = await create_conn(host, port, **options)
            try:
                await connection.send(MetadataRequest([]))
            finally:
                connection.close()
        except ssl.SSLCertVerificationError as error:
            return MatineeError(
                f"{where} is not trusted: {error.verify_message}; see `kafka_ca_file`"
            )
        except _SASL_REFUSALS as error:
            return MatineeError(
                f"{where} refused access ({type(error).__name__}): check `kafka_username`,"
                " `kafka_password` and `kafka_sasl_mechanism`"
            )
        except (errors.KafkaError, ssl.SSLError, ConnectionResetError):
            return Unavailable(f"{where} hung up: check whether it wants TLS or a user name")
        except OSError as error:
            return Unavailable(f"{where} is unavailable: {str(error) or 'no answer in time'}")
        return None

    def consumer(self, **options: Any) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **self.client_options(),
            isolation_level="read_committed",
            enable_auto_commit=False,
            **options,
        )


class Broker:
    def __init__(self, address: Address, topics: Topics) -> None:
        self.address, self.topics = address, topics
        self._queues: defaultdict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._producer = AIOKafkaProducer(
            **address.client_options(),
            acks="all",
            max_batch_size=limits.RECORD_BYTES,
            metadata_max_age_ms=30_000,
        )
        # It names the agents' group only to read its offsets: with no subscription, it never joins.
        self._probe = address.consumer(group_id=topics.namespace)

    async def start(self) -> None:
        async with self.address.request():
            await self._producer.start()
            await self._probe.start()

    async def stop(self) -> None:
        await _stop(self._probe)
        await _stop(self._producer)

    async def publish(self, topic: str, records: Iterable[tuple[bytes, bytes]]) -> Offsets:
        """Send (key, value) pairs, one key's in order. Returns the offsets just past them."""
        async with self.address.request():
            count = len(await self._producer.partitions_for(topic))
            by_partition: defaultdict[int, list[tuple[bytes, bytes]]] = defaultdict(list)
            for record in records:
                by_partition[zlib.crc32(record[0]) % count].append(record)
            now = now_ms()
            ends = await asyncio.gather(
                *(self._send(topic, p, own, now) for p, own in by_partition.items())
            )
        return dict(zip(by_partition, ends, strict=True))

    async def _send(
        self, topic: str, partition: int, records: list[tuple[bytes, bytes]], now: int
    ) -> int:
        sent = end = 0
        while sent < len(records):
            batch = self._producer.create_batch()
            for key, value in records[sent:]:
                if batch.append(key=key, value=value, timestamp=now) is None:
                    break
            count = batch.record_count()
            # aiokafka times out early when many batches queue for one partition.
            async with self._queues[topic, partition]:
                sending = await self._producer.send_batch(batch, topic, partition=partition)
            written = await sending
            sent, end = sent + count, written.offset + count
        return end

    async def partitions(self, *topics: str) -> list[TopicPartition]:
        """Fetched again each time, as partitions can be added."""
        async with self.address.request():
            await self._probe._client.set_topics(list({*topics, *self._probe._client._topics}))
            if not await self._probe._client.force_metadata_update():
                raise errors.KafkaConnectionError("no broker answers")
        found = {topic: self._probe.partitions_for_topic(topic) for topic in topics}
        for topic in topics:
            if not found[topic]:
                raise Unavailable(f"Kafka has no topic {topic}: restart matinee to create it")
        return [TopicPartition(topic, p) for topic in topics for p in sorted(found[topic])]

    async def ends(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        """The offset after each partition's last committed record."""
        async with self.address.request():
            return await self._probe.end_offsets(partitions)

    async def beginnings(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        async with self.address.request():
            return await self._probe.beginning_offsets(partitions)

    async def committed(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        async with self.address.request():
            found = await self._probe._coordinator.fetch_committed_offsets(partitions)
        return {partition: entry.offset for partition, entry in found.items()}

    async def first_since(
        self, partitions: Sequence[TopicPartition], time_ms: int
    ) -> dict[TopicPartition, tuple[int, int]]:
        """The (offset, time) of the first record from that time on, where there is one."""
        async with self.address.request():
            found = await self._probe.offsets_for_times(dict.fromkeys(partitions, time_ms))
        return {partition: tuple(first) for partition, first in found.items() if first}

    async def read(self, ends: dict[TopicPartition, int]) -> AsyncIterator[list[Record]]:
        """All that these partitions still hold before those offsets."""
        beginnings = await self.beginnings(list(ends))
        waiting = {partition for partition in ends if beginnings[partition] < ends[partition]}
        if not waiting:
            return
        consumer = self.address.consumer(auto_offset_reset="earliest", fetch_max_wait_ms=50)
        try:
            async with self.address.request():
                await consumer.start()
                consumer.assign(list(waiting))
            while waiting:
                async with self.address.request():
                    before = [await consumer.position(p) for p in waiting]
                    found: dict[TopicPartition, list[Record]] = {}
                    while not found and before == [await consumer.position(p) for p in waiting]:
                        found = await consumer.getmany(*waiting, timeout_ms=200, max_records=10_000)
                    done = {p for p in waiting if await consumer.position(p) >= ends[p]}
                consumer.pause(*done)
                waiting -= done
                for partition, records in found.items():
                    yield [record for record in records if record.offset < ends[partition]]
        finally:
            await _stop(consumer)

    async def read_all(self, topic: str) -> AsyncIterator[list[Record]]:
        async for records in self.read(await self.ends(await self.partitions(topic))):
            yield records

    async def read_json(self, topic: str, kind: type[T]) -> AsyncIterator[tuple[Record, T]]:
        """Each record with its decoded value, skipping those that are not of this type."""
        async for records in self.read_all(topic):
            for record in records:
                with contextlib.suppress(ValueError):
                    yield record, msgspec.json.decode(record.value or b"", type=kind)


async def _stop(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    # In a task of its own, as aiokafka can let the cancellation of its own tasks escape.
    await asyncio.wait([asyncio.create_task(client.stop())], timeout=TIMEOUT_SECONDS)
