"""The memory and processor time of several agents, beside one agent's for the same events.

The agents have shared out the shards and taken in the catalogue before the events come, all at
once. No API process or trainer runs meanwhile.
"""

import argparse
import time
from typing import Any

from bench import footprint, ingest
from bench.deployment import PRODUCER, Deployment, add_settings
from bench.figures import heading, mebibytes, row
from bench.live import Probe
from bench.workload import SyntheticStream, usual_shape
from dev.redis import NativeRedis

# A rewrite of the append-only file forks Redis, which can double its memory under load.
NO_REWRITES = {"auto-aof-rewrite-percentage": "0"}
_FRESHNESS_SECONDS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--events", type=int, default=10_000_000, help="default: 10000000")
    parser.add_argument(
        "--model", action="store_true", help="train on the first tenth, and time the rest"
    )
    parser.add_argument("--only", action="store_true", help="leave out the run with one agent")
    add_settings(parser, "--redis", "a line of redis.conf")


def measure(options: argparse.Namespace, settings: dict[str, Any]) -> None:
    users, items = usual_shape(options.events)
    lone: dict[str, float] = {}
    for count in sorted({options.agents} if options.only else {1, options.agents}):
        heading(f"{options.events:,} ratings, {users:,} users, {items:,} items; agents: {count}")
        stream = SyntheticStream(options.events, users, items, options.seed)
        with (
            NativeRedis(settings=NO_REWRITES | dict(options.redis)) as redis,
            Deployment(
                ["agents"] * count, redis=redis.url, namespace=f"agents{count}", **settings
            ) as deployment,
        ):
            figures = _ingest(deployment, stream, options.model, lone)
            fresh = Probe(deployment.front, wait=False).during(_FRESHNESS_SECONDS)
            row("From a rating to its user's stored list", fresh)
        lone = figures


def _ingest(
    deployment: Deployment, stream: SyntheticStream, model: bool, lone: dict[str, float]
) -> dict[str, float]:
    """Prints each figure beside the lone agent's, and returns them."""
    figures, empty = {}, deployment.agent_memory()

    def report(what: str, value: float, shown: str, show: Any) -> None:
        figures[what] = value
        if lone.get(what):
            row(what, shown, f"one agent: {show(lone[what])}", value / lone[what])
        else:
            row(what, shown)

    def memory(when: str, sizes: list[int]) -> None:
        """The ratio is that of the largest."""
        above = [size - base for size, base in zip(sizes, empty, strict=True)]
        what = f"Each agent's memory above empty, {when}"
        report(what, max(above), ", ".join(map(mebibytes, above)), mebibytes)

    def seconds(what: str, value: float) -> None:
        report(what, value, f"{value:.1f} s", "{:.1f} s".format)

    row("An empty agent's memory", ", ".join(map(mebibytes, empty)))
    deployment.send_catalogue(stream.catalogue)
    memory("with the catalogue alone", deployment.agent_memory())
    if model:
        ingest.produce(deployment.producer(), deployment.front, stream.until(stream.size // 10))
        deployment.settle()
        with deployment.service("api,trainer") as trainer:
            footprint.retrain(trainer)

    count, records = stream.size - stream.made, deployment.settle()["records"]
    producer = ingest.uncommitted(deployment.front, stream.until(stream.size), PRODUCER)
    used, started = deployment.agent_seconds(), time.perf_counter()
    producer.commit_transaction()
    peaks = footprint.peaks(deployment.agent_memory, lambda: deployment.settle(records + count))
    spent, used = time.perf_counter() - started, deployment.agent_seconds() - used
    memory("at `settled`", deployment.agent_memory())
    memory("at its peak", peaks)
    seconds("The agents' processor time until `settled`", used)
    report("Kafka to `settled`", count / spent, f"{count / spent:,.0f}/s", "{:,.0f}/s".format)
    return figures
