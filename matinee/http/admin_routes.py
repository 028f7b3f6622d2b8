"""The routes for those who run the service."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import msgspec
from litestar import get, post
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromQuery
from litestar.response import Stream

from matinee.recommender.evaluation.experiments import Result, results
from matinee.recommender.schema.status import Status
from matinee.service import dumps
from matinee.service.model_changes import ModelChanges
from matinee.service.verification import Verdict, Verifier
from matinee.service.waits import Waits
from matinee.settings import Settings
from matinee.store.changelog import Rejection
from matinee.store.database import Store
from matinee.store.models import Report
from matinee.store.quality import Hour
from matinee.workers.replica import Replica


class ModelList(msgspec.Struct):
    models: list[Report]


class Rejected(msgspec.Struct):
    rejected: list[Rejection]


class LiveQuality(msgspec.Struct):
    hours: list[Hour]


class Experiments(msgspec.Struct):
    """No variants means no experiment."""

    variants: list[Result]


def replica_routes(
    in_force: Settings, read_status: Callable[[], Awaitable[Status]], verifier: Verifier
) -> list[HTTPRouteHandler]:
    """Those that agents answer too."""

    @get("/v1/status")
    async def status() -> Status:
        """Counts, lag, and whether all that was sent is applied and its lists are written."""
        return await read_status()

    @post("/v1/verify", status_code=200)
    async def verify(log: FromQuery[bool] = False, repair: FromQuery[bool] = False) -> Verdict:
        """Compare what this process serves with the stored profiles and, with `log`, with Kafka."""
        return await verifier.verify(log, repair)

    @get("/v1/settings")
    async def settings() -> dict[str, Any]:
        """The settings in force in this process, with secrets masked."""
        return in_force.shown()

    return [status, verify, settings]


def routes(
    store: Store,
    replica: Replica,
    waits: Waits,
    changes: ModelChanges,
    read_backup: Callable[[], AsyncIterator[bytes]],
) -> list[HTTPRouteHandler]:
    @post("/v1/retrain", status_code=200)
    async def retrain() -> Report:
        """Train now. The reply comes once the new model is in use, or was turned down."""
        return await changes.retrain()

    @get("/v1/models")
    async def models() -> ModelList:
        """Recent trainings, newest first."""
        return ModelList(await store.models.reports())

    @post("/v1/rollback", status_code=200)
    async def rollback(version: FromQuery[int | None] = None) -> ModelList:
        """Put a kept model in use: by default, the one before the present one."""
        await changes.roll_back(version)
        return ModelList(await store.models.reports())

    @get("/v1/rejected")
    async def rejected() -> Rejected:
        """The latest refused records' reasons and offsets. The rejected topic has their values."""
        return Rejected(await store.changelog.recent_rejections())

    @get("/v1/quality")
    async def quality() -> LiveQuality:
        """For each hour: sampled likes and purchases, and how many were on the list just before."""
        return LiveQuality(await store.quality.hours(time.time()))

    @get("/v1/experiments")
    async def experiments() -> Experiments:
        """Each variant's hit rate, with a 95% interval by user."""
        experiment = replica.serving.experiment
        counts = await store.quality.variant_counts([*map(experiment.trial, experiment.variants)])
        return Experiments(results(experiment.variants, counts))

    @get("/v1/export", media_type="text/csv")
    async def export() -> Stream:
        """What stands for each user and item, as CSV."""
        return Stream(dumps.export(store, replica.serving.state), media_type="text/csv")

    @get("/v1/backup", media_type="application/x-ndjson")
    async def backup() -> Stream:
        """Ratings, removals, catalogue and settings, as JSON Lines."""
        return Stream(read_backup(), media_type="application/x-ndjson")

    return [retrain, models, rollback, rejected, quality, experiments, export, backup]
