"""The composition root: builds what a process runs for its roles. Only lifecycle.py imports it."""

import asyncio
import socket
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from matinee.dashboard import routes as dashboard
from matinee.http import admin_routes, monitoring_routes, read_routes, write_routes
from matinee.http.access import ApiKeys
from matinee.http.server import serve_http
from matinee.service import dumps
from matinee.service.durability import Durability, DurablePublisher
from matinee.service.history import SampleHistory
from matinee.service.metrics import Metrics
from matinee.service.model_changes import ModelChanges
from matinee.service.schema_changes import SchemaChanges
from matinee.service.status import read_status
from matinee.service.verification import Verifier
from matinee.service.waits import Waits
from matinee.service.watchdog import PendingWork, Watchdog
from matinee.service.writes import Writes
from matinee.settings import Settings
from matinee.store.database import Store
from matinee.streams.agents import Hooks, Ingest
from matinee.streams.app import AgentApp
from matinee.streams.batch import Work
from matinee.streams.broker import Broker, Topics
from matinee.streams.lookup import Lookup
from matinee.streams.offsets import OffsetTracker
from matinee.streams.publishers import ChannelPublisher, KafkaPublisher, Publisher
from matinee.streams.rescale import Rescaler
from matinee.streams.validator import EventValidator
from matinee.text_model import TextModel
from matinee.workers.audit.auditor import Auditor
from matinee.workers.embedder import Embedder
from matinee.workers.full_users import FullUsers
from matinee.workers.guest_expiry import GuestExpiry
from matinee.workers.heartbeat import Heartbeat
from matinee.workers.list_writer import ListWriter
from matinee.workers.online_metrics import OnlineMetrics
from matinee.workers.replica import Replica
from matinee.workers.retention import Retention
from matinee.workers.row_refresh import RowRefresher
from matinee.workers.trainer import Trainer


