"""`matinee reshard`, between runs of a real service."""

import json
import signal

import pytest
from typer.testing import CliRunner

from dev.service import Service
from matinee.cli import app
from matinee.recommender.schema.errors import MatineeError
from matinee.store.database import Store
from matinee.store.resharding import begin_resharding, finish_resharding
from tests.operations.support import at, doctor
from tests.resharding.support import Killed, connected
from tests.service.support import as_exported, exported, ids, rating, small_world, stored
from tests.upgrade.test_format1 import STORE, assert_whole
from tests.workers.support import append, stored_items


def command(*arguments):
    return CliRunner().invoke(app, ["reshard", *map(str, arguments)], catch_exceptions=False).stdout


def test_a_data_folder_of_format_1_whose_lists_were_not_written(tmp_path):
    STORE.write_folder(tmp_path, settled=False)
    assert json.loads(command(7, "--data", tmp_path, "--json")) == {"before": 4, "shards": 7}
    with Service(data=str(tmp_path), auto_retrain=False) as service:
        assert_whole(service)
        assert "Using the store's 7 shards: `shards = 8` counts only" in service.log.read_text()
        with pytest.raises(MatineeError, match="Another matinee is using"):
            command(9, "--data", tmp_path)
    assert "has 9 shards, up from 7" in command(9, "--data", tmp_path)
    assert "has 9 shards already" in command(9, "--data", tmp_path)


def test_refusals(tmp_path, redis_url, namespace):
    own = "--redis", redis_url, "--namespace", namespace
    with pytest.raises(MatineeError, match="there is no store in"):
        command(9, "--data", tmp_path / "mistyped")
    assert not (tmp_path / "mistyped").exists()
    with pytest.raises(MatineeError, match="holds no store"):
        command(9, *own)

    async def run_older_release(redis):
        shared = f"{namespace}:{{{namespace}:shared}}"
        await redis.call("HSET", f"{shared}:facts", "format", 1, "shards", 4)
        await redis.call("ZADD", f"{shared}:heartbeats", (await redis.call("TIME"))[0], "old:8400")

    connected(redis_url, run_older_release)
    for shards, message in (3, "can only be added"), (257, "<= 256"), (9, "running: old:8400"):
        with pytest.raises(MatineeError, match=message):
            command(shards, *own)


def test_with_kafka_on_a_cluster_past_a_frozen_service_and_a_kill(
    kafka, redis_cluster_url, namespace
):
    url = redis_cluster_url
    own = "--redis", url, "--namespace", namespace
    shared = {"kafka": kafka, "redis": url, "namespace": namespace, "partitions": 3, "shards": 2}
    items, events = small_world(30, 45)
    events += [
        rating("guest-1", "m1", 5, 1.6e9),
        {"type": "merge", "user": "u3", "from": "guest-1", "timestamp": 1.7e9},
    ]

    async def interrupt(redis):
        store = await Store.open(redis, namespace, 2)
        # As if the frozen process had stored these, and its heartbeat had expired.
        await append(store, [{"type": "forget", "user": "u5"}])
        for member in await store.membership.peek():
            await store.membership.leave(member.name)
        await begin_resharding(redis, namespace, 5)

        def stop(_):
            raise Killed

        with pytest.raises(Killed):
            await finish_resharding(redis, namespace, stop)

    async def records_of_forgotten(redis):
        return await stored_items(await Store.open(redis, namespace, 2), "u5")

    with Service(**shared, auto_retrain=False) as old:
        old.post("/v1/items", items, wait=True)
        old.post("/v1/events", events, wait=True)
        old.settle()
        expected = {key: value for key, value in exported(old).items() if key[0] != "u5"}
        with pytest.raises(MatineeError, match="stop every matinee process first"):
            command(5, *own)
        late = [rating(f"late{n}", "m1", 4, 1.7e9) for n in range(20)]
        old.post("/v1/events", late)
        old.process.send_signal(signal.SIGSTOP)
        connected(url, interrupt)
        assert "matinee reshard 5" in at("broken", doctor(*own)[0])["store"]
        with pytest.raises(MatineeError, match="is being given 5 shards"):
            command(4, *own)

        old.process.send_signal(signal.SIGCONT)
        assert old.process.wait(60) == 1
        assert "the number of shards" in old.log.read_text().splitlines()[-1]
        assert "Traceback" not in old.log.read_text()

        with Service(**shared, auto_retrain=False) as new:
            new.settle()
            assert exported(new) == expected | as_exported(late)
            assert ids(stored(new, "recs:late7"))
            assert stored(new, "recs:u5") is None
            assert connected(url, records_of_forgotten) == [""]
            # Kafka has not had the forget yet.
            new.call("DELETE", "/v1/users", user="u5")
            assert new.post("/v1/verify", log=True)["differences"] == []
