"""Time matinee through each of its interfaces, on a throwaway Kafka and Redis. Prints Markdown."""

import argparse
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import redis

from bench import footprint, freshness, ingest, serving
from bench.figures import heading, machine, row
from bench.workload import REAL_SIZE, Workload, workload
from dev.kafka import throwaway_kafka
from dev.redis import throwaway_redis
from dev.service import Service
from matinee.files import EventBatch, format_events

PARTS = ["peers", "import", "serving", "freshness", "footprint", "commands"]
_namespaces = (f"bench{number}" for number in count())


def measure(
    kafka: str, url: str, load: Workload, parts: list[str], folder: Path
) -> dict[str, float]:
    """Returns the seconds that an event and a query cost."""
    events = load.events
    arrays, file = folder / "events.npz", folder / "ratings.csv"
    columns = {
        name: getattr(events, name) for name in ("user", "item", "rating", "time", "user_ids")
    }
    np.savez(arrays, **columns)
    users, items = np.array(events.user_ids)[events.user], np.array(events.item_ids)[events.item]
    with file.open("wb") as written:
        kinds = ["rate"] * len(events)
        written.writelines(
            format_events([EventBatch(users, items, events.rating, events.time, kinds)])
        )

    @contextmanager
    def fresh():
        """With default settings, and the catalogue in place."""
        redis.Redis.from_url(url).flushall()
        with Service(kafka=kafka, redis=url, namespace=next(_namespaces)) as service:
            service.post("/v1/items", load.catalogue, wait=True)
            yield service

    heading(
        f"{load.name} ratings by {len(events.user_ids):,} users of {len(events.item_ids):,} items"
    )
    with fresh() as service:
        rate = ingest.from_kafka(service, load)
        costs = {"an event": 1 / rate}
        # Nothing else may run beside the rest: training happens only when a part asks for it.
        service.stop()
        service.settings["auto_retrain"] = False
        if "peers" in parts:
            ingest.beside_peers(rate, service, load, arrays)
        else:
            row("Kafka to `settled`", f"{rate:,.0f}/s")
        if {*parts} - {"peers", "import"}:
            costs |= _loaded(service.start(), load, parts, arrays, file)
    if "import" in parts:
        ingest.over_http(fresh, load, file, rate)
    return costs


def _loaded(service: Service, load: Workload, parts: list[str], arrays: Path, file: Path) -> dict:
    user, small = load.some_users(1)[0], len(load.events) < 2 * REAL_SIZE
    footprint.retrain(service)
    _swept(service)
    costs = {}
    if "footprint" in parts:
        footprint.idle(service)
        footprint.memory(service, load)
    if "serving" in parts:
        costs["a query"] = serving.measure(service, load, arrays)
    if "commands" in parts:
        footprint.quick_commands(service, user)
        footprint.long_commands(service, len(load.events), file.parent, file if small else None)
    if "footprint" in parts and small:
        footprint.steady(service, load, 120)
    if "freshness" in parts:
        freshness.measure(service, load)
    if "footprint" in parts:
        footprint.restart(service, user)
    return costs


def _swept(service: Service) -> None:
    """Wait until the stored lists have taken up the new model."""
    client, trained = service.redis(), service.get("/v1/models")["models"][0]
    since = trained["trained"] if trained["accepted"] else 0
    while not (keys := client.keys(f"{service.namespace}:*:swept:*")):
        time.sleep(1)
    while min(map(float, client.hvals(*keys))) < since:
        time.sleep(0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = [REAL_SIZE, 500_000, 1_000_000, 10_000_000]
    parser.add_argument("--sizes", type=int, nargs="+", default=sizes, help="100000 is real data")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="beside ingest")
    parser.add_argument("--seed", type=int, default=0, help="of the synthetic data")
    arguments = parser.parse_args()
    print(machine())
    costs = {}
    with (
        throwaway_kafka() as kafka,
        throwaway_redis() as url,
        tempfile.TemporaryDirectory() as folder,
    ):
        for size in sorted(arguments.sizes):
            load = workload(size, arguments.seed)
            costs[size] = measure(kafka, url, load, arguments.parts, Path(folder))
    if len(costs) > 1:
        *_, small, large = costs
        heading(f"From {small:,} to {large:,} ratings")
        for what, cost in costs[large].items():
            before = costs[small][what]
            row(
                f"The cost of {what}",
                f"{cost * 1e6:.1f} µs",
                f"before: {before * 1e6:.1f} µs",
                cost / before,
            )
