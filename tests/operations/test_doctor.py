"""doctor, on a Redis broken in each of the usual ways."""

import asyncio
import os
import signal

import msgspec
import pytest
from redis import Redis

from dev.redis import NativeRedis
from dev.server import free_port
from dev.service import Service
from matinee.service.doctor import redis_server
from matinee.service.doctor.checks import examine_servers
from matinee.settings import Settings
from tests.operations.support import at, doctor, scraped
from tests.service.support import rating

FACTS = "matinee:{matinee:shared}:facts"


@pytest.fixture
def server():
    with NativeRedis(settings={"appendfsync": "always"}) as running:
        yield running


@pytest.fixture
def redis(server):
    with Redis.from_url(server.url) as client:
        yield client


def examined(**settings):
    return msgspec.to_builtins(asyncio.run(examine_servers(Settings(**settings))))


@pytest.mark.parametrize(
    ("command", "level", "check", "words"),
    [
        ("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru", "broken", "eviction", "noevict"),
        ("CONFIG SET maxmemory-policy allkeys-lru", "warning", "eviction", "once maxmemory"),
        ("CONFIG SET maxmemory 1gb maxmemory-policy volatile-lru", "warning", "eviction", "expiry"),
        ("CONFIG SET maxmemory 1", "broken", "memory", "raise the limit"),
        ("CONFIG SET appendonly no", "broken", "durability", "appendonly yes"),
        ("CONFIG SET appendfsync no", "warning", "durability", "appendfsync always"),
        ("CONFIG SET min-replicas-to-write 1", "broken", "writes", "min-replicas-to-write"),
        ("REPLICAOF 127.0.0.1 {own_port}", "broken", "writes", "REPLICAOF NO ONE"),
        ("ACL SETUSER default -@write", "broken", "writes", "may read, write"),
        ("CLIENT PAUSE 60000 WRITE", "broken", "writes", "CLIENT UNPAUSE"),
        ("CONFIG SET requirepass other", "broken", "redis", "password"),
        ("HSET {facts} format 99", "broken", "store", "format 99"),
        ("HSET {facts} format 2 shards 8", "broken", "agents", "--roles agents"),
    ],
)
def test_each_fault_is_named_with_its_remedy(
    server, redis, monkeypatch, command, level, check, words
):
    monkeypatch.setattr(redis_server, "ANSWER_SECONDS", 1 if "PAUSE" in command else 30)
    redis.execute_command(*command.format(facts=FACTS, own_port=server.port).split())
    found = examined(redis=server.url)
    assert words in at(level, found)[check]
    assert next(iter(at("broken", found)), None) == (check if level == "broken" else None)


def test_a_trainer_alone_cannot_tell_that_redis_is_the_only_copy(server, redis):
    redis.config_set("appendonly", "no")
    found = examined(redis=server.url, roles=["trainer"])
    assert "appendonly yes" in at("warning", found)["durability"] and not at("broken", found)


def test_it_writes_nothing_and_prints_no_secret(server, redis):
    redis.config_set("requirepass", "s3cret")
    url = f"redis://:s3cret@{server.address}"
    found, printed = doctor("--redis", url)
    assert not at("broken", found) and [*at("warning", found)] == ["store"]
    assert redis.dbsize() == 0

    redis.hset(FACTS, mapping={"format": 2, "shards": 8})
    redis.zadd("matinee:{matinee:shared}:heartbeats:8", {"long gone": 1})
    changes = redis.info()["rdb_changes_since_last_save"]
    assert "agents" in at("broken", examined(redis=url))
    assert redis.info()["rdb_changes_since_last_save"] == changes

    found, refused = doctor("--redis", url.replace("s3cret", "s3cret-not"))
    assert "password" in at("broken", found)["redis"]
    found, unreadable = doctor("--redis", url.removeprefix("redis://"))
    assert "must look like" in at("broken", found)["redis"]
    assert "s3cret" not in printed + refused + unreadable


def test_servers_that_are_not_there():
    nobody = f"127.0.0.1:{free_port()}"
    found = at("broken", examined(redis=f"redis://{nobody}", kafka=nobody))
    assert [*found] == ["redis", "kafka"]
    assert "start Redis" in found["redis"] and "start Kafka" in found["kafka"]


def test_a_cluster(redis_cluster_url, namespace):
    found = examined(redis=redis_cluster_url, namespace=namespace)
    assert "3 primaries" in at("ok", found)["redis"] and "writes" in at("ok", found)


def test_an_embedded_service_from_well_to_dead():
    with Service(api_key="a-key", auto_retrain=False) as service, service.redis() as redis:
        service.post("/v1/events", rating("u", "i"), wait=True)
        asking, data = ("--url", service.url, "--api-key", "a-key"), service.folder / "data"
        found, _ = doctor(*asking)
        assert {"service", "redis", "store", "agents", "trainer"} <= at("ok", found).keys()
        assert "agents" in at("ok", examined(data=str(data)))
        assert "API key" in at("broken", doctor("--url", service.url)[0])["service"]

        redis.config_set("maxmemory", 1)
        done = service.run("doctor", check=False)
        assert done.returncode == 1 and "it is full" in done.stderr
        assert "To mend it: raise the limit" in done.stdout
        redis.config_set("maxmemory", 0)

        pid = redis.info()["process_id"]
        os.kill(pid, signal.SIGSTOP)
        assert "frozen" in at("broken", doctor(*asking)[0])["redis"]
        figures = scraped(service)
        assert figures["matinee_redis_up",] == 0 and ("matinee_records_total",) not in figures
        assert figures["matinee_ratings",] == 1

        os.kill(pid, signal.SIGKILL)
        service.process.wait(60)
        found = at("broken", doctor(*asking, "--data", data)[0])
        assert "nothing answers" in found["service"] and "killed or crashed" in found["redis"]

        for file in data.glob("redis/appendonlydir/*.incr.aof"):
            file.write_bytes(b"*1\r\nnot a command\r\n" + file.read_bytes())
        assert service.launch().process.wait(60) == 1
        assert "-check-aof --fix" in at("broken", examined(data=str(data)))["redis"]
