"""Threads for work that is mostly in kernels, which release the GIL."""

from concurrent.futures import ThreadPoolExecutor

import joblib

# Unlike the standard library's count, it follows a container's CPU limit.
CORES: int = min(joblib.cpu_count(), 4)
POOL = ThreadPoolExecutor(CORES)
