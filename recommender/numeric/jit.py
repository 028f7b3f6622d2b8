"""The one way that this package compiles a function."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import platformdirs

_MATINEE = Path(__file__).parents[2]


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`numba.njit`, cached on disk and free of the GIL. Use as `@kernel` or `@kernel(...)`."""
    if function is None:
        return partial(kernel, **options)
    # numba notices only edits to a kernel's own file, and would run stale code after an
    # upgrade changed a kernel that it calls. So the cache's name covers those too.
    folder = platformdirs.user_cache_path("matinee") / "kernels"
    config: Any = numba.config
    usual, config.CACHE_DIR = config.CACHE_DIR, str(folder / _stamp(function))
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    finally:
        config.CACHE_DIR = usual


def _stamp(function: Callable[..., Any]) -> str:
    sources = sorted(_with_imports(Path(inspect.getfile(function))))
    return hashlib.sha256(b"".join(map(_read, sources))).hexdigest()[:16]


@cache
def _with_imports(source: Path) -> frozenset[Path]:
    """The file, and every module of this package that it imports, directly or not."""
    found, waiting = set(), [source]
    while waiting:
        path = waiting.pop()
        if path in found or not path.is_file():
            continue
        found.add(path)
        for line in _read(path).decode().splitlines():
            if line.startswith("from matinee.recommender"):
                _, module, _, *names = line.replace(",", " ").split()
                base = _MATINEE.joinpath(*module.split(".")[1:])
                waiting += [base.with_suffix(".py"), *(base / f"{name}.py" for name in names)]
    return frozenset(found)


@cache
def _read(path: Path) -> bytes:
    return path.read_bytes()
