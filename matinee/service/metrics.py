"""Prometheus metrics, computed at each scrape from counts that the service keeps anyway."""

import asyncio
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from itertools import accumulate
from typing import get_args

import psutil
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from matinee.recommender.schema.status import Member
from matinee.service.watchdog import Watchdog
from matinee.settings import Role, Settings
from matinee.store.database import Store
from matinee.store.models import Report
from matinee.store.quality import Hour
from matinee.streams.lookup import Lookup
from matinee.streams.publishers import Publisher
from matinee.workers.list_writer import ListWriter
from matinee.workers.replica import Replica
from matinee.workers.waiting import if_answered

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
_DAY_SECONDS = 86_400

# One value, or a value for each value of one label.
Values = float | tuple[str, Mapping[str, float]]


class RequestMetrics:
    """HTTP requests by method, route and status. Plain lists: one thread writes, so no locks."""

    def __init__(self) -> None:
        self._statuses: defaultdict[tuple[str, str, int], int] = defaultdict(int)
        self._seconds: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._buckets: defaultdict[tuple[str, str], list[int]] = defaultdict(
            lambda: [0] * (len(_BUCKETS) + 1)
        )

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self._statuses[method, route, status] += 1
        self._seconds[method, route] += seconds
        self._buckets[method, route][bisect_left(_BUCKETS, seconds)] += 1

    def metrics(self) -> Iterator[Metric]:
        counts = CounterMetricFamily(
            "matinee_http_requests", "HTTP requests answered.", labels=["method", "route", "code"]
        )
        for (method, route, status), count in self._statuses.items():
            counts.add_metric([method, route, str(status)], count)
        times = HistogramMetricFamily(
            "matinee_http_request_duration_seconds",
            "Time taken to answer an HTTP request.",
            labels=["method", "route"],
        )
        bounds = [*map(str, _BUCKETS), "+Inf"]
        for labels, buckets in self._buckets.items():
            cumulative = list(zip(bounds, accumulate(buckets), strict=True))
            times.add_metric(labels, cumulative, self._seconds[labels])
        yield from (counts, times)


@dataclass(frozen=True)
class _Scrape(Collector):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


class Metrics:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        watchdog: Watchdog,
        replica: Replica | None,
        writer: ListWriter | None,
        lookup: Lookup | None,
        publisher: Publisher | None,
    ) -> None:
        self._settings, self._store, self._watchdog = settings, store, watchdog
        self._replica, self._writer, self._lookup = replica, writer, lookup
        self._publisher, self.requests = publisher, RequestMetrics()

    async def scrape(self) -> bytes:
        """The metrics of a server that is down are left out, and its `up` gauge is 0."""
        shared = await self._of_servers()
        return generate_latest(_Scrape([*self._of_process(), *self.requests.metrics(), *shared]))

    def _of_process(self) -> Iterator[Metric]:
        process = psutil.Process()
        about = {"version": version("matinee"), "roles": ",".join(self._settings.roles)}
        yield InfoMetricFamily("matinee_build", "This process's release and roles.", about)
        yield _metric(
            "matinee_healthy", "1 while /healthz answers 200.", not self._watchdog.problem
        )
        yield _metric("process_resident_memory_bytes", "Memory in use.", process.memory_info().rss)
        yield _metric("process_cpu_seconds_total", "CPU time used.", sum(process.cpu_times()[:2]))
        yield _metric("process_start_time_seconds", "When it started.", process.create_time())
        if self._replica:
            serving = self._replica.serving
            totals = serving.state.totals
            yield _metric("matinee_users", "Users with an event that stands.", totals["users"])
            yield _metric("matinee_ratings", "Events that stand.", totals["events"])
            yield _metric(
                "matinee_model_version", "The model that this process serves.", serving.model
            )
        if writer := self._writer:
            yield _metric("matinee_lists_written_total", "Lists written to Redis.", writer.written)
            if writer.freshness is not None:
                meaning = "Time from the latest events' sending to their lists being written."
                yield _metric("matinee_freshness_seconds", meaning, writer.freshness)
        if lookup := self._lookup:
            yield _metric("matinee_lookups_total", "Lookup requests.", ("outcome", lookup.outcomes))

    async def _of_servers(self) -> list[Metric]:
        store, publisher, now = self._store, self._publisher, time.time()
        sending = publisher.everything() if publisher else asyncio.sleep(0)
        sent, progress, members, reports, hours, outside = await asyncio.gather(
            if_answered(sending),
            if_answered(store.changelog.progress()),
            if_answered(store.membership.peek()),
            if_answered(store.models.reports()),
            if_answered(store.quality.hours(now)),
            if_answered(store.scales.outside()),
        )
        found = [_metric("matinee_redis_up", "1 if Redis answered.", progress is not None)]
        if publisher and self._settings.kafka:
            found.append(_metric("matinee_kafka_up", "1 if Kafka answered.", sent is not None))
        if progress is not None:
            records, rejected = sum(p.records for p in progress), sum(p.rejected for p in progress)
            found.append(_metric("matinee_records_total", "Records that the store took.", records))
            found.append(_metric("matinee_rejected_records_total", "Records refused.", rejected))
            meaning = "The share of recent ratings refused for the scale, once that is steady."
            share = outside.share if outside else 0
            found.append(_metric("matinee_ratings_outside_scale_ratio", meaning, share))
            if publisher and sent is not None:
                lag = publisher.lag(sent, progress)
                found.append(
                    _metric("matinee_lag_records", "Records sent and not yet applied.", lag)
                )
        if members is not None:
            found.append(_of_members(members))
        if reports is not None:
            found += _of_trainings(reports)
        if hours is not None:
            found += _of_quality([hour for hour in hours if hour.start > now - _DAY_SECONDS])
        return found


def _metric(name: str, meaning: str, values: Values) -> Metric:
    """A counter if its name ends in _total, else a gauge."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    if not isinstance(values, tuple):
        return kind(name, meaning, value=values)
    family = kind(name, meaning, labels=[values[0]])
    for label, value in values[1].items():
        family.add_metric([label], value)
    return family


def _of_members(members: list[Member]) -> Metric:
    counts = {role: sum(role in member.roles for member in members) for role in get_args(Role)}
    return _metric("matinee_processes", "Living processes with each role.", ("role", counts))


def _of_trainings(reports: list[Report]) -> Iterator[Metric]:
    """Each training, however it ends, takes the next version."""
    yield _metric("matinee_trainings_total", "Trainings.", reports[0].version if reports else 0)
    for last in reports[:1]:
        yield _metric("matinee_last_training_failed", "1 if the last one failed.", last.failed)
        yield _metric("matinee_last_training_duration_seconds", "How long it took.", last.seconds)
    for report in reports:
        if report.in_use:
            meaning = "When the model in use was trained."
            yield _metric("matinee_model_trained_timestamp_seconds", meaning, report.trained)


def _of_quality(hours: list[Hour]) -> Iterator[Metric]:
    meaning = "Likes and purchases sampled in the last 24 hours."
    yield _metric("matinee_live_likes", meaning, sum(hour.events for hour in hours))
    hits = {
        "served": sum(hour.hits for hour in hours),
        "trending": sum(hour.trending_hits for hour in hours),
    }
    yield _metric("matinee_live_hits", "Those that were on the list just before.", ("list", hits))