class Components:
    """`workers` are to be run once the replica is loaded. A trainer alone has no replica."""

    def __init__(
        self,
        settings: Settings,
        name: str,
        store: Store,
        redis_url: str,
        broker: Broker | None,
        durability: Durability,
    ) -> None:
        self._settings, self._store, self._broker = settings, store, broker
        self._topics = Topics(settings.namespace)
        self.validator = EventValidator(store, broker, settings, settings.first_scale)
        self.workers: list[Callable[[], Coroutine[Any, Any, None]]] = []
        self.agents_started = asyncio.Event()
        self._routes: list[Any] = []

        self.replica = self.agent_offsets = self._agents = None
        writer = lookup = publisher = pending = full_users = None
        offsets = OffsetTracker(store, broker, settings.accept_lost_records) if broker else None
        if settings.keeps_replica:
            replica = self.replica = Replica(store, settings, "agents" in settings.roles)
            full_users = FullUsers(store, replica, settings.history_limit)
            if replica.writes_lists:
                writer, self.agent_offsets = ListWriter(store, replica, settings, name), offsets
                if broker:
                    lookup = Lookup(store, broker, lambda query: replica.serving.fresh_list(query))
                self._agents = self._add_agents(replica, writer, full_users, offsets, lookup)
            publisher = self._publisher(offsets, durability)
            pending = PendingWork(store, replica, writer, publisher, self.agent_offsets)
            self._add_serving(replica, writer, full_users, publisher)
        if not writer:
            self.agents_started.set()
        if "trainer" in settings.roles:
            self.workers.append(Trainer(store, settings, redis_url).run)

        self.heartbeat = Heartbeat(store, name, settings.roles, self.replica, writer, full_users)
        watchdog = Watchdog(
            store,
            durability,
            self.validator if self.replica else None,
            pending,
            writer.compactor if writer else None,
            private_redis_url=None if settings.redis else redis_url,
        )
        self.workers.append(watchdog.run)
        self._metrics = Metrics(settings, store, watchdog, self.replica, writer, lookup, publisher)
        self._routes += monitoring_routes.routes(settings, store.redis, watchdog, self._metrics)

    def _add_agents(
        self,
        replica: Replica,
        writer: ListWriter,
        full_users: FullUsers,
        offsets: OffsetTracker | None,
        lookup: Lookup | None,
    ) -> AgentApp:
        store, broker, topics = self._store, self._broker, self._topics
        online_metrics = OnlineMetrics(store, replica, self._settings.quality_samples)
        hooks = Hooks(full_users.all, writer.backlog.note, online_metrics.observe)
        ingest = Ingest(store, broker, self.validator, hooks)
        work: dict[str, Work] = {topics.ratings: ingest.ratings, topics.items: ingest.items}
        kafka = None
        if broker and offsets and lookup:
            work = {topic: offsets.auditing(own) for topic, own in work.items()}
            work[topics.requests] = lookup.requests
            kafka = broker.address, partial(ingest.resume, offsets.resume)
        agents = AgentApp(topics.namespace, work, kafka)
        rescaler = Rescaler(store, broker, self.validator, lambda: 0 in writer.shards)
        self.workers += [partial(agents.run, self.agents_started.set), writer.run, rescaler.run]
        return agents

    def _publisher(self, offsets: OffsetTracker | None, durability: Durability) -> Publisher:
        if self._broker and offsets:
            return KafkaPublisher(self._broker, offsets)
        assert self._agents
        return DurablePublisher(ChannelPublisher(self._agents, self._store), durability)

    def _add_serving(
        self,
        replica: Replica,
        writer: ListWriter | None,
        full_users: FullUsers,
        publisher: Publisher,
    ) -> None:
        settings, store, validator = self._settings, self._store, self.validator
        rows, waits = RowRefresher(replica, settings.list_age / 2), Waits(store, replica, publisher)
        writes = Writes(
            store,
            replica,
            validator,
            publisher,
            self._topics,
            waits,
            full_users,
            settings.retention,
        )
        self.workers.append(replica.run)
        if writer and (seconds := settings.guest_expiry):
            prefix, publish = settings.guest_prefix, writes.publish_events
            self.workers.append(GuestExpiry(store, replica, writer, prefix, seconds, publish).run)
        if writer and settings.text_model:
            model = TextModel(settings.text_model)
            self.workers.append(Embedder(store, replica, model, writes.publish_patches).run)

        absent = "no agent is running to check its shards"
        wait = partial(waits.for_job, "agents", absent=absent, failure="the agents did not finish")
        auditor = Auditor(store, replica, waits.settle, wait)
        if writer:
            retention = Retention(
                store, writer, writes.publish_events, waits.settle, validator.log_cutoff
            )
            self.workers += [rows.run, partial(auditor.run, writer, rows, settings), retention.run]
        self._routes += admin_routes.replica_routes(
            settings,
            partial(read_status, settings, store, replica, validator, publisher, waits),
            Verifier(
                store, replica, validator, self._broker, auditor, waits, settings.guest_prefix
            ),
        )
        if "api" in settings.roles:
            history, models = SampleHistory(store, publisher), ModelChanges(store, replica, waits)
            schema = SchemaChanges(store, replica, validator, waits)
            backup = partial(dumps.backup, settings, store, replica, validator)
            self.workers.append(history.run)
            self._routes += [
                *read_routes.routes(replica),
                *write_routes.routes(writes, waits, schema),
                *admin_routes.routes(store, replica, waits, models, backup),
                *dashboard.routes(replica, history),
            ]

    async def serve_http(self, keys: ApiKeys, listener: socket.socket) -> None:
        on_error = partial(write_routes.count_refusal, self._store.changelog)
        await serve_http(self._routes, on_error, self._metrics.requests, keys, listener)

    async def leave(self) -> None:
        """Let the other processes take over at once."""
        leaving = [self.heartbeat.leave(), *([self._agents.leave_group()] if self._agents else [])]
        await asyncio.wait([asyncio.create_task(step) for step in leaving], timeout=3)
