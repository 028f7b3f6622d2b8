"""One run: faults under load, then the checks that nothing was lost or counted twice."""

import contextlib
import csv
import io
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import median

from redis.exceptions import RedisClusterException, RedisError

from dev.faults.fleet import Fleet
from dev.faults.kinds import FAULTS, Fault, Scene
from dev.faults.ledger import Standing
from dev.faults.traffic import Traffic
from dev.server import wait_until
from dev.service import Service

_PATIENCE_SECONDS = 240
_USUAL_FAULT_SECONDS = 8
# Enough users that every shard, and so every list writer, is likely to get one.
_PROBES = 32


@dataclass
class Result:
    events: int
    recoveries: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    standing: int = 0
    poisoned: int = 0
    seconds: float = 0
    exits: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        faults = sum(map(len, self.recoveries.values()))
        passed = (
            f"Passed: `export` holds the {self.standing:,} events that should stand, all"
            f" {self.poisoned} poison records were rejected once, and `verify --log` is clean."
        )
        return "\n".join(
            [
                f"{self.events:,} events and {faults} faults in {self.seconds:.0f} s.",
                *([f"FAILED: {failure}" for failure in self.failures] or [passed]),
                f"Processes that exited by themselves: {len(self.exits)}.",
                *(f"- {line}" for line in self.exits),
                "",
                "| Fault | Times | Median recovery (s) | Longest (s) |",
                "| --- | ---: | ---: | ---: |",
                *(
                    f"| {name} | {len(times)} | {median(times):.1f} | {max(times):.1f} |"
                    for name, times in sorted(self.recoveries.items())
                ),
            ]
        )


def schedule(faults: int, seed: int) -> list[Fault]:
    """Every kind once, and then shuffled rounds in which each comes as often as FAULTS says."""
    rng, kinds, counts = Random(seed), list(FAULTS), list(FAULTS.values())
    chosen = rng.sample(kinds, len(kinds))
    while len(chosen) < faults:
        chosen += rng.sample(kinds, sum(counts), counts=counts)
    return chosen[:faults]


def run(fleet: Fleet, events: int, faults: Sequence[Fault], seed: int) -> Result:
    traffic = Traffic(fleet.kafka.address, fleet.topics, events, seed)
    scene, result, started = Scene(fleet, traffic, Random(seed)), Result(events), time.monotonic()
    traffic.start()
    try:
        for done, fault in enumerate(faults):
            # The events are spread over the faults that remain, at the pace so far.
            pace = (time.monotonic() - started + 3 * _USUAL_FAULT_SECONDS) / (done + 3)
            traffic.seconds = pace * (len(faults) - done + 1)
            scene.pause()
            with contextlib.contextmanager(fault)(scene):
                seconds = _recovery_seconds(fleet, traffic)
            name = fault.__name__.replace("_", " ").capitalize().replace("Api", "API")
            result.recoveries[name].append(seconds)
            print(f"{done + 1}/{len(faults)} {name}: {seconds:.1f} s", file=sys.stderr)
    finally:
        traffic.stop()
    traffic.finish()
    expected = traffic.ledger.standing()
    result.failures = list(failures(fleet, expected, traffic.poisoned))
    result.failures += user_failures(fleet.api, expected, traffic.ledger.users)
    result.standing, result.poisoned, result.exits = len(expected), traffic.poisoned, fleet.exits
    result.seconds = time.monotonic() - started
    return result


def _recovery_seconds(fleet: Fleet, traffic: Traffic) -> float:
    """Until new users, whose first ratings go to every partition, all have stored lists."""
    started, partitions = time.monotonic(), traffic.partitions()
    users = [traffic.probe(number % partitions) for number in range(max(_PROBES, partitions))]
    waiting = [f"{fleet.api.namespace}:recs:{user}" for user in users]
    with fleet.api.redis() as client:

        def listed() -> bool:
            with contextlib.suppress(RedisError, RedisClusterException):
                while waiting and client.exists(waiting[-1]):
                    waiting.pop()
            return not waiting

        wait_until(listed, "the probes' lists", _PATIENCE_SECONDS)
    return time.monotonic() - started


def failures(fleet: Fleet, expected: Standing, poisoned: int) -> Iterator[str]:
    fleet.ready()
    if (rejected := fleet.api.settle(_PATIENCE_SECONDS)["rejected"]) != poisoned:
        yield f"{rejected} records count as rejected, and {poisoned} were poison"
    if differing := sorted(expected.items() ^ exported(fleet.api).items(), key=str):
        yield f"`export` and what was sent differ in {len(differing)} rows, as in {differing[:3]}"
    for service in (*fleet.agents, fleet.api):
        verdict = service.post("/v1/verify", log=True)
        if not verdict["ok"]:
            yield f"`verify --log` found {verdict['found']}, as in {verdict['differences'][:5]}"


def user_failures(api: Service, expected: Standing, users: Iterable[str]) -> Iterator[str]:
    """Each id has the history that it should, and a stored list only if it has a history."""
    counts, wrong = Counter(user for user, _ in expected), []
    with api.redis() as client:
        for user in sorted(users):
            events = api.get("/v1/users", user=user, n=1)["events"]
            listed = client.exists(f"{api.namespace}:recs:{user}")
            if (events, listed) != (counts[user], user in counts):
                wrong.append(f"{user} has {events} events of {counts[user]}, and {listed} lists")
    if wrong:
        yield f"{len(wrong)} users have the wrong history or list, as in {wrong[:3]}"


def exported(service: Service) -> Standing:
    text = service.http.get("/v1/export").raise_for_status().text
    _, *rows = csv.reader(io.StringIO(text))
    found = {
        (user, item): (float(rating) if rating else None, round(float(seconds) * 1000), kind)
        for user, item, rating, seconds, kind in rows
    }
    assert len(found) == len(rows), "a user and item were exported twice"
    return found
