"""The time from publishing a rating to reading the list that it changed."""

import contextlib
import json
import threading
import time

import httpx
import redis
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from bench.figures import percentiles, row
from bench.peers import peer
from bench.workload import Workload
from dev.server import wait_until
from dev.service import Service

RATE, _SECONDS = 200, 8


def delays(kafka: str, client: redis.Redis, namespace: str, users: list[str]) -> list[float]:
    """Each user rates the top of their stored list; it has changed once that item is gone."""
    keys = [f"{namespace}:recs:{user}" for user in users]
    tops = [json.loads(raw)["items"][0]["item"] if raw else "any" for raw in client.mget(keys)]
    producer = Producer({"bootstrap.servers": kafka, "linger.ms": 0, "socket.nagle.disable": True})
    producer.list_topics(f"{namespace}.ratings")
    waiting: dict[bytes, tuple[str, float]] = {}

    def publish() -> None:
        started = time.perf_counter()
        for index, (user, key, item) in enumerate(zip(users, keys, tops, strict=True)):
            time.sleep(max(0, started + index / RATE - time.perf_counter()))
            waiting[key.encode()] = item, time.perf_counter()
            event = json.dumps({"user": user, "item": item, "rating": 4})
            producer.produce(f"{namespace}.ratings", event, user)
        producer.flush()

    client.config_set("notify-keyspace-events", "K$")
    found: list[float] = []
    with client.pubsub(ignore_subscribe_messages=True) as changes:
        changes.psubscribe(f"__keyspace@0__:{namespace}:recs:*")
        changes.get_message(timeout=1)
        publisher = threading.Thread(target=publish)
        publisher.start()
        while len(found) < len(users):
            key = changes.get_message(timeout=120)["channel"].partition(b":")[2]
            if key in waiting:
                item, sent = waiting[key]
                if all(entry["item"] != item for entry in json.loads(client.get(key))["items"]):
                    found.append(time.perf_counter() - sent)
                    del waiting[key]
        publisher.join()
    client.config_set("notify-keyspace-events", "")
    return found


def measure(service: Service, load: Workload) -> None:
    kafka, client, users = (
        service.settings["kafka"],
        service.redis(),
        load.some_users(RATE * _SECONDS),
    )
    bare = f"{service.namespace}-relay"
    admin = AdminClient({"bootstrap.servers": kafka})
    admin.create_topics([NewTopic(f"{bare}.ratings", 1)])[f"{bare}.ratings"].result()
    first = Producer({"bootstrap.servers": kafka})
    first.produce(f"{bare}.ratings", "{}", "first")
    first.flush()
    with peer("relay", kafka, service.settings["redis"], bare):
        relayed = f"a bare Kafka-to-Redis relay: {percentiles(delays(kafka, client, bare, users))}"

    row(
        f"Freshness at {RATE} events/s",
        percentiles(delays(kafka, client, service.namespace, users)),
        relayed,
    )
    # The caller gives up, and the training goes on.
    with contextlib.suppress(httpx.TimeoutException):
        service.http.post("/v1/retrain", timeout=2)
    wait_until(lambda: client.keys(f"{service.namespace}:*:lease"), "the training to start")
    row("The same during a retrain", percentiles(delays(kafka, client, service.namespace, users)))
