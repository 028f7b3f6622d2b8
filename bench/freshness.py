"""The time from publishing a rating to reading what it changed."""

import contextlib
import json
import math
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
GIVE_UP_SECONDS, _PAIR_SECONDS = 60, 0.3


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


def similarity_delays(api: Service, items: list[str]) -> list[float]:
    """A new user gives five stars to an item and its nearest, which must raise their similarity.

    Returns the seconds until it has, or infinity. A rise shows that the pair's own sum has come,
    since the two items' new norms alone would lower it.
    """

    def nearest(item: str) -> dict[str, float]:
        entries = api.get("/v1/similar", item=item, by="ratings")["items"]
        return {entry["item"]: entry["similarity"] for entry in entries if entry.get("similarity")}

    # No item is in two pairs, so that one probe does not move another's similarity.
    pairs, used = [], set(items)
    for item in dict.fromkeys(items):
        if other := next((other for other in nearest(item) if other not in used), None):
            pairs.append((item, other))
            used.add(other)
    waiting: dict[tuple[str, str], tuple[float, float]] = {}
    found, due = [], 0.0
    while pairs or waiting:
        if pairs and time.perf_counter() >= due:
            item, other = pair = pairs.pop()
            waiting[pair] = nearest(item).get(other, 0), time.perf_counter()
            events = [{"user": f"pair-{item}", "item": own, "rating": 5} for own in pair]
            api.post("/v1/events", events)
            due = time.perf_counter() + _PAIR_SECONDS
        for (item, other), (before, sent) in list(waiting.items()):
            risen, delay = nearest(item).get(other, 0) > before, time.perf_counter() - sent
            if risen or delay > GIVE_UP_SECONDS:
                found.append(delay if risen else math.inf)
                del waiting[item, other]
        time.sleep(0.05)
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
