"""Forgetting, merging and expiring users, with two agents and two APIs."""

import contextlib
import time

import pytest

from dev.server import wait_until
from dev.service import Service
from tests.service.support import as_exported, exported, ids, rating, small_world, stored, unique


@pytest.fixture(scope="module")
def replicas(kafka, redis_url):
    shared = {"kafka": kafka, "redis": redis_url, "namespace": unique(), "auto_retrain": False}
    services = [
        Service(**shared, roles=roles, guest_expiry=3, guest_prefix="idle-")
        for roles in ("agents,api,trainer", "agents,api")
    ]
    with contextlib.ExitStack() as stack:
        for service in services:
            stack.callback(service.launch().close)
        catalogue, events = small_world()
        services[0].ready().post("/v1/items", catalogue)
        services[1].ready().post("/v1/events", events, wait=True)
        yield services
        for service in services:
            assert service.post("/v1/verify", log=True)["differences"] == []


def everything_in(service):
    """Every key's name and value."""
    client, parts = service.redis(), []
    for key in client.scan_iter(f"{service.namespace}:*", count=10_000):
        read = {b"string": client.get, b"hash": client.hgetall, b"stream": client.xrange}
        if (kind := client.type(key)) in read:
            parts.append((key, read[kind](key)))
    return repr(parts)


def test_forget_leaves_nothing_and_a_replay_brings_nothing_back(replicas, producer):
    first, second = replicas
    history = [rating("ada", item, 5, time.time() - 5) for item in ("m1", "m4", "only-hers")]
    first.post("/v1/events", [*history, rating("ada", "m7", 5, time.time() + 3600)], wait=True)
    first.post("/v1/retrain")
    assert "only-hers" in everything_in(first)
    assert "only-hers" in ids(second.get("/v1/similar", item="m4", by="ratings", n=100))

    first.run("forget", "ada")
    for service in replicas:
        assert exported(service, "ada") == {}
        assert service.get("/v1/recommendations", user="ada")["source"] == "trending"
        assert "only-hers" not in ids(service.get("/v1/similar", item="m4", by="ratings", n=100))
    assert stored(first, "recs:ada") is None
    version = first.post("/v1/retrain")["version"]
    (models,) = first.redis().scan_iter(f"{first.namespace}:*:models", count=10_000)
    assert b"only-hers" not in first.redis().hget(models, version)
    first.redis().hdel(models, version - 1)

    producer(f"{first.namespace}.ratings", history)
    assert first.settle()["rejected"] == 0
    assert exported(first, "ada") == {}
    wait_until(lambda: "only-hers" not in everything_in(first), "the last trace to go", 60)


def test_a_guests_history_joins_the_account(replicas):
    first, second = replicas
    first.post("/v1/events", [rating("guest-9", "m1", 5, 10), rating("bo", "m4", 2, 20)], wait=True)
    merge = {"type": "merge", "from": "guest-9", "user": "bo"}
    second.post("/v1/events", [merge, rating("guest-9", "m4", 3, 30)], wait=True)
    first.settle()
    for service in replicas:
        assert exported(service, "bo") == as_exported(
            [rating("bo", "m1", 5, 10), rating("bo", "m4", 3, 30)]
        )
        assert exported(service, "guest-9") == {}
    assert stored(first, "recs:guest-9") is None
    assert "m1" not in ids(stored(first, "recs:bo"))

    first.call("DELETE", "/v1/users", user="bo")
    (profile,) = first.redis().scan_iter(f"{first.namespace}:*:profile:guest-9", count=10_000)
    assert first.redis().get(profile).endswith(b"bo") and first.redis().strlen(profile) < 40


def test_idle_guests_expire_to_nothing(replicas):
    service = replicas[0]
    events = [rating(user, "m1") for user in ("idle-1", "idle-2", "member")]
    service.post(
        "/v1/events", [*events, {"type": "merge", "from": "idle-2", "user": "cy"}], wait=True
    )
    assert stored(service, "recs:idle-1")
    wait_until(lambda: "profile:idle-1" not in everything_in(service), "the guest to go", 60)
    assert stored(service, "recs:idle-1") is None
    assert not exported(service, "idle-1")
    assert exported(service, "member") and exported(service, "cy")
