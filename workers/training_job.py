"""One training, as a process of its own: read the store, learn, publish."""

import asyncio
import contextlib
import math
import os
import sys
import threading
import time

import msgspec

from matinee.memory import available_memory
from matinee.recommender.learning import Training, TrainingOutcome
from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.serving.model import TrainedModel
from matinee.store.connection import Connection, with_retries
from matinee.store.database import Store
from matinee.store.models import Report
from matinee.workers import groups, snapshot
from matinee.workers.settings import WorkerSettings
from matinee.workers.trainer import TrainingJob, settings_hash


async def train_on(store: Store, settings: WorkerSettings) -> TrainingOutcome:
    raw, current = await store.models.get((await store.membership.read()).model), None
    with contextlib.suppress(MatineeError):
        current = TrainedModel.from_bytes(raw) if raw else None
    state = snapshot.empty_applier(settings, await store.facts()).state
    await snapshot.load_catalogue(store, state)
    training = Training(state, await store.profiles.count(), current, available_memory())
    # Users come in the order of two hashes of their ids, so the first are a fair sample.
    async for stored in store.profiles.scan():
        group = await groups.with_guests(store, state, stored)
        training.add(group.records(user.decode(errors="replace") for user, _ in stored))
        if training.has_read_enough:
            break
    return training.finish()


async def _run(job: TrainingJob) -> None:
    settings, started = job.settings, time.time()
    redis = Connection(job.redis)
    store = await with_retries(lambda: Store.open(redis, settings.namespace, settings.shards))

    records = await with_retries(store.changelog.events_accepted)
    model, hashed = b"", settings_hash(settings)
    try:
        outcome = await with_retries(lambda: train_on(store, settings))
    except MatineeError as error:
        report = Report(0, 0, records, False, str(error), failed=True, settings=hashed)
    else:
        model = outcome.model.to_bytes() if outcome.accepted else b""
        report = Report(0, 0, records, outcome.accepted, outcome.reason, settings=hashed)
        report.scores = {
            k: float(v) if math.isfinite(v) else None for k, v in outcome.scores.items()
        }
        report.types = {k: v for k, v in outcome.model.worth.items() if math.isfinite(v)}
        report.signals = {
            k: float(v) for k, v in outcome.signal_weights.items() if math.isfinite(v)
        }
    report.trained = time.time()
    report.seconds = report.trained - started
    pinned = settings.pinned_models
    await with_retries(lambda: store.models.publish(job.token, job.ticket, report, model, pinned))
    await redis.close()


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


if __name__ == "__main__":
    os.nice(19)
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=TrainingJob)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    asyncio.run(_run(job))
