"""Processes that are stuck, killed, interrupted or run twice."""

import asyncio
import contextlib
import itertools
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from dev.faults.kinds import frozen
from dev.server import wait_until
from dev.service import Service
from matinee.store.connection import Connection
from matinee.store.database import Store
from matinee.store.models import Report
from tests.faults.support import refusal
from tests.service.support import exported, rating, small_world

IMPATIENT = """
import asyncio, time
from matinee.service import watchdog
watchdog._CHECK_SECONDS, watchdog._SLOW_SECONDS, watchdog._STUCK_SECONDS = 0.1, 0.5, 2
async def hang(*_): await asyncio.Event().wait()
"""


def trainings(*services):
    found = []
    for service in services:
        for child in psutil.Process(service.process.pid).children():
            with contextlib.suppress(psutil.Error):
                found += [child] if "matinee.workers.training_job" in child.cmdline() else []
    return found


@pytest.mark.parametrize(
    ("method", "named"),
    [
        ("matinee.store.lists.Lists.write", "writing the lists"),
        ("matinee.streams.agents.Ingest.ratings", "ratings"),
    ],
)
def test_a_stuck_process_turns_unhealthy_and_exits(on_broker, patch_service, method, named):
    # It hangs only once the file is there, so that the service gets through its start.
    patch_service(f"""{IMPATIENT}
import os, matinee.store.lists, matinee.streams.agents
usual = {method}
{method} = lambda *given: (hang if os.path.exists("stuck") else usual)(*given)
""")
    service = on_broker().start()
    (service.folder / "stuck").touch()
    service.post("/v1/events", rating("u", "m"))
    wait_until(lambda: service.http.get("/healthz").status_code == 503, "ill health")
    assert f"{named} has made no progress" in refusal(service)


def test_a_blocked_event_loop_ends_the_process(on_broker, patch_service):
    block = "async def block(_): await asyncio.sleep(0.5); time.sleep(600)"
    patch = "watchdog._BLOCKED_SECONDS, matinee.workers.trainer.Trainer.run = 1, block"
    patch_service(f"{IMPATIENT}import matinee.workers.trainer\n{block}\n{patch}")
    assert "blocked" in refusal(on_broker(roles="trainer"))


def test_time_spent_suspended_does_not_count_as_stuck(on_broker, patch_service, tmp_path):
    held = tmp_path / "held"
    held.touch()
    patch_service(f"""{IMPATIENT}
import os, matinee.streams.agents
watchdog._SLOW_SECONDS = watchdog._STUCK_SECONDS = 4
usual = matinee.streams.agents.Ingest.ratings
async def late(self, batch):
    while os.path.exists({str(held)!r}): await asyncio.sleep(0.05)
    await usual(self, batch)
matinee.streams.agents.Ingest.ratings = late""")
    with on_broker() as service:
        service.post("/v1/events", rating("u", "m"))
        time.sleep(0.5)
        with frozen(service.process.pid):
            time.sleep(4.5)
        time.sleep(0.5)
        held.unlink()
        assert service.settle()["ratings"] == 1
        assert "no progress" not in service.log.read_text()


def test_two_trainers_never_train_at_once(on_broker):
    with contextlib.closing(on_broker(roles="trainer").launch()) as second, on_broker() as first:
        second.ready()
        first.post("/v1/events", small_world()[1], wait=True)
        counts = set()
        with ThreadPoolExecutor() as pool:
            asked = [pool.submit(first.post, "/v1/retrain")]
            wait_until(lambda: trainings(first, second), "a training")
            asked.append(pool.submit(first.post, "/v1/retrain"))
            while not all(request.done() for request in asked):
                counts.add(len(trainings(first, second)))
                time.sleep(0.05)
        assert max(counts) == 1
        assert asked[1].result()["version"] == 2


def test_a_trainer_whose_lease_has_lapsed_cannot_publish(redis_url, namespace):
    async def lapse():
        redis = Connection(redis_url)
        store = await Store.open(redis, namespace, 1)
        models, report = store.models, Report(0, 0, 0, True, "")
        assert await models.lease("old") and await models.renew("old")
        assert not await models.lease("new")
        await redis.call("DEL", store.keys.shared("lease"))
        assert not await models.renew("old")
        assert not await models.publish("old", 5, report, b"old", ())
        assert await models.lease("new")
        assert await models.publish("new", 0, report, b"new", ()) == 1
        assert await models.get(1) == b"new"
        await redis.close()

    asyncio.run(lapse())


def test_embedded_mode_keeps_what_it_acknowledged_and_stops_cleanly():
    rng, numbers, acknowledged = random.Random(0), itertools.count(), []

    def write():
        with contextlib.suppress(httpx.TransportError):
            while True:
                events = [rating(f"u{n % 50}", f"m{n}") for n in itertools.islice(numbers, 5)]
                if service.http.post("/v1/events", json=events).is_success:
                    acknowledged.extend((event["user"], event["item"]) for event in events)

    with Service(auto_retrain=False) as service:
        for _ in range(3):
            writers, before = [threading.Thread(target=write) for _ in range(4)], len(acknowledged)
            for writer in writers:
                writer.start()
            wait_until(lambda before=before: len(acknowledged) > before, "a write")
            time.sleep(rng.uniform(0.05, 0.5))
            for redis in psutil.Process(service.process.pid).children():
                redis.kill()
            service.kill()
            for writer in writers:
                writer.join()
            assert exported(service.start()).keys() >= set(acknowledged)
        assert service.post("/v1/verify")["differences"] == []

        assert "Another matinee is using" in refusal(Service(data=service.settings["data"]))

        with ThreadPoolExecutor() as pool:
            pool.submit(service.post, "/v1/retrain")
            wait_until(lambda: trainings(service), "a training")
            started = psutil.Process(service.process.pid).children()
            assert len(started) == 2
            assert service.stop(signal.SIGINT) == 0
        assert not any(child.is_running() for child in started)
