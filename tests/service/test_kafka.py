"""Records from another client, through real Kafka, into a single Redis and a cluster."""

import json
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, ConfigResource

from dev.server import wait_until
from dev.service import Service
from tests.service.support import (
    as_exported,
    consume,
    exported,
    ids,
    rating,
    records_of,
    small_world,
    stored,
    unique,
)


@pytest.fixture(scope="module")
def service(kafka, any_redis):
    with Service(kafka=kafka, redis=any_redis, namespace=unique(), auto_retrain=False) as service:
        catalogue, events = small_world()
        service.post("/v1/items", catalogue)
        service.post("/v1/events", events, wait=True)
        yield service
        assert service.post("/v1/verify", log=True)["differences"] == []


@pytest.fixture
def send(service, producer):
    def send(*records, topic="ratings", **options):
        producer(f"{service.namespace}.{topic}", records, **options)
        return service.settle()

    return send


@pytest.mark.parametrize("key", ["user", None], ids=["keyed", "unkeyed"])
def test_real_ratings_come_out_as_they_went_in(on_kafka, producer, films, key):
    ratings = records_of(films[1])
    with on_kafka() as service:
        producer(f"{service.namespace}.ratings", ratings, key)
        status = service.settle()
        assert (status["ratings"], status["users"], status["lag"]) == (100_004, 671, 0)
        assert exported(service) == as_exported(ratings)
        rated = {(event["user"], event["item"]) for event in ratings}
        users = films[1].user_ids
        lists = service.redis().mget([f"{service.namespace}:recs:{user}" for user in users])
        for user, raw in zip(users, lists, strict=True):
            items = ids(json.loads(raw))
            assert len(set(items)) == 20
            assert not rated & {(user, item) for item in items}


def test_an_agent_killed_in_mid_stream_loses_nothing_and_counts_nothing_twice(
    on_kafka, producer, films
):
    ratings = records_of(films[1])
    with on_kafka(roles="api") as api:
        topic = f"{api.namespace}.ratings"
        producer(topic, [b"junk", *ratings[:50_000], b"{}", *ratings[50_000:]])
        with on_kafka(roles="agents") as agent:
            wait_until(lambda: api.get("/v1/status")["records"], "the first batch")
            agent.kill()
            assert not api.get("/v1/status")["settled"]
            agent.start()
            status = api.settle()
            assert (status["ratings"], status["rejected"]) == (len(ratings), 2)
            assert exported(api) == as_exported(ratings)
            assert agent.post("/v1/verify", log=True)["differences"] == []


def test_the_newest_counts_in_any_order_and_on_any_partition(service, send):
    send(rating("late", "m1", 5, 2000), partition=3)
    send(
        rating("late", "m1", 1, 1000), rating("late", "m2", 2, "1970-01-01T01:00:00Z"), partition=7
    )
    send(rating("late", "m1", 5, 2000), rating("late", "m3", 3, 1_600_000_000_123))
    assert exported(service, "late") == {
        ("late", "m1"): (5, 2000, "rate"),
        ("late", "m2"): (2, 3600, "rate"),
        ("late", "m3"): (3, 1_600_000_000.123, "rate"),
    }


def test_at_equal_times_the_record_time_decides_and_then_the_place(service, send):
    send(rating("tie", "m1", 5, 1.5e9), partition=0, timestamp=2000)
    send(rating("tie", "m1", 1, 1.5e9), partition=5, timestamp=1000)
    send(rating("tie", "m2", 4, 1.5e9), partition=5, timestamp=1000)
    send(rating("tie", "m2", 2, 1.5e9), partition=1, timestamp=1000)
    send(rating("tie", "m3", 3), timestamp=1_400_000_000_000)
    assert exported(service, "tie") == {
        ("tie", "m1"): (5, 1.5e9, "rate"),
        ("tie", "m2"): (4, 1.5e9, "rate"),
        ("tie", "m3"): (3, 1.4e9, "rate"),
    }


def test_removals_reach_older_events_that_arrive_later(service, send):
    send(
        {"type": "unrate", "user": "gone", "item": "m1", "timestamp": 300},
        {"type": "forget", "user": "gone", "timestamp": 100},
    )
    send(rating("gone", "m1", 5, 200), rating("gone", "m2", 5, 50))
    assert exported(service, "gone") == {}
    assert stored(service, "recs:gone") is None
    send(rating("gone", "m1", 2, 400), rating("gone", "m2", 3, 150))
    assert exported(service, "gone") == as_exported(
        [rating("gone", "m1", 2, 400), rating("gone", "m2", 3, 150)]
    )


def test_ids_are_text_and_stay_text_in_keys(service, send):
    odd = "{a}*} \n:ü"
    send(
        {"user": 42, "item": 7, "rating": 1, "timestamp": 1, "extra": [{}]}, rating("42", "7", 2, 2)
    )
    send(rating("042", "7", 3, 3), rating(odd, odd, 4, 4))
    assert exported(service, "42") == {("42", "7"): (2, 2, "rate")}
    assert exported(service, "042") == {("042", "7"): (3, 3, "rate")}
    assert len(stored(service, f"recs:{odd}")["items"]) == 20
    assert stored(service, f"similar:{odd}") is not None


