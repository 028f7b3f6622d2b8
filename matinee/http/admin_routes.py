"""The routes for those who run the service."""

import time
from typing import Any

import msgspec
from litestar import Request, get, post
from litestar.params import FromQuery
from litestar.response import Stream

from matinee.http.dependencies import operations
from matinee.recommender.evaluation.experiments import Result, results
from matinee.service import dumps, verification, waits
from matinee.service.operations import Status
from matinee.store.changelog import Rejection
from matinee.store.models import Report
from matinee.store.quality import Hour


class ModelList(msgspec.Struct):
    models: list[Report]


class Rejected(msgspec.Struct):
    rejected: list[Rejection]


class LiveQuality(msgspec.Struct):
    hours: list[Hour]


class Experiments(msgspec.Struct):
    """No variants means no experiment."""

    variants: list[Result]


@get("/v1/status")
async def status(request: Request) -> Status:
    """Counts, lag, and whether all that was sent is applied and its lists are written."""
    return await operations(request).status()


@post("/v1/verify", status_code=200)
async def verify(
    request: Request, log: FromQuery[bool] = False, repair: FromQuery[bool] = False
) -> verification.Verdict:
    """Compare what this process serves with the stored profiles and, with `log`, with Kafka."""
    return await verification.verify(operations(request), log, repair)


@post("/v1/retrain", status_code=200)
async def retrain(request: Request) -> Report:
    """Train now. The reply comes once the new model is in use, or was turned down."""
    return await operations(request).retrain()


@get("/v1/models")
async def models(request: Request) -> ModelList:
    """Recent trainings, newest first."""
    return ModelList(await operations(request).store.models.reports())


@post("/v1/rollback", status_code=200)
async def rollback(request: Request, version: FromQuery[int | None] = None) -> ModelList:
    """Put a kept model in use: by default, the one before the present one."""
    await operations(request).roll_back(version)
    return ModelList(await operations(request).store.models.reports())


@get("/v1/settings")
async def settings(request: Request) -> dict[str, Any]:
    """The settings in force in this process, with secrets masked."""
    return operations(request).settings.shown()


@get("/v1/rejected")
async def rejected(request: Request) -> Rejected:
    """The latest refused records' reasons and places. Their values are on the rejected topic."""
    return Rejected(await operations(request).store.changelog.recent_rejections())


@get("/v1/quality")
async def quality(request: Request) -> LiveQuality:
    """For each hour: sampled likes and purchases, and how many were on the list just before."""
    return LiveQuality(await operations(request).store.quality.hours(time.time()))


@get("/v1/experiments")
async def experiments(request: Request) -> Experiments:
    """Each variant's hit rate, with a 95% interval by user."""
    own = operations(request)
    experiment = own.serving.experiment
    tallies = await own.store.quality.tallies([experiment.trial(v) for v in experiment.variants])
    return Experiments(results(experiment.variants, tallies))


@get("/v1/export", media_type="text/csv")
async def export(request: Request) -> Stream:
    """What stands for each user and item, as CSV."""
    own = operations(request)
    await waits.catch_up(own.parts)
    return Stream(dumps.export(own.serving.state), media_type="text/csv")


@get("/v1/backup", media_type="application/x-ndjson")
async def backup(request: Request) -> Stream:
    """Ratings, removals, catalogue and settings, as JSON Lines."""
    return Stream(dumps.backup(operations(request)), media_type="application/x-ndjson")


# Any process that keeps a view can be asked about it.
VIEW_ROUTES = [status, verify, settings]
ROUTES = [retrain, models, rollback, rejected, quality, experiments, export, backup]
