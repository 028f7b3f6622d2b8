"""Printing figures as the rows of a Markdown table."""

import os
import time
from collections.abc import Callable, Sequence

import numpy as np
import psutil


def machine() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return f"{os.cpu_count()} cores and {memory:.0f} GiB, shared with Kafka, Redis and the load."


def heading(text: str) -> None:
    print(
        f"\n### {text}\n\n| What | matinee | Beside | Ratio |\n| --- | ---: | --- | ---: |",
        flush=True,
    )


def row(what: str, ours: str, beside: str = "", ratio: float | None = None) -> None:
    shown = "" if ratio is None else f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.2f}×"
    print(f"| {what} | {ours} | {beside} | {shown} |", flush=True)


def rates(what: str, ours: float, name: str, theirs: float) -> None:
    row(what, f"{ours:,.0f}/s", f"{name}: {theirs:,.0f}/s", ours / theirs)


def percentiles(seconds: Sequence[float]) -> str:
    return "p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(seconds, [50, 99]) * 1000)


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
