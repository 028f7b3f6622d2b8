"""The parts that a process runs for its roles, and how they connect."""

import asyncio
import ssl
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import msgspec

from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import Event
from matinee.settings import Settings
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.streams.agents import Hooks, Ingest
from matinee.streams.app import AgentApp
from matinee.streams.batch import Work
from matinee.streams.broker import Address, Broker, Topics
from matinee.streams.lookup import Lookup
from matinee.streams.offsets import OffsetTracker
from matinee.streams.publishers import ChannelPublisher, KafkaPublisher, Publisher
from matinee.streams.rescale import Rescaler
from matinee.streams.validator import EventValidator
from matinee.workers.guest_expiry import GuestExpiry
from matinee.workers.heartbeat import Heartbeat
from matinee.workers.list_writer import ListWriter
from matinee.workers.online_metrics import OnlineMetrics
from matinee.workers.replica import Replica
from matinee.workers.row_refresh import RowRefresher
from matinee.workers.trainer import Trainer


def kafka_address(settings: Settings) -> Address:
    assert settings.kafka
    if bool(settings.kafka_username) != bool(settings.kafka_password):
        raise BadInput("set both `kafka_username` and `kafka_password`, or neither")
    tls = None
    if settings.kafka_tls or settings.kafka_ca_file or settings.kafka_cert_file:
        try:
            tls = ssl.create_default_context(cafile=settings.kafka_ca_file)
            if settings.kafka_cert_file:
                tls.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
        except OSError as error:
            raise BadInput(f"cannot read Kafka's TLS files: {error}") from None
    return Address(
        settings.kafka,
        tls,
        settings.kafka_sasl_mechanism,
        settings.kafka_username,
        settings.kafka_password,
    )


class Components:
    """A trainer alone keeps no view; it has a replica that is never loaded."""

    def __init__(
        self, settings: Settings, name: str, store: Store, redis_url: str, broker: Broker | None
    ) -> None:
        self.settings, self.store, self.broker = settings, store, broker
        self._redis_url = redis_url
        self.topics = Topics(settings.namespace)
        self.runs_agents = "agents" in settings.roles
        self.serves = self.runs_agents or "api" in settings.roles
        self.validator = EventValidator(store, broker, settings, settings.first_scale)
        self.replica = Replica(store, settings, writes_lists=self.runs_agents)
        self.rows = RowRefresher(self.replica, settings.list_age / 2)
        self.writer = ListWriter(store, self.replica, settings, name) if self.runs_agents else None
        self.heartbeat = Heartbeat(
            store, name, settings.roles, self.replica if self.serves else None, self.writer
        )
        self.offset_tracker = (
            OffsetTracker(store, broker, settings.accept_lost_records) if broker else None
        )
        self.lookup: Lookup | None = None
        self.agents = self._agents(self.writer) if self.writer else None
        self.publisher: Publisher
        if broker and self.offset_tracker:
            self.publisher = KafkaPublisher(broker, self.offset_tracker)
        elif self.agents:
            self.publisher = ChannelPublisher(self.agents, store)

    def _agents(self, writer: ListWriter) -> AgentApp:
        store, broker, replica, offset_tracker = (
            self.store,
            self.broker,
            self.replica,
            self.offset_tracker,
        )
        online_metrics = OnlineMetrics(store, replica, self.settings.quality_samples)
        hooks = Hooks(lambda: replica.full_users, writer.backlog.note, online_metrics.observe)
        ingest = Ingest(store, broker, self.validator, hooks)
        work: dict[str, Work] = {
            self.topics.ratings: ingest.ratings,
            self.topics.items: ingest.items,
        }
        if not (broker and offset_tracker):
            return AgentApp(self.settings.namespace, work, None)

        async def resume(partitions: list[Any]) -> dict[Any, int]:
            # An emptied store gets its format and its scale back before any record.
            await with_retries(store.check)
            await with_retries(self.validator.declare)
            offsets = await with_retries(lambda: offset_tracker.resume(partitions))
            if times := ingest.read_times:
                await with_retries(lambda: times.load(offsets))
            return offsets

        work = {topic: offset_tracker.auditing(own) for topic, own in work.items()}
        self.lookup = Lookup(store, broker, lambda query: replica.serving.recommend(query))
        work[self.topics.requests] = self.lookup.requests
        return AgentApp(self.settings.namespace, work, (broker.address, resume))

    def tasks(self, agents_started: Callable[[], None]) -> Iterator[Coroutine[Any, Any, None]]:
        """What runs once the view is loaded."""
        settings = self.settings
        if self.serves:
            yield self.replica.run()
            yield self.rows.run()
        if self.agents and self.writer:
            yield self.agents.run(agents_started)
            yield (writer := self.writer).run()
            yield Rescaler(
                self.store, self.broker, self.validator, lambda: 0 in writer.shards
            ).run()
        else:
            agents_started()
        if "trainer" in settings.roles:
            yield Trainer(self.store, settings, self._redis_url).run()
        if self.serves and settings.guest_expiry:
            yield GuestExpiry(
                self.store,
                self.replica,
                self.writer,
                settings.guest_prefix,
                settings.guest_expiry,
                self._publish_events,
            ).run()

    async def _publish_events(self, events: list[Event]) -> None:
        records = [(str(event.user).encode(), msgspec.json.encode(event)) for event in events]
        await self.publisher.publish(self.topics.ratings, records)

    async def leave(self) -> None:
        """Let the other processes take over at once."""
        leaving = [self.heartbeat.leave(), *([self.agents.leave_group()] if self.agents else [])]
        await asyncio.wait([asyncio.create_task(step) for step in leaving], timeout=3)
