"""Deciding when to retrain, and running each training in a process of its own.

1. Take the lease, so that no other trainer works meanwhile.
2. Note the newest request. The training reads the store after this, and so answers it.
3. Run the training, renewing the lease. If the lease is lost, stop it.
4. The training publishes in one step, and only while the lease is still this one.

A crash before step 4 leaves nothing behind but the lease, which expires; the request stays open.
"""

import asyncio
import contextlib
import hashlib
import logging
import os
import sys
import time
import uuid
from functools import partial

import msgspec

from matinee.recommender.ranking import features
from matinee.recommender.schema.errors import Unavailable
from matinee.recommender.serving import model
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.membership import reached
from matinee.store.models import LEASE_SECONDS, Report
from matinee.workers.settings import WorkerSettings

log = logging.getLogger(__name__)

_POLL_SECONDS, _POLLS_PER_REVIEW = 0.25, 8
_FIRST_MODEL_RECORDS = 100
_QUIET_RECORDS_PER_REVIEW = 4000
# After a training of t seconds, new events alone start no other for this many times t.
_COOLDOWN_FACTOR = 3


class TrainingJob(msgspec.Struct):
    """What a training process is told, on its standard input, where no other user can read it."""

    redis: str
    settings: WorkerSettings
    token: str
    ticket: int


def settings_hash(settings: WorkerSettings) -> str:
    """Changes when a model trained before would no longer be the right one."""
    described = msgspec.json.encode(
        [model.FORMAT, features.NAMES, settings.model_config({})], order="sorted"
    )
    return hashlib.sha256(described).hexdigest()[:12]


class Trainer:
    def __init__(self, store: Store, settings: WorkerSettings, redis_url: str) -> None:
        self._store, self._redis_url = store, redis_url
        self._settings = settings.only(WorkerSettings)
        self._settings_hash = settings_hash(settings)
        self._reviewed: tuple[int, list[int]] | None = None

    async def run(self) -> None:
        while True:
            for poll in range(_POLLS_PER_REVIEW):
                await with_retries(partial(self._train_if_needed, review=not poll))
                await asyncio.sleep(_POLL_SECONDS)

    async def _train_if_needed(self, review: bool) -> None:
        models = self._store.models
        requests = await models.requests()
        last = await self._due() if review and self._settings.auto_retrain else None
        token = uuid.uuid4().hex
        if (requests.asked > requests.answered or last is not None) and await models.lease(token):
            try:
                # Another trainer may have finished between the check and the lease.
                requests = await models.requests()
                if requests.asked > requests.answered or last == await self._last_version():
                    await self._train(
                        TrainingJob(self._redis_url, self._settings, token, requests.asked)
                    )
            finally:
                with contextlib.suppress(Unavailable):
                    await models.release(token)

    async def _last_version(self) -> int:
        return max((report.version for report in await self._store.models.reports()), default=0)

    async def _due(self) -> int | None:
        """If it is time to retrain unasked, the version of the last training."""
        records = await self._store.changelog.events_accepted()
        before, self._reviewed = self._reviewed, (records, await self._store.changelog.heads())
        quiet = (
            before is not None
            and records - before[0] < _QUIET_RECORDS_PER_REVIEW
            and reached((await self._store.membership.read()).all_listed, before[1])
        )
        reports = await self._store.models.reports()
        if not reports:
            return 0 if quiet and records >= _FIRST_MODEL_RECORDS else None
        last, settings = reports[0], self._settings
        new, age = abs(records - last.records), time.time() - last.trained
        # A small store can double in size long before `retrain_events` have come.
        enough = min(settings.retrain_events, max(last.records, _FIRST_MODEL_RECORDS))
        due = (
            ((new or last.failed) and age >= settings.retrain_every)
            or (quiet and new >= enough and age >= _COOLDOWN_FACTOR * last.seconds)
            or (quiet and last.settings != self._settings_hash)
        )
        return last.version if due else None

    async def _train(self, job: TrainingJob) -> None:
        started = time.time()
        # -P keeps a `matinee` folder in the working directory from being imported.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "matinee.workers.training_job"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            start_new_session=True,
        )
        assert process.stdin
        try:
            process.stdin.write(msgspec.json.encode(job) + b"\n")
            while process.returncode is None:
                if not await with_retries(lambda: self._store.models.renew(job.token)):
                    log.warning("The lease to train was lost, so this training is dropped")
                    return
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), LEASE_SECONDS / 5)
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode:
            reason = f"the training process ended with status {process.returncode}: see the log"
            log.error("Training failed: %s", reason)
            records = await self._store.changelog.events_accepted()
            now = time.time()
            report = Report(now, now - started, records, False, reason, True, self._settings_hash)
            await self._store.models.publish(job.token, job.ticket, report, b"", ())
        elif reports := await self._store.models.reports():
            log.info("Model %d: %s", reports[0].version, reports[0].reason)
