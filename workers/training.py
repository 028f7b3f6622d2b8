"""One training, as a process of its own: read the store, learn, publish."""

import asyncio
import contextlib
import math
import os
import sys
import threading
import time

import msgspec
import psutil

from recommender.errors import MatineeError
from recommender.learning import train
from recommender.live.state import State
from recommender.model import Model
from store.connection import Connection, patiently
from store.database import Store
from store.models import Report
from workers import snapshot
from workers.trainer import Job, settings_stamp


async def _run(job: Job) -> None:
    settings, started = job.settings, time.time()
    redis = Connection(job.redis)
    store = await patiently(lambda: Store.open(redis, settings.namespace, settings.shards))

    async def read() -> tuple[int, State, Model | None]:
        records = await store.journal.events_taken()
        mirror = snapshot.empty_mirror(settings, await store.facts())
        await snapshot.load(store, mirror)
        raw, current = await store.models.get((await store.roster.call()).model), None
        with contextlib.suppress(MatineeError):
            current = Model.from_bytes(raw) if raw else None
        return records, mirror.state, current

    records, state, current = await patiently(read)
    model, stamp = b"", settings_stamp(settings)
    try:
        outcome = train(state, current, psutil.virtual_memory().available)
    except MatineeError as error:
        report = Report(0, 0, records, False, str(error), failed=True, settings=stamp)
    else:
        model = outcome.model.to_bytes() if outcome.accepted else b""
        report = Report(0, 0, records, outcome.accepted, outcome.reason, settings=stamp)
        report.scores = {
            k: float(v) if math.isfinite(v) else None for k, v in outcome.scores.items()
        }
        report.signals = {
            k: float(v) for k, v in outcome.signal_weights.items() if math.isfinite(v)
        }
    report.trained = time.time()
    report.seconds = report.trained - started
    pinned = settings.pinned_models
    await patiently(lambda: store.models.publish(job.token, job.ticket, report, model, pinned))
    await redis.close()


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


if __name__ == "__main__":
    os.nice(19)
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Job)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    asyncio.run(_run(job))
