"""When the trainer starts a training that nobody asked for."""

import time

import pytest

from matinee.store.models import Report
from matinee.workers.settings import WorkerSettings
from matinee.workers.trainer import Trainer, settings_hash
from tests.service.support import rating
from tests.workers.support import append

SETTINGS = WorkerSettings(retrain_events=200, retrain_every=3600)


async def add_events(store, count, listed=True):
    await append(store, [rating(f"u{n}", "m") for n in range(count)])
    if listed:
        await store.membership.mark_listed([0, 1], await store.changelog.heads(), {})


async def due(store):
    trainer = Trainer(store, SETTINGS, "")
    await trainer._due()
    return await trainer._due()


@pytest.mark.parametrize(
    ("events", "listed", "expected"), [(99, True, None), (100, True, 0), (100, False, None)]
)
def test_the_first_model_waits_for_enough_events_and_their_lists(
    on_store, events, listed, expected
):
    @on_store
    async def check(store):
        await add_events(store, events, listed)
        assert await due(store) == expected


def test_a_bulk_ingest_postpones_training(on_store):
    @on_store
    async def check(store):
        trainer = Trainer(store, SETTINGS, "")
        await trainer._due()
        await add_events(store, 4000)
        assert [await trainer._due(), await trainer._due()] == [None, 0]


@pytest.mark.parametrize(
    ("before", "new", "age", "more", "expected"),
    [
        (300, 199, 60, {}, None),
        (300, 200, 60, {}, 1),
        (120, 120, 60, {}, 1),
        (300, 200, 60, {"seconds": 100}, None),
        (300, 0, 4000, {}, None),
        (300, 1, 4000, {}, 1),
        (300, 0, 60, {"failed": True}, None),
        (300, 0, 4000, {"failed": True}, 1),
        (300, 0, 60, {"settings": "other"}, 1),
    ],
)
def test_later_models_follow_events_age_and_settings(on_store, before, new, age, more, expected):
    @on_store
    async def check(store):
        await add_events(store, before + new)
        fields = {"seconds": 1, "settings": settings_hash(SETTINGS), **more}
        report = Report(time.time() - age, records=before, accepted=True, reason="", **fields)
        await store.models.lease("token")
        await store.models.publish("token", 0, report, b"", ())
        assert await due(store) == expected


def test_only_the_models_own_settings_change_the_hash():
    assert settings_hash(WorkerSettings(list_size=5)) == settings_hash(WorkerSettings())
    assert settings_hash(WorkerSettings(window=5)) != settings_hash(WorkerSettings())
