import csv
import io
import json
import time
import uuid

import numpy as np
from confluent_kafka import Consumer, TopicPartition

GENRES = ["Horror", "Comedy", "Drama"]


def unique(name="test"):
    return f"{name}{uuid.uuid4().hex[:12]}"


def rating(user, item, stars=4.0, timestamp=None, **more):
    event = {"user": str(user), "item": str(item), "rating": stars, **more}
    return event if timestamp is None else event | {"timestamp": timestamp}


def small_world(users=90, items=90):
    """Items m0, m1, ... in three genres, and users u0, u1, ... who each keep to one."""
    rng = np.random.default_rng(0)
    catalogue = [
        {
            "item": f"m{item}",
            "title": f"{GENRES[item % 3]} {item} ({1980 + item // 3})",
            "year": 1980 + item // 3,
            "attributes": {"genres": [GENRES[item % 3]]},
        }
        for item in range(items)
    ]
    events = [
        rating(f"u{user}", f"m{item}", int(rng.integers(6, 11)) / 2, 1.6e9 + step * 9000 + user)
        for user in range(users)
        for step, item in enumerate(rng.permutation(range(user % 3, items, 3))[:12])
    ]
    return catalogue, events


def records_of(table):
    columns = (table.user, table.item, table.rating, table.time // 1000)
    return [
        rating(table.user_ids[user], table.item_ids[item], stars, seconds)
        for user, item, stars, seconds in zip(*(column.tolist() for column in columns), strict=True)
    ]


def exported(service, user=None):
    """{(user, item): (rating, timestamp, type)}"""
    reply = service.http.get("/v1/export")
    assert reply.is_success
    rows = list(csv.DictReader(io.StringIO(reply.text)))
    found = {
        (row["user"], row["item"]): (
            float(row["rating"]) if row["rating"] else None,
            float(row["timestamp"]),
            row["type"],
        )
        for row in rows
    }
    assert len(found) == len(rows)
    return {key: value for key, value in found.items() if user in (None, key[0])}


def as_exported(ratings):
    """The export that these timed ratings, each of another user and item, should give."""
    return {(r["user"], r["item"]): (r["rating"], r["timestamp"], "rate") for r in ratings}


def stored(service, key):
    with service.redis() as client:
        raw = client.get(f"{service.namespace}:{key}")
    return raw and json.loads(raw)


def ids(found):
    return [entry["item"] for entry in found["items"]]


def consume(kafka, topic, enough, seconds=60):
    """The (key, JSON value) records of a one-partition topic, once `enough(records)` holds."""
    consumer = Consumer({"bootstrap.servers": kafka, "group.id": unique(), "log_level": 0})
    records, deadline = [], time.monotonic() + seconds
    try:
        consumer.assign([TopicPartition(topic, 0, 0)])
        while not enough(records):
            assert time.monotonic() < deadline, records
            if (message := consumer.poll(0.1)) is not None and not message.error():
                records.append((message.key(), json.loads(message.value())))
    finally:
        consumer.close()
    return records
