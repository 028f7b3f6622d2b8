"""Which Redis or Valkey runs a data folder. Each writes files that many others cannot read."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from matinee import programs
from matinee.recommender.schema.errors import MatineeError

_COMMANDS = ("valkey-server", "redis-server")
_RECORD = "program.json"
_OLDEST = (7, 0)
# Valkey began as a copy of this Redis, and reads the files of no later one.
_FORK = (7, 2)


class Release(msgspec.Struct, frozen=True):
    """`series` is the major and minor version. The files' format is fixed within one."""

    name: Literal["Redis", "Valkey"]
    series: tuple[int, int]

    def __str__(self) -> str:
        return f"{self.name} {self.series[0]}.{self.series[1]}"

    def reads(self, writer: "Release") -> bool:
        if self.name == writer.name:
            return self.series >= writer.series
        return self.name == "Valkey" and writer.series <= _FORK


# Valkey, for its BSD licence.
PINNED = Release("Valkey", (9, 1))


@dataclass(frozen=True)
class Installed:
    release: Release
    path: Path


class _Record(msgspec.Struct):
    release: Release
    path: str


def choose(folder: Path) -> Installed:
    """The program for this Redis folder, fetched if need be."""
    writer = writer_of(folder)
    if writer:
        usable = readers(folder, writer)
        preferred = [program for program in usable if program.release.name == writer.name]
    else:
        usable = _everywhere()
        preferred = _examined([path for name in _COMMANDS for path in programs.on_path(name)])
        preferred.sort(key=lambda program: program.release.name != PINNED.name)
    if preferred:
        return preferred[0]
    try:
        return fetch(writer or PINNED)
    except (MatineeError, OSError) as error:
        if usable:
            return usable[0]
        remedy = "Put Valkey, or Redis 7 or later, on PATH"
        if writer:
            remedy = f"{folder} was written by {writer}: put that or a later {writer.name} on PATH"
        raise MatineeError(f"{error}. {remedy}.") from error


def record(folder: Path, program: Installed) -> None:
    """Note the program that has loaded the folder, and will now write to it."""
    # On a full disk the folder's own files still tell.
    with contextlib.suppress(OSError):
        draft = folder / f"{_RECORD}.new"
        draft.write_bytes(msgspec.json.encode(_Record(program.release, str(program.path))))
        draft.replace(folder / _RECORD)


def writer_of(folder: Path) -> Release | None:
    """The latest release to have written to the folder. None for a new one.

    One release writes the base file, and any that can read it may have appended since.
    """
    recorded = _recorded(folder)
    served = b"ready to accept" in _start_of(folder / "redis.log").lower()
    writer = _writer_of_base(folder)
    for later in (recorded.release if recorded else None, last_started(folder) if served else None):
        if later and (not writer or later.reads(writer)):
            writer = later
    return writer


def last_started(folder: Path) -> Release | None:
    """The release that last tried to open the folder, whether or not it could."""
    return _release(rb"(Redis|Valkey) version=(\d+)\.(\d+)", _start_of(folder / "redis.log"))


def readers(folder: Path, writer: Release) -> list[Installed]:
    """The installed programs that can read the folder, the nearest to its writer first."""
    recorded = _recorded(folder)
    found = _examined([Path(recorded.path)] if recorded else []) + _everywhere()
    return sorted(
        (program for program in found if program.release.reads(writer)),
        key=lambda program: (program.release.name != writer.name, program.release.series),
    )


def fetch(release: Release) -> Installed:
    """conda-forge's build of this release or, if it has none, of a later one."""
    package, (major, minor) = f"{release.name.lower()}-server", release.series
    try:
        folder = programs.fetched(package, f"{major}.{minor}.*")
    except MatineeError:
        if release == PINNED:
            raise
        folder = programs.fetched(package, f">={major}.{minor}")
    for program in _examined([folder / package]):
        return program
    raise MatineeError(f"{folder / package} does not run: delete {folder.parent} to fetch it again")


def _everywhere() -> list[Installed]:
    return _examined([path for name in _COMMANDS for path in programs.installed(name)])


def _examined(paths: list[Path]) -> list[Installed]:
    """Those that run and are new enough. A file's name says little: Valkey installs both."""
    found = []
    for path in paths:
        # Valkey 7 calls itself just "Server".
        text = re.sub("^Server", "Valkey server", programs.version_text(path))
        release = _release(rb"(Redis|Valkey) server v=(\d+)\.(\d+)", text.encode())
        if release and release.series >= _OLDEST:
            found.append(Installed(release, path))
    return found


def _recorded(folder: Path) -> _Record | None:
    try:
        return msgspec.json.decode(_start_of(folder / _RECORD), type=_Record)
    except ValueError:
        return None


def _writer_of_base(folder: Path) -> Release | None:
    files = folder / "appendonlydir"
    base = re.search(rb"file ([\w.]+) .*type b", _start_of(files / "appendonly.aof.manifest"))
    # The first field after the format's number is the version, behind one byte of length.
    header = _start_of(files / base[1].decode())[:64] if base else b""
    return _release(rb"(?s)(redis|valkey)-ver.(\d+)\.(\d+)", header)


def _release(pattern: bytes, text: bytes) -> Release | None:
    if not (found := re.search(pattern, text)):
        return None
    series = int(found[2]), int(found[3])
    return Release("Redis" if found[1].lower() == b"redis" else "Valkey", series)


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(2**16)
    except OSError:
        return b""
