"""The one way that this package compiles a function."""

import hashlib
import inspect
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import platformdirs

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from matinee\.recommender\.(\S+) import (\([^)]*|.*)", re.MULTILINE)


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
        for module, names in _IMPORT.findall(_read(path).decode()):
            base = _PACKAGE.joinpath(*module.split("."))
            for target in base, *(base / name for name in re.findall(r"\w+", names)):
                waiting += [target.with_suffix(".py"), target / "__init__.py"]
    return frozenset(found)


@cache
def _read(path: Path) -> bytes:
    return path.read_bytes()
