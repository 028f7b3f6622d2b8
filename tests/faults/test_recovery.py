"""What the service comes back from, and what it answers meanwhile."""

import asyncio
import json
import time

import pytest

from dev.faults.kinds import frozen
from dev.redis import NativeRedis
from dev.server import wait_until
from dev.service import Service
from matinee.recommender.schema.query import ItemList
from matinee.store.connection import Connection
from matinee.store.database import Store
from matinee.streams.admin import REPLY_TOPICS
from tests.faults.support import Admin, done
from tests.service.support import consume, exported, ids, rating, small_world, stored, unique


@pytest.fixture(scope="module")
def server():
    with NativeRedis() as server:
        yield server


@pytest.fixture(scope="module")
def service(broker, server):
    settings = {"namespace": unique(), "scale": "0:10", "auto_retrain": False}
    with Service(kafka=broker.address, redis=server.url, **settings) as service:
        catalogue, events = small_world()
        service.post("/v1/items", catalogue)
        service.post("/v1/events", [*events, rating("fan", "m1", 9.5, 1.6e9)], wait=True)
        yield service


def with_store(service, action):
    async def act():
        redis = Connection(service.settings["redis"])
        try:
            return await action(await Store.open(redis, service.namespace, 8))
        finally:
            await redis.close()

    return asyncio.run(act())


def test_an_empty_redis_is_rebuilt_with_its_scale_first(service, server):
    before = exported(service)
    service.stop()
    server.ask("FLUSHALL")
    del service.settings["scale"]
    status = service.start().settle()
    assert (status["scale"], status["rejected"]) == ([0, 10], 0)
    assert exported(service) == before and before["fan", "m1"][0] == 9.5
    assert service.post("/v1/verify", log=True)["differences"] == []


def test_a_frozen_writer_cannot_put_an_old_or_forgotten_list_back(service):
    service.settle()
    heads = with_store(service, lambda store: store.changelog.heads())
    service.post("/v1/events", rating("u1", ids(stored(service, "recs:u1"))[0]), wait=True)
    service.call("DELETE", "/v1/users", user="u2")

    async def wake(store):
        keys, old = store.keys, ItemList([], "frozen", 0, 0.0)
        writes = [
            (keys.user_lists + user, heads[keys.shard(user)] + heads[-1], old)
            for user in (b"u1", b"u2", b"unguarded")
        ]
        await store.lists.write(writes, time.time() + 60)

    with_store(service, wake)
    assert stored(service, "recs:u1")["source"] != "frozen"
    assert stored(service, "recs:u2") is None
    assert stored(service, "recs:unguarded")["source"] == "frozen"


def test_lists_that_alone_were_lost_in_a_restart_are_written_again(service, server):
    service.call("DELETE", "/v1/users", user="u3")
    lists = f"{service.namespace}:recs:"
    with frozen(service.process.pid):
        server.ask("RENAME", f"{lists}u4", f"{lists}u3")
        server.stop()
        server.start()
    wait_until(lambda: stored(service, "recs:u4") and not stored(service, "recs:u3"), "the lists")


def test_a_write_is_answered_with_503_while_a_server_is_down(service, server, broker):
    def write():
        reply = service.http.post("/v1/events?wait=true", json=rating("u5", "m0"), timeout=60)
        return reply.status_code, reply.json().get("error", "")[:5]

    server.kill()
    assert write() == (503, "Redis")
    wait_until(lambda: service.http.get("/healthz").status_code == 503, "ill health")
    server.start()
    with frozen(broker.pid):
        assert write() == (503, "Kafka")
    wait_until(lambda: write() == (200, ""), "a write")
    service.ready()


def test_reply_topics_are_created_up_to_a_limit(service, broker):
    admin, replies = Admin(broker), f"{service.namespace}.replies"

    def ask(name):
        request = json.dumps({"id": name, "reply_to": f"{replies}.{name}"})
        admin.send(f"{service.namespace}.requests", [request])

    others = [f"{replies}.{number}" for number in range(REPLY_TOPICS - 1)]
    admin.create(*others)
    ask("last")
    wait_until(lambda: f"{replies}.last" in admin.names(), "the reply topic")
    ((_, answer),) = consume(broker.address, f"{replies}.last", len)
    assert len(answer["items"]) == 10
    ask("over")
    ((key, answer),) = consume(broker.address, replies, len)
    assert key == b"over" and f"at most {REPLY_TOPICS}" in answer["error"]
    assert f"{replies}.over" not in admin.names()
    done(admin.delete_topics(others))


def test_lists_are_written_although_their_versions_outlived_a_stream(service):
    async def lose_the_catalogues_stream(store):
        # As when one node of a cluster is emptied; the offsets stay, so nothing refills it.
        progress, stream = (store.keys.of_stream(8, name) for name in ("progress", "stream"))
        await store.redis.run([("HDEL", progress, "head"), ("DEL", stream)])

    service.settle()
    with_store(service, lose_the_catalogues_stream)
    first = ids(stored(service, "recs:u6"))[0]
    service.post("/v1/events", rating("u6", first))
    wait_until(lambda: first not in ids(stored(service, "recs:u6")), "the list", 60)
