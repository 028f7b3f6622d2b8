"""How much more memory this process can use, and when it gives some back."""

import ctypes
import gc
from pathlib import Path

import psutil

# A container's limit, which the system's own figure of free memory ignores.
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    free = psutil.virtual_memory().available
    for path in map(Path, _LIMITS):
        if path.is_file() and (limit := path.read_text().strip()).isdigit():
            free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def release_memory() -> None:
    """glibc keeps small freed allocations for the process until it is told otherwise."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def collect_less_often() -> None:
    """Starting makes many lasting objects and batches many short-lived ones, with few cycles."""
    gc.set_threshold(50_000, 20, 100)
