"""The embedded mode's own Redis: durable, and reachable by this user alone."""

import fcntl
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote

from matinee import programs, redis_programs
from matinee.recommender.schema.errors import MatineeError

_SCHEME = "unix://"
_LONGEST_SOCKET_PATH = 100
_SECONDS_FOR_LAST_REDIS_TO_EXIT = 30
_SETTINGS = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    # A write cut short by a kill was never acknowledged, so dropping it loses nothing.
    "aof-load-truncated": "yes",
    "maxmemory-policy": "noeviction",
    "save": "",
}


@contextmanager
def private_redis(data: Path) -> Iterator[str]:
    """Runs a Redis that keeps its files in `data`/redis, and yields its URL once it has loaded."""
    folder = data.absolute() / "redis"
    with ExitStack() as stack:
        try:
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)
            service_lock = stack.enter_context(open(folder / "service.lock", "w"))
            server_lock = stack.enter_context(open(folder / "server.lock", "w"))
            if not id_of(data):
                (folder / "id").write_text(secrets.token_hex(8))
        except OSError as error:
            raise MatineeError(
                f"Cannot keep data in {data}: {error.strerror}. Choose another --data folder."
            ) from error
        if not _lock(service_lock, seconds=0):
            raise MatineeError(
                f"Another matinee is using {data}. Stop it, or choose another --data folder."
            )
        # Redis inherits this lock, so that one whose service was killed a moment ago has
        # finished with the files before the next one opens them.
        if not _lock(server_lock, seconds=_SECONDS_FOR_LAST_REDIS_TO_EXIT):
            raise MatineeError(f"An earlier redis-server is still using {data}. Stop it first.")

        address = folder / "redis.sock"
        if len(os.fsencode(address)) > _LONGEST_SOCKET_PATH:
            # Not TMPDIR, which can be too long as well.
            short = tempfile.TemporaryDirectory(prefix="matinee-", dir="/tmp")
            address = Path(stack.enter_context(short)) / address.name

        program = redis_programs.choose(folder)
        command = [str(program.path), "--unixsocket", str(address)]
        for name, value in _SETTINGS.items():
            command += [f"--{name}", value]
        log = folder / "redis.log"
        server = stack.enter_context(programs.running(command, folder, log, [server_lock.fileno()]))
        _wait_until_loaded(server, str(address), log)
        redis_programs.record(folder, program)
        yield _SCHEME + quote(str(address))


def id_of(data: Path) -> str:
    """Tells this Redis folder from an earlier one in its place. Empty before its first start."""
    try:
        return (data / "redis" / "id").read_text(errors="replace")
    except OSError:
        return ""


def is_alive(url: str) -> bool:
    """Whether the private Redis at `url` still runs. Never blocks: a busy one counts as alive."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        try:
            connection.connect(unquote(url.removeprefix(_SCHEME)))
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


def _lock(file: IO[str], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)


def _wait_until_loaded(server: subprocess.Popen[bytes], address: str, log: Path) -> None:
    # No deadline: loading takes as long as the data is large.
    while not _answers_ping(address):
        if server.poll() is not None:
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise MatineeError(f"The private Redis did not start: {last_line} (see {log})")
        time.sleep(0.01)


def _answers_ping(address: str) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        try:
            connection.connect(address)
            connection.sendall(b"PING\r\n")
            return connection.recv(64).startswith(b"+PONG")
        except OSError:
            return False
