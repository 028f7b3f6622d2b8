"""Events in: from Kafka, over HTTP and from a file."""

import math
import time
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import redis
from confluent_kafka import Producer

from bench.figures import rates, seconds_of
from bench.peers import peer
from bench.workload import Workload
from dev.service import Service

_STOCK_EVENTS, _PEER_SECONDS, _POSTED_AT_ONCE = 300_000, 10, 10_000


def _settled(service: Service, ratings: int) -> None:
    while not ((status := service.get("/v1/status"))["settled"] and status["ratings"] == ratings):
        time.sleep(0.1)


def produce(producer: Producer, service: Service, loads: Iterable[Workload]) -> None:
    topic = f"{service.namespace}.ratings"
    for load in loads:
        for count, (user, record) in enumerate(load.records()):
            producer.produce(topic, record, user)
            if count % 50_000 == 0:
                producer.flush()
        producer.flush()


def uncommitted(service: Service, loads: Iterable[Workload], settings: dict) -> Producer:
    """Sends the events in a transaction, so that agents get them all at once at its commit."""
    transactional = {"transactional.id": service.namespace, "transaction.timeout.ms": 900_000}
    producer = Producer({"bootstrap.servers": service.settings["kafka"]} | transactional | settings)
    producer.init_transactions()
    producer.begin_transaction()
    produce(producer, service, loads)
    return producer


def from_kafka(service: Service, load: Workload) -> float:
    """Events a second, from the commit."""
    producer = uncommitted(service, [load], {"linger.ms": 20})
    started = time.perf_counter()
    producer.commit_transaction()
    _settled(service, len(load.events))
    return len(load.events) / (time.perf_counter() - started)


def beside_peers(rate: float, service: Service, load: Workload, events_file: Path) -> None:
    what, count = "Kafka to `settled`", min(len(load.events), _STOCK_EVENTS)
    with peer(
        "stock_faust", service.settings["kafka"], f"{service.namespace}.ratings", count
    ) as line:
        rates(what, rate, "a stock Faust agent that does nothing", float(line))
    rates(what, rate, "one Redis call for each pair", _textbook(service.settings["redis"], load))
    for model in "SLIM", "LightFM":
        with peer("rtrec", model, events_file, _PEER_SECONDS) as line:
            rates(what, rate, f"rtrec's {model}, in process", float(line))


def _textbook(url: str, load: Workload) -> float:
    """On a sample of the events, each paired with up to 25 of its user's earlier ones."""
    client, events = redis.Redis.from_url(url, db=1), load.events
    sample, spent = np.random.default_rng(0).choice(len(events), 500).tolist(), 0.0
    for at in sample:
        earlier = np.flatnonzero(events.user[:at] == events.user[at])[-25:]
        item, stars, moment = (
            column[at].item() for column in (events.item, events.rating, events.time)
        )
        for row in earlier:
            client.rpush("profile", f"{events.item[row]} {events.rating[row]} {events.time[row]}")
        started = time.perf_counter()
        for entry in client.lrange("profile", -25, -1):
            other, other_stars, other_moment = entry.split()
            alpha = math.log(math.e + abs(moment - int(other_moment)) / 60_000)
            client.hincrbyfloat(f"pairs:{item}", other, stars * float(other_stars) / alpha)
        client.rpush("profile", f"{item} {stars} {moment}")
        spent += time.perf_counter() - started
        client.delete("profile")
    client.flushdb()
    return len(sample) / spent


def over_http(fresh: Callable[[], Service], load: Workload, file: Path, kafka_rate: float) -> None:
    count = len(load.events)
    with fresh() as service:
        spent = seconds_of(lambda: service.run("import", file, "--wait"))
        assert service.get("/v1/status")["ratings"] == count
    rates("`import --wait`", count / spent, "from Kafka", kafka_rate)

    records = (record for _, record in load.records())
    bodies = list(iter(lambda: b"\n".join(islice(records, _POSTED_AT_ONCE)), b""))
    with fresh() as service:
        started = time.perf_counter()
        for body in bodies:
            service.http.post("/v1/events", content=body).raise_for_status()
        _settled(service, count)
        spent = time.perf_counter() - started
    rates("`POST /v1/events`, 10,000 at a time", count / spent, "from Kafka", kafka_rate)
