"""With no Kafka: a Redis that does not persist, and one that loses what was acknowledged."""

import asyncio
import contextlib
import random
import shutil

import msgspec
import pytest
from redis import Redis

from dev.redis import NativeRedis, NativeRedisCluster
from dev.server import HOST, free_port, wait_until
from dev.service import Service
from matinee.private_redis import private_redis
from matinee.recommender.schema.errors import MatineeError, Unavailable
from matinee.service.doctor.checks import examine_servers
from matinee.service.durability import Durability, require_files
from matinee.settings import Settings
from matinee.store.connection import Connection
from matinee.store.database import Store
from tests.faults.support import refusal
from tests.operations.support import at
from tests.service.support import exported, rating


@pytest.fixture
def server():
    # With `everysec`, Redis can answer before it writes, so a copy of its files could lack a write.
    with NativeRedis(settings={"appendfsync": "always"}) as running:
        yield running


def broken(**settings):
    return at("broken", msgspec.to_builtins(asyncio.run(examine_servers(Settings(**settings)))))


@contextlib.asynccontextmanager
async def watching(url, **given):
    """What a service does about durability as it starts. `confirm` stands for a write."""
    settings, redis = Settings(**{"redis": url} | given), Connection(url)
    try:
        if settings.redis_is_only_copy:
            await require_files(redis)
        durability = Durability(settings, await Store.open(redis, settings.namespace, 8))
        await durability.start(settings.accept_lost_records)
        yield durability
    finally:
        await redis.close()


def start(url, **settings):
    """Why a service would not start, or None."""

    async def attempt():
        async with watching(url, **settings):
            pass

    try:
        return asyncio.run(attempt())
    except MatineeError as error:
        return str(error)


def files_of(folder):
    return {file: file.read_bytes() for file in (folder / "appendonlydir").iterdir()}


def put_back(files):
    for file, content in files.items():
        file.write_bytes(content)


def restart(server, files=None):
    server.kill()
    put_back(files or {})
    server.start()


def test_a_service_from_a_redis_without_a_file_to_a_restored_backup(server, tmp_path, request):
    settings = {"redis": server.url, "data": str(tmp_path / "data"), "auto_retrain": False}
    server.ask("CONFIG", "SET", "appendonly", "no")
    assert "CONFIG SET appendonly yes" in refusal(Service(**settings))
    assert server.ask("DBSIZE") == 0
    restart(server)

    service = Service(**settings).start()
    request.addfinalizer(service.process.kill)

    def status_of_write(*items):
        return service.http.post("/v1/events", json=[rating("u", m) for m in items]).status_code

    assert status_of_write("first") == 200
    old = files_of(server.folder)
    restart(server)
    assert status_of_write("second") == 200
    service.run("backup", tmp_path / "backup.gz")

    server.ask("CONFIG", "SET", "appendonly", "no")
    assert (status_of_write("unsure"), status_of_write("refused")) == (503, 503)
    assert service.http.get("/healthz").status_code == 503
    assert ("u", "refused") not in exported(service)
    restart(server)
    service.ready()

    # More is written than was lost, before any check can look.
    restart(server, old)
    assert status_of_write(*range(50)) == 503
    line = refusal(service)
    assert "gone back in time" in line and "MATINEE_ACCEPT_LOST_RECORDS" in line
    elsewhere = settings | {"data": str(tmp_path / "elsewhere")}
    assert "gone back in time" in start(server.url, **elsewhere)
    assert "matinee restore" in broken(**elsewhere)["loss"]

    with Service(**settings, accept_lost_records=True) as service:
        service.run("restore", tmp_path / "backup.gz")
        assert exported(service).keys() >= {("u", "first"), ("u", "second")}
        assert not broken(**settings)
        # Accepting one loss does not accept the next, which an idle service notices too.
        server.ask("FLUSHALL")
        assert service.process.wait(60) == 1
        assert "was emptied" in service.log.read_text().splitlines()[-1]


def test_a_loss_is_found_exactly_when_an_acknowledged_write_is_gone(server, tmp_path):
    rng, data = random.Random(0), str(tmp_path)

    async def write(count):
        async with watching(server.url, data=data, accept_lost_records=True) as durability:
            copies = [files_of(server.folder)]
            for _ in range(count):
                await durability.confirm()
                copies.append(files_of(server.folder))
            return copies

    outcomes = set()
    for _ in range(8):
        copies = asyncio.run(write(rng.randrange(3)))
        kept = rng.choice(copies)
        restart(server, kept)
        lost = kept is not copies[-1]
        assert ("loss" in broken(redis=server.url, data=data)) == lost
        assert [bool(start(server.url, data=data)) for _ in range(2)] == [lost, lost]
        outcomes.add(lost)
    assert outcomes == {True, False}


