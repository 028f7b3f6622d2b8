"""Lists out: over HTTP and from the lookup agent."""

import asyncio
import json
import re
import time
from itertools import cycle
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import uvloop
from confluent_kafka import Consumer, Producer, TopicPartition

from bench.figures import percentiles, rates, row
from bench.peers import peer
from bench.workload import Workload
from dev.server import free_port
from dev.service import Service

_CONNECTIONS, _SECONDS, _PACED_RATE, _LOOKUPS = 8, 4, 500, 8000


async def _load(
    port: int, paths: list[str], connections: int, seconds: float, rate: float | None
) -> list[float]:
    """The time of each request. At a set rate it counts from when the request was due."""
    requests = cycle(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode() for path in paths)
    times: list[float] = []
    started, issued = time.perf_counter(), 0

    async def caller() -> None:
        nonlocal issued
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (due := time.perf_counter()) < started + seconds:
            if rate:
                issued += 1
                due = started + issued / rate
                await asyncio.sleep(due - time.perf_counter())
            sent = min(due, time.perf_counter())
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            assert head.startswith(b"HTTP/1.1 200"), body
            times.append(time.perf_counter() - sent)
        writer.close()

    await asyncio.gather(*(caller() for _ in range(connections)))
    return times


def _rate(port: int, paths: list[str]) -> float:
    uvloop.run(_load(port, paths, 1, 0.5, None))
    return len(uvloop.run(_load(port, paths, _CONNECTIONS, _SECONDS, None))) / _SECONDS


def _mean(port: int, paths: list[str]) -> float:
    uvloop.run(_load(port, paths, 1, 0.3, None))
    return float(np.mean(uvloop.run(_load(port, paths, 1, 1.5, None))))


def measure(service: Service, load: Workload, events_file: Path) -> float:
    """Returns the seconds that one plain list takes."""
    port, users = service.settings["port"], load.some_users(2000)
    items = load.some_items(len(users))

    def lists(**more: object) -> list[str]:
        return [f"/v1/recommendations?{urlencode({'user': user, **more})}" for user in users]

    rate, peer_port = _rate(port, lists()), free_port()
    with peer("web", peer_port, events_file):
        rates("Fresh lists over HTTP", rate, "an empty handler", _rate(peer_port, ["/empty"]))
        folded = _rate(peer_port, [f"/implicit?user={user}" for user in users])
        rates("Fresh lists over HTTP", rate, "implicit's `recommend` with fold-in", folded)
        empty = uvloop.run(_load(peer_port, ["/empty"], _CONNECTIONS, _SECONDS, _PACED_RATE))
    paced = uvloop.run(_load(port, lists(), _CONNECTIONS, 2 * _SECONDS, _PACED_RATE))
    row(
        f"The same at {_PACED_RATE} a second",
        percentiles(paced),
        f"an empty handler: {percentiles(empty)}",
    )
    rates("The lookup agent", _lookup_rate(service, users), "HTTP", rate)

    plain, genre = _mean(port, lists()), load.catalogue[0]["attributes"]["genres"][0]
    pairs = list(zip(users, items, strict=True))
    for what, paths in {
        "`similar`": [f"/v1/similar?item={item}" for item in items],
        "`predict`": [f"/v1/predict?user={user}&item={item}" for user, item in pairs],
        "A filtered list": lists(where=json.dumps({"genres": [genre], "year": {"min": 1990}})),
        "An explained list": lists(explain="true"),
        "A diverse list": lists(diversity=0.5),
    }.items():
        own = _mean(port, paths)
        row(what, f"{own * 1000:.2f} ms", f"a plain list: {plain * 1000:.2f} ms", own / plain)
    return plain


def _lookup_rate(service: Service, users: list[str]) -> float:
    servers = {"bootstrap.servers": service.settings["kafka"]}
    producer, consumer = Producer(servers), Consumer({**servers, "group.id": "bench"})
    consumer.assign([TopicPartition(f"{service.namespace}.replies", 0, 0)])
    for count in 1, _LOOKUPS:
        started, answered = time.perf_counter(), 0
        for index, user in zip(range(count), cycle(users)):
            producer.produce(
                f"{service.namespace}.requests", json.dumps({"id": index, "user": user})
            )
        producer.flush()
        while answered < count:
            replies = consumer.consume(min(count - answered, 1000), 60)
            failures = [reply.value() for reply in replies if b'"items"' not in reply.value()]
            assert replies and not failures, failures[:1]
            answered += len(replies)
    rate = _LOOKUPS / (time.perf_counter() - started)
    consumer.close()
    return rate
