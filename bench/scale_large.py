"""A large store on Redis Cluster, with agents, an API process and a trainer.

A measurement that fails is reported, and the rest still run, since filling the store takes long.
"""

import argparse
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import httpx
import numpy as np
import psutil

from bench import footprint, freshness, ingest
from bench.deployment import Deployment, add_settings
from bench.figures import heading, mebibytes, percentiles, row, seconds_of
from bench.footprint import peaks, resident
from bench.live import Probe
from bench.scale_agents import NO_REWRITES
from bench.workload import SyntheticStream
from dev.redis import NativeRedisCluster
from dev.server import wait_until
from dev.service import Service

PARTS = ["api", "freshness", "export", "backup", "verify", "retrain"]
_METHODS, _COVERAGE_SAMPLE = ("svd", "rsvd", "coclustering"), 1000
_FRESHNESS_SECONDS, _SIMILARITY_PROBES, _START_SECONDS = 10, 20, 1800


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, default, meaning in (
        ("--events", 50_000_000, "in all"),
        ("--users", 1_000_000, "in all"),
        ("--items", 100_000, "in the catalogue"),
        ("--first", 1_000_000, "events before the first API process is measured"),
        ("--queries", 3000, "for different users, to each API process"),
    ):
        parser.add_argument(name, type=int, default=default, help=f"{meaning} (default: {default})")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="in this order")
    add_settings(parser, "--redis", "a line of redis.conf")


def measure(options: argparse.Namespace, settings: dict[str, Any]) -> None:
    stream = SyntheticStream(options.events, options.users, options.items, options.seed)
    roles = [*["agents"] * options.agents, "api", "trainer"]
    with (
        NativeRedisCluster(NO_REWRITES | dict(options.redis)) as cluster,
        Deployment(roles, redis=cluster.url, namespace="large", **settings) as deployment,
    ):
        heading(
            f"{options.events:,} ratings, {options.users:,} users, {options.items:,} items;"
            f" agents: {options.agents}, on Redis Cluster"
        )
        row("An empty agent's memory", ", ".join(map(mebibytes, deployment.agent_memory())))
        deployment.send_catalogue(stream.catalogue)
        run = _Run(deployment, cluster, stream, options.queries)
        run.fill(min(options.first, options.events))
        if "api" in options.parts:
            run.attempt("api")
        run.fill(options.events)
        for part in options.parts:
            run.attempt(part)
        run.memory("at the end")
    if run.failed:
        sys.exit(f"Failed: {', '.join(run.failed)}")