def test_each_store_has_its_own_checkpoint(server, tmp_path):
    data = str(tmp_path)
    assert start(server.url, data=data) is None
    whole = files_of(server.folder)
    server.ask("FLUSHALL")
    assert start(server.url, data=data, namespace="other") is None
    assert start(f"{server.url}?db=1", data=data) is None
    assert "was emptied" in start(f"{server.url}/0", data=data)
    assert "was emptied" in start(server.url, data=data, roles=["trainer"])
    # Nothing needs accepting once the writes are back.
    restart(server, whole)
    assert start(server.url, data=data) is None


def test_with_a_folder_that_cannot_be_written_the_store_keeps_the_loss(server, tmp_path, caplog):
    (tmp_path / "file").touch()
    data = str(tmp_path / "file" / "data")

    async def lose():
        async with watching(server.url, data=data) as durability:
            server.ask("FLUSHALL")
            with pytest.raises(MatineeError, match="was emptied"):
                await durability.check()

    asyncio.run(lose())
    assert caplog.text.count("Cannot write") == 1
    assert "was emptied" in start(server.url, data=data)
    assert start(server.url, data=data, accept_lost_records=True) is None
    assert start(server.url, data=data) is None


def test_a_private_redis_that_goes_back_and_one_that_is_deleted(tmp_path):
    def start_private():
        with private_redis(tmp_path) as url:
            return start(url, redis=None, data=str(tmp_path))

    assert start_private() is None
    old = files_of(tmp_path / "redis")
    assert start_private() is None
    put_back(old)
    assert "gone back in time" in start_private()
    assert "MATINEE_ACCEPT_LOST_RECORDS" in broken(data=str(tmp_path))["loss"]
    shutil.rmtree(tmp_path / "redis")
    assert start_private() is None


def test_only_a_redis_that_is_the_only_copy_needs_a_file(server, tmp_path):
    server.ask("CONFIG", "SET", "appendonly", "no")
    data = tmp_path / "data"
    assert "appendonly" in start(server.url, data=str(data), roles=["agents"])
    assert start(server.url, data=str(data), roles=["trainer"]) is None
    assert start(server.url, data=str(data), kafka="unused") is None
    assert not data.exists()


def test_a_redis_that_is_loading_its_file_is_not_taken_to_have_none(server):
    with Redis.from_url(server.url) as client, client.pipeline(transaction=False) as writes:
        for number in range(5000):
            writes.set(number, number)
        writes.execute()
    server.settings["key-load-delay"] = "100"
    server.kill()

    async def look():
        redis, looks = Connection(server.url), 0
        starting = asyncio.create_task(asyncio.to_thread(server.start))
        while not starting.done():
            with contextlib.suppress(Unavailable):
                await require_files(redis)
                looks += (await redis.info("persistence"))[0]["loading"]
        await redis.close()
        return looks

    assert asyncio.run(look()) > 0


def test_every_node_of_a_cluster_counts(tmp_path):
    data, quick = str(tmp_path), {"repl-diskless-sync-delay": "0", "repl-ping-replica-period": "1"}
    spare = {"cluster-enabled": "yes", "cluster-port": str(free_port()), "appendonly": "no"}
    with NativeRedisCluster(quick) as cluster, NativeRedis(settings=spare) as replica:
        assert start(cluster.url, data=data) is None
        for node in cluster.nodes:
            node.ask("FLUSHALL")
            assert "gone back in time" in start(cluster.url, data=data)
            assert start(cluster.url, data=data, accept_lost_records=True) is None

        first, _, last = cluster.nodes
        replica.ask("CLUSTER", "MEET", HOST, first.port, first.settings["cluster-port"])
        primary = first.ask("CLUSTER", "MYID")
        wait_until(lambda: primary in replica.ask("CLUSTER", "NODES"), "the nodes to meet")
        replica.ask("CLUSTER", "REPLICATE", primary.decode())
        wait_until(lambda: "appendonly" in (start(cluster.url, data=data) or ""), "a refusal")
        assert "on a replica" in broken(redis=cluster.url, data=data)["durability"]
        replica.kill()
        assert start(cluster.url, data=data) is None

        last.ask("CONFIG", "SET", "appendonly", "no")
        assert "appendonly" in start(cluster.url, data=data)
