import asyncio
import contextlib
import itertools

import msgspec

from matinee.recommender.live.codec import Unpacked, bundle
from matinee.recommender.live.intake import Record, Rules
from matinee.recommender.schema.events import DEFAULT_SCALE, DEFAULT_TYPES
from matinee.streams.clock import now_ms
from matinee.workers.replica import Replica
from matinee.workers.settings import WorkerSettings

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


async def load(store, writes_lists=False, **settings):
    replica = Replica(store, WorkerSettings(**settings), writes_lists)
    await replica.load()
    return replica


@contextlib.asynccontextmanager
async def running(*workers):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(worker.run()) for worker in workers]
        yield
        # The Redis client can swallow a cancellation.
        while [task for task in tasks if task.cancel()]:
            await asyncio.sleep(0.01)
