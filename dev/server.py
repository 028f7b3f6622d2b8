"""What the throwaway servers share: a port, a folder, and a process that faults can hit."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, Self

from matinee import programs
from matinee.recommender.schema.errors import MatineeError

HOST = "127.0.0.1"
_ports_given: set[int] = set()


def free_port() -> int:
    """A loopback port that is free now, and that this process has not handed out before."""
    while True:
        with socket.create_server((HOST, 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise MatineeError(f"Gave up after {seconds:g} s of waiting for {what}.")
        time.sleep(0.02)


@cache
def docker_answers() -> bool:
    """Whether to use testcontainers. NATIVE_SERVERS=1 says no without asking Docker."""
    if os.environ.get("NATIVE_SERVERS"):
        return False
    import docker

    try:
        return bool(docker.from_env(timeout=5).ping())
    except (docker.errors.DockerException, OSError):
        return False


def loopback_container(image: str, inside: int, outside: int) -> Any:
    """A container, not yet started, with one port published on loopback."""
    from testcontainers.core.config import testcontainers_config
    from testcontainers.core.container import DockerContainer

    # testcontainers publishes ports on every interface, that of its clean-up container too.
    testcontainers_config.ryuk_disabled = True
    container: Any = DockerContainer(image)
    container.ports = {f"{inside}/tcp": (HOST, outside)}
    return container


class NativeServer(ABC):
    """A server process on loopback. `with` starts it, and removes its data at the end.

    After `kill()` or `stop()`, `start()` brings it back on the same port and data, with
    whatever `settings` holds by then.
    """

    _process: subprocess.Popen[bytes]

    def __init__(self, port: int | None = None, settings: dict[str, str] | None = None) -> None:
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self.settings = dict(settings or {})
        self.folder = Path(tempfile.mkdtemp(prefix="matinee-server-"))
        self.log = self.folder / "server.log"
        self._running = ExitStack()

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Writes what the server needs into its folder, and returns its command."""

    @abstractmethod
    def _ready(self) -> bool: ...

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        self.stop()
        try:
            socket.create_server((HOST, self.port)).close()
        except (OSError, OverflowError) as error:
            raise MatineeError(f"Cannot listen on {self.address}: {error}") from error
        self._process = self._running.enter_context(
            programs.running(self._prepare(), self.folder, self.log)
        )

        def serving() -> bool:
            self.check()
            return self._ready()

        wait_until(serving, f"the server on {self.address}")

    def check(self) -> None:
        """Raises, with the end of its log, if the server has exited."""
        if self._process.poll() is not None:
            ending = self.log.read_text(errors="replace")[-3000:]
            raise MatineeError(f"The server on {self.address} exited:\n{ending}")

    def stop(self) -> None:
        """A clean shutdown."""
        self._running.close()

    def kill(self) -> None:
        """A crash, by SIGKILL."""
        self._process.kill()
        self.stop()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "_process"):
            self.kill()
        shutil.rmtree(self.folder)
