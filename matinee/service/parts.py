"""The parts that a process runs for its roles, and how they connect."""

import asyncio
import ssl
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import msgspec

from matinee.settings import Settings
from recommender.errors import BadInput
from recommender.events import Event
from store.connection import patiently
from store.database import Store
from streams.agents import Hooks, Ingest
from streams.app import AgentApp
from streams.batch import Work
from streams.broker import Address, Broker, Topics
from streams.gate import Gate
from streams.inlets import ChannelInlet, Inlet, KafkaInlet
from streams.lookup import Lookup
from streams.offsets import Bookmarks
from streams.rescaling import Rescaler
from workers.guests import GuestExpiry
from workers.lists import ListWriter
from workers.observing import Observer
from workers.presence import Presence
from workers.replica import Replica
from workers.rows import RowRefresher
from workers.trainer import Trainer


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


class Parts:
    """A trainer alone keeps no view; it has a replica that is never loaded."""

    def __init__(
        self, settings: Settings, name: str, store: Store, redis_url: str, broker: Broker | None
    ) -> None:
        self.settings, self.store, self.broker = settings, store, broker
        self._redis_url = redis_url
        self.topics = Topics(settings.namespace)
        self.runs_agents = "agents" in settings.roles
        self.has_view = self.runs_agents or "api" in settings.roles
        self.gate = Gate(store, broker, settings, settings.first_scale)
        self.replica = Replica(store, settings, writes_lists=self.runs_agents)
        self.rows = RowRefresher(self.replica, settings.list_age / 2)
        self.writer = ListWriter(store, self.replica, settings, name) if self.runs_agents else None
        self.presence = Presence(
            store, name, settings.roles, self.replica if self.has_view else None, self.writer
        )
        self.bookmarks = Bookmarks(store, broker, settings.accept_lost_records) if broker else None
        self.lookup: Lookup | None = None
        self.agents = self._agents(self.writer) if self.writer else None
        self.inlet: Inlet
        if broker and self.bookmarks:
            self.inlet = KafkaInlet(broker, self.bookmarks)
        elif self.agents:
            self.inlet = ChannelInlet(self.agents, store)

    def _agents(self, writer: ListWriter) -> AgentApp:
        store, broker, replica, bookmarks = self.store, self.broker, self.replica, self.bookmarks
        observer = Observer(store, replica, self.settings.quality_samples)
        hooks = Hooks(lambda: replica.full_users, writer.backlog.note, observer.observe)
        ingest = Ingest(store, broker, self.gate, hooks)
        work: dict[str, Work] = {
            self.topics.ratings: ingest.ratings,
            self.topics.items: ingest.items,
        }
        if not (broker and bookmarks):
            return AgentApp(self.settings.namespace, work, None)

        async def resume(partitions: list[Any]) -> dict[Any, int]:
            # An emptied store gets its format and its scale back before any record.
            await patiently(store.check)
            await patiently(self.gate.declare)
            offsets = await patiently(lambda: bookmarks.resume(partitions))
            if times := ingest.read_times:
                await patiently(lambda: times.load(offsets))
            return offsets

        work = {topic: bookmarks.auditing(own) for topic, own in work.items()}
        self.lookup = Lookup(store, broker, lambda query: replica.view.recommend(query))
        work[self.topics.requests] = self.lookup.requests
        return AgentApp(self.settings.namespace, work, (broker.address, resume))

    def tasks(self, agents_started: Callable[[], None]) -> Iterator[Coroutine[Any, Any, None]]:
        """What runs once the view is loaded."""
        settings = self.settings
        if self.has_view:
            yield self.replica.run()
            yield self.rows.run()
        if self.agents and self.writer:
            yield self.agents.run(agents_started)
            yield (writer := self.writer).run()
            yield Rescaler(self.store, self.broker, self.gate, lambda: 0 in writer.shards).run()
        else:
            agents_started()
        if "trainer" in settings.roles:
            yield Trainer(self.store, settings, self._redis_url).run()
        if self.has_view and settings.guest_expiry:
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
        await self.inlet.publish(self.topics.ratings, records)

    async def leave(self) -> None:
        """Let the other processes take over at once."""
        leaving = [self.presence.leave(), *([self.agents.leave_group()] if self.agents else [])]
        await asyncio.wait([asyncio.create_task(step) for step in leaving], timeout=3)
