"""Memory, restarts, idling and the commands."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import psutil

from bench.figures import mebibytes, row, seconds_of
from bench.workload import Workload
from dev.service import Service


def resident(service: Service) -> int:
    return psutil.Process(service.process.pid).memory_info().rss


def peaks(read: Callable[[], list[int]], work: Callable[[], object]) -> list[int]:
    """The highest of each reading while the work runs."""
    highest, ended = read(), threading.Event()

    def watch() -> None:
        while not ended.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                highest[:] = map(max, highest, read())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        ended.set()
        watcher.join()
    return list(map(max, highest, read()))


def retrain(service: Service, trainer: Service | None = None) -> None:
    """`trainer` is the process with that role, if it is not `service`."""
    process = psutil.Process((trainer or service).process.pid)

    def training() -> list[int]:
        with suppress(psutil.NoSuchProcess):
            return [sum(child.memory_info().rss for child in process.children(recursive=True))]
        return [0]

    (peak,) = peaks(training, lambda: service.http.post("/v1/retrain", timeout=None))
    report = service.get("/v1/models")["models"][0]
    assert not report["failed"], report
    row("Retrain", f"{report['seconds']:.0f} s, {mebibytes(peak)}")


def memory(service: Service, load: Workload) -> None:
    client = service.redis()
    row("Memory: Redis", mebibytes(client.info("memory")["used_memory"]))
    row("Memory: a serving process", mebibytes(resident(service)))
    events = load.events
    for what, kind, count in (
        ("profiles, for each rating", "*:profile:", len(events) / len(events.user_ids)),
        ("a user's list", "recs:", 1),
        ("an item's list", "similar:", 1),
    ):
        keys = list(islice(client.scan_iter(f"{service.namespace}:{kind}*", count=5000), 5000))
        size = sum(client.memory_usage(key) for key in keys) / len(keys) / count
        row(f"Redis: {what}", f"{size:,.0f} bytes")


def restart(service: Service, user: str) -> None:
    service.stop()
    service.settings["roles"] = "agents,api"
    spent = seconds_of(lambda: service.start().get("/v1/recommendations", user=user))
    row("Restart to first answer", f"{spent:.1f} s")


def idle(service: Service) -> None:
    process = psutil.Process(service.process.pid)
    row("Idle", f"{process.cpu_percent(5):.1f}% of a core")


def steady(service: Service, load: Workload, seconds: float) -> None:
    """Re-ratings and queries, which leave the store as large as it was."""
    sizes = []
    users, items = load.some_users(500), load.some_items(20)
    pairs = cycle([(user, item) for item in items for user in users])
    for _ in range(3):
        until = time.monotonic() + seconds / 3
        while time.monotonic() < until:
            events = [{"user": user, "item": item, "rating": 4} for user, item in islice(pairs, 50)]
            service.post("/v1/events", events, wait=True)
            service.get("/v1/recommendations", user=events[0]["user"])
        sizes.append((resident(service), service.redis().info("memory")["used_memory"]))
    for index, what in enumerate(["a serving process", "Redis"]):
        early, late = sizes[0][index], sizes[-1][index]
        beside = f"after {seconds / 3:.0f} s: {mebibytes(early)}"
        row(f"After {seconds:.0f} s of steady load: {what}", mebibytes(late), beside, late / early)


def quick_commands(service: Service, user: str) -> None:
    bare = min(seconds_of(lambda: subprocess.run([sys.executable, "-c", ""])) for _ in range(5))
    for command in ["status"], ["recommend", user], ["--help"]:
        spent = sorted(seconds_of(lambda c=command: service.run(*c)) for _ in range(5))[2]
        row(f"`matinee {command[0]}`", f"{spent:.2f} s", f"starting Python: {bare:.2f} s")


def long_commands(service: Service, ratings: int, folder: Path, file: Path | None) -> None:
    """The offline ones run only when given a file."""
    commands = [
        ["export", "-o", folder / "export.csv"],
        ["backup", folder / "backup.gz"],
        ["verify"],
    ]
    if file:
        commands += [["evaluate", file], ["compare", file, "--trials", 1]]
    for command in commands:
        spent = seconds_of(lambda c=command: service.run(*c))
        row(f"`matinee {command[0]}`", f"{spent:.1f} s", f"{spent / ratings * 1e6:.1f} µs a rating")