def test_unusable_records_are_set_aside_with_their_reasons(service, send, kafka):
    bad = {
        "malformed": b"\xff\xfe",
        "empty": None,
        "Expected `object`": b"[1]",
        "`item` is missing": b'{"user": "bad", "rating": 3}',
        "`rating` is missing": b'{"user": "bad", "item": "m1"}',
        "outside the scale": json.dumps(rating("bad", "m1", 9)).encode(),
        "unknown `type`": json.dumps(rating("bad", "m1", type="stare")).encode(),
        "year 2200": json.dumps(rating("bad", "m1", 3, time.time() * 1e6)).encode(),
        "ISO 8601": json.dumps(rating("bad", "m1", 3, "soon")).encode(),
        "bytes long": json.dumps(rating("x" * 20_000, "m1")).encode(),
        "nested": b'{"user": "bad", "x": ' + b"[" * 100_000,
    }
    before = service.settle()["rejected"]
    send(*bad.values(), rating("bad", "m2", 3, 5), partition=2)
    status = send(b'{"title": "no id"}', topic="items")
    assert status["rejected"] == before + len(bad) + 1
    assert exported(service, "bad") == {("bad", "m2"): (3, 5, "rate")}
    found = consume(kafka, f"{service.namespace}.rejected", lambda r: len(r) > before + len(bad))
    letters = [letter for _, letter in found[before:]]
    for cause, letter in zip(bad, letters, strict=False):
        assert cause in letter["reason"]
        assert (letter["topic"], letter["partition"]) == (f"{service.namespace}.ratings", 2)
        assert len(letter["value"].encode()) <= 8192
    assert letters[-1]["value"] == '{"title": "no id"}'


def test_every_compression_is_read_and_aborted_transactions_are_not(service, kafka):
    topic, codecs = f"{service.namespace}.ratings", ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        client = Producer({"bootstrap.servers": kafka, "compression.type": codec})
        client.produce(topic, json.dumps(rating("packed", codec, padding="x" * 2000)))
        client.flush(30)
    client = Producer({"bootstrap.servers": kafka, "transactional.id": unique()})
    client.init_transactions(60)
    for item, end in ("kept", client.commit_transaction), ("aborted", client.abort_transaction):
        client.begin_transaction()
        client.produce(topic, json.dumps(rating("packed", item)), partition=0)
        client.flush(30)
        end(30)
    client.begin_transaction()
    client.produce(topic, json.dumps(rating("packed", "last")), partition=0)
    client.commit_transaction(30)
    wait_until(lambda: ("packed", "last") in exported(service), "the last transaction")
    service.settle()
    assert {item for _, item in exported(service, "packed")} == {*codecs, "kept", "last"}


def test_items_are_merge_patches(service, send):
    def entry():
        return service.get("/v1/items", item="patched")["entry"]

    send(
        {
            "item": "patched",
            "title": "A",
            "year": 1999,
            "attributes": {"a": 1, "genres": ["Drama"]},
        },
        {"item": "patched", "year": None, "hidden": True, "attributes": {"a": None, "b": "x"}},
        topic="items",
    )
    attributes = {"genres": ["Drama"], "b": "x"}
    assert entry() == {"item": "patched", "title": "A", "hidden": True, "attributes": attributes}
    assert service.redis().smembers(f"{service.namespace}:hidden") == {b"patched"}
    send({"item": "patched", "deleted": True}, topic="items")
    assert stored(service, "similar:patched") is None
    send({"item": "patched", "title": "B"}, topic="items")
    assert entry() == {"item": "patched", "title": "B"}
    assert not service.redis().smembers(f"{service.namespace}:hidden")


def test_the_lookup_agent_answers_as_http_does(service, producer, kafka):
    query = {"user": "u1", "n": 5, "offset": 2, "exclude": ["m4"], "where": {"genres": ["Comedy"]}}
    requests, replies = f"{service.namespace}.requests", f"{service.namespace}.replies"
    service.settle()
    producer(requests, [{"id": "old"}], partition=0, timestamp=int(time.time() * 1000) - 90_000)
    asked = [
        b"no id",
        {"id": 1, **query},
        {"id": "own", "reply_to": f"{replies}.web-1"},
        {"id": "bad", "n": 0},
        {"id": "elsewhere", "reply_to": f"{service.namespace}.ratings"},
    ]
    producer(requests, asked, partition=0)
    answers = dict(consume(kafka, replies, lambda records: len(records) == 3))
    assert answers[b"1"]["id"] == 1
    assert answers[b"1"]["items"] == service.post("/v1/recommendations", query)["items"]
    assert "$.n" in answers[b"bad"]["error"]
    assert "reply_to" in answers[b"elsewhere"]["error"]
    ((key, own),) = consume(kafka, f"{replies}.web-1", len)
    assert (key, own["source"], len(own["items"])) == (b"own", "trending", 10)


def test_a_flood_of_lookups_is_answered_in_full(service, producer, kafka):
    replies = f"{service.namespace}.replies.flood"
    asked = [{"id": number, "n": 1, "reply_to": replies} for number in range(8000)]
    producer(f"{service.namespace}.requests", asked)
    answers = consume(kafka, replies, lambda records: len(records) == len(asked))
    assert {answer["id"] for _, answer in answers if answer["items"]} == set(range(8000))


def test_topics_are_made_to_last(service, kafka):
    admin = AdminClient({"bootstrap.servers": kafka})
    for name, partitions in ("ratings", 12), ("items", 1):
        topic = f"{service.namespace}.{name}"
        assert len(admin.list_topics(topic, timeout=30).topics[topic].partitions) == partitions
        (described,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
        retention = described.result()["retention.ms"]
        assert (retention.value, retention.source) == ("-1", 1)
        assert described.result()["cleanup.policy"].value == "delete"