class _Run:
    """Has a method for each of PARTS."""

    def __init__(
        self,
        deployment: Deployment,
        cluster: NativeRedisCluster,
        stream: SyntheticStream,
        queries: int,
    ) -> None:
        self._deployment, self._cluster, self._stream = deployment, cluster, stream
        self._api, self._queries = deployment.front, queries
        # Those to ask about. They come from the first events, so every API process gets the same.
        self._users: list[str] = []
        self._items: list[str] = []
        self._first_api: tuple[str, int] | None = None
        self.failed: list[str] = []

    def attempt(self, part: str) -> None:
        try:
            getattr(self, part)()
        except Exception as error:
            traceback.print_exc()
            row(f"`{part}`", f"FAILED: {type(error).__name__}")
            self.failed.append(part)

    def fill(self, total: int) -> None:
        deployment, count = self._deployment, total - self._stream.made
        if not count:
            return

        def send() -> None:
            producer = deployment.producer()
            for load in self._stream.until(total):
                if not self._users:
                    self._users = load.some_users(self._queries)
                    self._items = load.some_items(_SIMILARITY_PROBES)
                ingest.produce(producer, self._api, [load])
            print(f"Sent in {time.perf_counter() - started:.0f} s", file=sys.stderr)
            deployment.settle()

        used, started = deployment.agent_seconds(), time.perf_counter()
        highest = peaks(deployment.agent_memory, send)
        spent, used = time.perf_counter() - started, deployment.agent_seconds() - used
        what = f"Making and sending {count:,} events, to `settled`"
        row(what, f"{spent:.0f} s, {count / spent:,.0f}/s", f"agents' processor time: {used:.0f} s")
        status = deployment.settle()
        row("Stored", "{ratings:,} ratings, {users:,} users, {items:,} items".format(**status))
        row("Each agent's memory at its peak", ", ".join(map(mebibytes, highest)))
        self.memory(f"at {total:,} events")

    def memory(self, when: str) -> None:
        agents, nodes = self._deployment.agent_memory(), self._cluster.nodes
        row(f"Each agent's memory {when}", ", ".join(map(mebibytes, agents)))
        row(f"The first API process's memory {when}", mebibytes(resident(self._api)))
        used = sum(node.ask("INFO", "memory")["used_memory"] for node in nodes)
        held = sum(psutil.Process(node.pid).memory_info().rss for node in nodes)
        row(f"Redis's memory {when}, on all nodes", mebibytes(used), f"resident: {mebibytes(held)}")

    @contextmanager
    def _new_api(self) -> Iterator[tuple[Service, float]]:
        """Also gives the seconds from its launch to its first personal list."""
        user = self._users[0]
        source = self._api.get("/v1/recommendations", user=user)["source"]
        assert source != self._api.get("/v1/recommendations")["source"], "the list is not personal"

        def answers() -> bool:
            assert api.process.poll() is None, api.log.read_text()[-3000:]
            with suppress(httpx.TransportError):
                reply = api.http.get("/v1/recommendations", params={"user": user})
                return reply.is_success and reply.json()["source"] == source
            return False

        with closing(self._deployment.service("api")) as api:
            started = time.perf_counter()
            api.launch()
            wait_until(answers, "a personal list", _START_SECONDS)
            yield api, time.perf_counter() - started

    def api(self, detail: str = "") -> None:
        when = f"at {self._stream.made:,} events{detail}"
        with self._new_api() as (api, seconds):
            row(f"A new API process {when}: launch to first personal list", f"{seconds:.1f} s")
            ask = partial(api.get, "/v1/recommendations")
            times = [seconds_of(partial(ask, user=user)) for user in self._users]
            size, beside = resident(api), ""
        row(f"Its lists for {len(times):,} users, one at a time", percentiles(times))
        if self._first_api:
            first_when, first_size = self._first_api
            beside = f"{(size - first_size) / 2**20:+,.0f} MiB on that {first_when}"
        self._first_api = self._first_api or (when, size)
        row("Its memory after those", mebibytes(size), beside)

    def freshness(self) -> None:
        listed = Probe(self._api, wait=False).during(_FRESHNESS_SECONDS)
        row("From a rating to its user's stored list", listed)
        delays = freshness.similarity_delays(self._api, self._items)
        seen = [delay for delay in delays if delay < np.inf]
        row(
            "From a rating to `/v1/similar?by=ratings` at the API",
            f"p50 {np.median(seen):.2f} s, most {max(seen):.2f} s" if seen else "never",
            f"{len(seen)} of {len(delays)} showed within {freshness.GIVE_UP_SECONDS} s",
        )

    def export(self) -> None:
        self._growth("export", partial(_download, "/v1/export"))

    def backup(self) -> None:
        self._growth("backup", partial(_download, "/v1/backup"))

    def verify(self) -> None:
        def check(api: Service) -> str:
            verdict = api.http.post("/v1/verify", timeout=None).raise_for_status().json()
            assert verdict["ok"], (verdict["found"], verdict["differences"][:5])
            return "no differences"

        self._growth("verify", check)

    def _growth(self, name: str, work: Callable[[Service], str]) -> None:
        """In a new process, since one that has freed memory reuses it without growing."""
        with self._new_api() as (api, _):
            before, started, outcome = _steady_memory(api), time.perf_counter(), []
            (peak,) = peaks(lambda: [resident(api)], lambda: outcome.append(work(api)))
            beside = (
                f"from {mebibytes(before)}; {time.perf_counter() - started:.0f} s, {outcome[0]}"
            )
        row(f"An API process's growth during `{name}`", mebibytes(peak - before), beside)

    def retrain(self) -> None:
        footprint.retrain(self._api, *self._deployment.with_role("trainer"))
        rated = np.random.default_rng(0).permutation(np.flatnonzero(self._stream.rated))
        sample = rated[:_COVERAGE_SAMPLE].tolist()
        for method in _METHODS:
            predict = partial(self._api.get, "/v1/predict", user=self._users[0], method=method)
            covered = np.mean([not predict(item=item)["fallback"] for item in sample])
            beside = f"a sample of {len(sample):,} of {len(rated):,}"
            row(f"Rated items that `{method}` covers", f"{covered:.1%}", beside)
        self.api(", with a model")


def _steady_memory(service: Service) -> int:
    """A process goes on loading code for a while after its first answer."""
    before = 0
    while (size := resident(service)) > before + 2**20:
        before = size
        time.sleep(2)
    return size


def _download(path: str, api: Service) -> str:
    with api.http.stream("GET", path) as reply:
        lines = sum(chunk.count(b"\n") for chunk in reply.raise_for_status().iter_bytes())
    return f"{lines:,} lines"
