import asyncio
import contextlib
import itertools
import uuid
from functools import partial

import msgspec

from matinee.recommender.live.codec import Unpacked, bundle
from matinee.recommender.live.intake import Record, Rules
from matinee.recommender.schema.events import DEFAULT_SCALE, DEFAULT_TYPES
from matinee.service.waits import Waits
from matinee.streams.clock import now_ms
from matinee.streams.publishers import ChannelPublisher
from matinee.workers.audit.auditor import Auditor
from matinee.workers.full_users import FullUsers
from matinee.workers.heartbeat import Heartbeat
from matinee.workers.list_writer import ListWriter
from matinee.workers.replica import Replica
from matinee.workers.row_refresh import RowRefresher
from matinee.workers.settings import WorkerSettings
from matinee.workers.waiting import until

_OFFSETS = itertools.count()


def pack(events, sent=None):
    sent = sent or now_ms()
    records = [Record(msgspec.json.encode(event), sent, 0, next(_OFFSETS)) for event in events]
    packed = Rules(DEFAULT_SCALE, DEFAULT_TYPES).pack(records, now_ms())
    assert not packed.refused
    return packed


async def append(store, events, sent=None):
    await store.profiles.append(pack(events, sent).profiles, len(events))


async def stored_items(store, user):
    """The item of each record in the user's stored profile. A forget has an empty one."""
    return list(Unpacked(bundle(await store.profiles.get([user.encode()]))).ids)


async def load(store, **settings):
    """A replica that holds every shard, and writes no lists."""
    replica = Replica(store, WorkerSettings(**settings), writes_lists=False)
    replica.assigned = frozenset(range(store.keys.shards))
    await replica.load()
    return replica


@contextlib.asynccontextmanager
async def running(*workers):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(worker.run()) for worker in workers]
        yield
        await cancel(tasks)


async def cancel(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


class Process:
    """The workers of an agent or an API process. Events are appended straight to the store."""

    def __init__(self, store, role, settings):
        self.store, self.settings, name = store, settings, uuid.uuid4().hex
        replica = self.replica = Replica(store, settings, role == "agents")
        self.writer = ListWriter(store, replica, settings, name) if role == "agents" else None
        self.full_users = FullUsers(store, replica, settings.history_limit)
        self.heartbeat = Heartbeat(store, name, [role], replica, self.writer, self.full_users)
        self.waits = Waits(store, replica, ChannelPublisher(None, store))
        wait = partial(self.waits.for_job, "agents", absent="no agent", failure="no report")
        self.auditor = Auditor(store, replica, self.waits.settle, wait)

    async def start(self, group):
        await self.heartbeat.send()
        await self.replica.load()
        work = [self.heartbeat.run(), self.replica.run()]
        if self.writer:
            rows = RowRefresher(self.replica, 3600)
            work += (
                self.writer.run(),
                rows.run(),
                self.auditor.run(self.writer, rows, self.settings),
            )
        self.tasks = [group.create_task(each) for each in work]

    async def stop(self):
        await cancel(self.tasks)
        await self.heartbeat.leave()

    async def balanced(self, agents):
        """Wait until each agent has published just its share, and all have followed that."""

        async def has_own_index():
            cluster = await self.store.membership.read()
            shares = {cluster.shards_of(agent.writer.name) for agent in agents}
            return {index.shards for index in cluster.indexes if index.complete} == shares

        await until(has_own_index, 200, "the shards were not shared out")
        for process in self, *agents, self:
            await process.waits.settle()


@contextlib.asynccontextmanager
async def processes(store, **common):
    """Gives a function that starts a process in a role."""
    started = []
    async with asyncio.TaskGroup() as group:

        async def start(role, **own):
            process = Process(store, role, WorkerSettings(**common, **own))
            await process.start(group)
            started.append(process)
            return process

        yield start
        for process in started:
            await process.stop()
