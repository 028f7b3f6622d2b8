"""How long a live rating's list takes beside background work, and with none. Prints Markdown."""

import argparse
import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, islice

import numpy as np
import redis
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from bench.figures import heading, percentiles, row, seconds_of
from bench.workload import synthetic
from dev.kafka import throwaway_kafka
from dev.redis import throwaway_redis
from dev.service import Service

PARTS = ["hides", "sweep", "catalogue", "import"]
_ITEMS, _RATINGS_PER_USER, _AT_ONCE = 10_000, 3, 20_000
_PAUSE_SECONDS, _GIVE_UP_SECONDS = 0.05, 60
_names = (f"live{number}" for number in count())


class Probe:
    """Each call has a new user rate an item, and returns the seconds until their list is stored."""

    def __init__(self, service: Service, wait: bool) -> None:
        self._service, self._wait, self._redis = service, wait, service.redis()
        self._producer = None
        if (kafka := service.settings.get("kafka")) and not wait:
            options = {"bootstrap.servers": kafka, "linger.ms": 0, "socket.nagle.disable": True}
            self._producer = Producer(options)
            self._producer.list_topics(f"{service.namespace}.ratings")

    def __call__(self) -> float:
        service, user, started = self._service, next(_names), time.perf_counter()
        event = {"user": user, "item": "1", "rating": 4}
        if self._producer:
            self._producer.produce(f"{service.namespace}.ratings", json.dumps(event), user)
            self._producer.flush()
        else:
            service.post("/v1/events", event, wait=self._wait)
        while not self._redis.exists(f"{service.namespace}:recs:{user}"):
            assert not self._wait, "the reply came before the list"
            if time.perf_counter() > started + _GIVE_UP_SECONDS:
                break
            time.sleep(0.0005)
        return time.perf_counter() - started

    def repeat(self, going_on: Callable[[], bool]) -> str:
        times = [self()]
        while going_on():
            time.sleep(_PAUSE_SECONDS)
            times.append(self())
        return f"{percentiles(times)}, most {max(times) * 1000:.0f} ms"

    def during(self, seconds: float) -> str:
        end = time.monotonic() + seconds
        return self.repeat(lambda: time.monotonic() < end)

    def beside(self, work: Callable[[], object]) -> str:
        thread = threading.Thread(target=work)
        thread.start()
        return self.repeat(thread.is_alive)


def _bodies(records: Iterable[bytes]) -> list[bytes]:
    lines = iter(records)
    return list(iter(lambda: b"\n".join(islice(lines, _AT_ONCE)), b""))


def _send(service: Service, path: str, bodies: list[bytes]) -> None:
    for body in bodies:
        service.http.post(path, content=body).raise_for_status()


def _catalogue(size: int) -> list[bytes]:
    items = (
        {
            "item": str(n),
            "title": f"Item {n}",
            "attributes": {"kind": n % 50, "brand": f"b{n % 997}"},
        }
        for n in range(size)
    )
    return _bodies(json.dumps(item).encode() for item in items)


def _populate(service: Service, users: int) -> None:
    items = np.random.default_rng(0).integers(_ITEMS, size=users * _RATINGS_PER_USER).tolist()
    events = (
        {"user": f"u{n % users}", "item": str(item), "rating": 4, "timestamp": 1.7e9 + n}
        for n, item in enumerate(items)
    )
    _send(service, "/v1/items", _catalogue(_ITEMS))
    _send(service, "/v1/events", _bodies(json.dumps(event).encode() for event in events))
    service.settle(3600)


def hides(service: Service, users: int, seconds: int) -> None:
    probe = Probe(service, wait=False)
    quiet = probe.during(seconds)

    def hide(item: int, wait: bool = False) -> None:
        service.post("/v1/items", {"item": str(item), "hidden": True}, wait=wait)

    def keep_hiding() -> None:
        for item in range(100, 100 + seconds):
            hide(item)
            time.sleep(1)

    what = f"A rating's list beside one hide a second, {users:,} users"
    row(what, probe.beside(keep_hiding), f"no hides: {quiet}")
    row("One more hide, with `wait=true`", f"{seconds_of(lambda: hide(99, wait=True)):.2f} s")


def sweep(service: Service, users: int, seconds: int) -> None:
    """The pace of the pass over all lists that follows the import."""

    def written() -> float:
        families = text_string_to_metric_families(service.http.get("/metrics").text)
        return next(own for own in families if own.name == "matinee_lists_written").samples[0].value

    before = written()
    time.sleep(seconds)
    pace = f"{seconds / (written() - before) * 1000:.2f} ms"
    row(f"The sweep's time for each list, {users:,} users", pace, "the stated bound: 2 ms")


def catalogue(service: Service, items: int, seconds: int) -> None:
    _populate(service, 1000)
    probe, bodies = Probe(service, wait=True), _catalogue(items)
    quiet = f"before it: {probe.during(seconds)}"
    loading = probe.beside(lambda: _send(service, "/v1/items", bodies))
    row(f"A rating with `wait=true` while {items:,} items are sent", loading, quiet)
    row("The same just after", probe.during(seconds), quiet)


def an_import(service: Service, events: int, seconds: int, wait: bool) -> None:
    load = synthetic(events, 0)
    service.post("/v1/items", load.catalogue, wait=True)
    probe, bodies = Probe(service, wait), _bodies(record for _, record in load.records())
    quiet = probe.during(seconds)

    def work() -> None:
        _send(service, "/v1/events", bodies)
        service.post("/v1/settle")

    what = "A rating with `wait=true`" if wait else "A rating's list"
    row(f"{what} during an import of {events:,}", probe.beside(work), f"before it: {quiet}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, nargs="+", default=[100_000, 300_000])
    parser.add_argument("--items", type=int, default=300_000, help="in the catalogue load")
    parser.add_argument("--events", type=int, default=1_000_000, help="in the import")
    parser.add_argument("--seconds", type=int, default=20, help="of each measurement")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--embedded", action="store_true", help="with no Kafka")
    options = parser.parse_args()

    with ExitStack() as stack:
        servers = {}
        if not options.embedded:
            servers["kafka"] = stack.enter_context(throwaway_kafka())
            servers["redis"] = stack.enter_context(throwaway_redis())

        @contextmanager
        def fresh() -> Iterator[Service]:
            if servers:
                redis.Redis.from_url(servers["redis"]).flushall()
            with Service(**servers, namespace=next(_names), auto_retrain=False) as service:
                yield service

        heading(f"Live ratings beside background work, {'on Kafka' if servers else 'embedded'}")
        for users in options.users if {"hides", "sweep"} & {*options.parts} else ():
            with fresh() as service:
                _populate(service, users)
                if "sweep" in options.parts:
                    sweep(service, users, options.seconds)
                if "hides" in options.parts:
                    hides(service, users, options.seconds)
        if "catalogue" in options.parts:
            with fresh() as service:
                catalogue(service, options.items, options.seconds)
        for wait in (False, True) if "import" in options.parts else ():
            with fresh() as service:
                an_import(service, options.events, options.seconds, wait)
