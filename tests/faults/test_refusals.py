"""What stops the service, with its cause and its way out."""

import json

import pytest
import redis
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ConfigResource

from dev.redis import NativeRedis
from matinee.store.keys import Keys
from tests.faults.support import Admin, done, refusal
from tests.service.support import exported, rating


@pytest.fixture
def admin(broker):
    return Admin(broker)


def ratings(user, count):
    return [json.dumps(rating(user, f"m{item}")) for item in range(count)]


def users(service):
    service.settle()
    return sorted(user for user, _ in exported(service))


def test_records_lost_to_retention_or_with_their_topic(on_broker, admin, namespace):
    topic = f"{namespace}.ratings"
    with on_broker(partitions=1) as service:
        admin.send(topic, ratings("first", 3))
        service.settle()
        service.kill()

    admin.recreate(topic)
    assert "recreated" in refusal(on_broker())
    admin.send(topic, ratings("second", 5))
    line = refusal(on_broker())
    assert "recreated" in line and "MATINEE_ACCEPT_LOST_RECORDS" in line
    with on_broker(accept_lost_records=True) as service:
        assert users(service) == ["first"] * 3 + ["second"] * 5
        # A repair must not drop what only the store still holds.
        assert service.post("/v1/verify", log=True, repair=True)["found"] == 0

    admin.send(topic, ratings("third", 4))
    done(admin.delete_records([TopicPartition(topic, 0, 8)]))
    line = refusal(on_broker())
    assert "offsets 5 to 7" in line and "MATINEE_ACCEPT_LOST_RECORDS" in line
    with on_broker(accept_lost_records=True) as service:
        assert users(service) == ["first"] * 3 + ["second"] * 5 + ["third"]

    # Once is enough, and a running service notices too.
    service = on_broker().start()
    admin.recreate(topic)
    assert "recreated" in refusal(service)


def test_a_compacted_ratings_topic(on_broker, admin, namespace):
    admin.create(f"{namespace}.ratings", config={"cleanup.policy": "compact"})
    assert "compacted" in (line := refusal(on_broker())) and "cleanup.policy to delete" in line


def test_a_topic_with_the_brokers_defaults_is_set_to_last(on_broker, admin, namespace):
    topics = f"{namespace}.ratings", f"{namespace}.items"
    admin.create(topics[0], config={"segment.ms": "86400000"})
    admin.create(topics[1], config={"retention.ms": "999000000"})
    with on_broker(roles="api"):
        made, chosen = done(admin.describe_configs([ConfigResource("topic", t) for t in topics]))
    assert (made["retention.ms"].value, made["segment.ms"].value) == ("-1", "86400000")
    assert chosen["retention.ms"].value == "999000000"


def test_a_redis_that_may_evict(on_broker):
    with NativeRedis(settings={"maxmemory": "1gb", "maxmemory-policy": "allkeys-lru"}) as server:
        line = refusal(on_broker(redis=server.url))
    assert "may evict" in line and "noeviction" in line


def test_a_store_of_a_newer_format(on_broker, redis_url, namespace):
    with redis.Redis.from_url(redis_url) as client:
        client.hset(Keys(namespace, 1).shared("facts"), "format", 99)
        assert "format 99" in (line := refusal(on_broker())) and "upgrade matinee" in line
        assert len(client.keys(f"{namespace}:*")) == 1
