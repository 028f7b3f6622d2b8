"""Finds the programs that matinee runs, and starts them so that none outlives it."""

import asyncio
import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from recommender.errors import MatineeError


@dataclass(frozen=True)
class Program:
    commands: tuple[str, ...]
    """Its names on PATH. conda-forge's package provides the first."""
    package: str
    oldest: int
    """The oldest major version that will do."""


REDIS = Program(("redis-server", "valkey-server"), "redis-server", 7)
JAVA = Program(("java",), "openjdk", 17)
MAVEN = Program(("mvn",), "maven", 3)


def find(program: Program) -> Path:
    """The program from PATH if it is new enough, else conda-forge's build, fetched once."""
    for command in program.commands:
        path = shutil.which(command)
        if path and _major_version(path) >= program.oldest:
            return Path(path).absolute()
    prefix = cached(f"{program.package}-{program.oldest}", lambda into: _fetch(program, into))
    return prefix / "bin" / program.commands[0]


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder in the user's cache, filled once however many processes ask at a time."""
    folder = platformdirs.user_cache_path("matinee") / "programs" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A marker, not a rename: conda packages have their folder's path written into them.
    complete = folder / ".complete"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder


@contextmanager
def running(
    command: Sequence[str | Path], folder: Path, log: Path, inherit: Sequence[int] = ()
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server in `folder` until the block ends or this process dies, even by SIGKILL.

    The server has a session of its own, so Ctrl-C in the terminal does not reach it. A shell
    beside it waits on a pipe that only we hold, and ends that session when the pipe closes.
    """
    tether = 'exec 3<&0; (read -r _ <&3; kill 0) & exec "$@" 3<&- </dev/null'
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["/bin/sh", "-c", tether, "sh", *command],
            cwd=folder,
            # Redis refuses to start under a locale that is not installed.
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=inherit,
            start_new_session=True,
            umask=0o077,
        )
    with process:
        try:
            yield process
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            try:
                process.wait(timeout=30)
            except subprocess.TimeoutExpired:
                process.kill()


def _major_version(path: str) -> int:
    answer = subprocess.run([path, "--version"], capture_output=True, text=True, errors="replace")
    version = re.search(r"(?:^|[ =])v?(\d+)", answer.stdout)
    return int(version[1]) if version and answer.returncode == 0 else 0


def _fetch(program: Program, prefix: Path) -> None:
    import rattler  # Slow to import, and needed once.

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{program.package} >={program.oldest}"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, show_progress=False)

    wanted = f"{' or '.join(program.commands)} {program.oldest}+"
    print(f"No {wanted} on PATH: fetching it from conda-forge into {prefix}", file=sys.stderr)
    try:
        # In a thread, because the caller may be inside an event loop already.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, install()).result()
    except Exception as error:  # rattler's errors share no base class.
        cause = " ".join(str(error).split())
        raise MatineeError(
            f"Could not fetch {program.package} from conda-forge ({cause}). Put {wanted} on PATH."
        ) from error
