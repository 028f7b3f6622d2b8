"""Threads for work that is mostly in kernels, which release the GIL."""

import os
from concurrent.futures import ThreadPoolExecutor

CORES = min(os.cpu_count() or 1, 4)
POOL = ThreadPoolExecutor(CORES)
