"""`matinee serve` in a process of its own, for tests and benchmarks."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

import httpx
import redis

from dev.server import free_port, wait_until

MATINEE = [sys.executable, "-P", "-m", "matinee"]
_START_SECONDS = 180


class Service:
    """Settings are keywords, such as `kafka=` or `list_age=`. With none, it is embedded."""

    def __init__(self, **settings: Any) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="matinee-")
        self.folder = Path(self._scratch.name)
        self.log = self.folder / "service.log"
        self.settings = {"port": free_port(), "data": str(self.folder / "data"), **settings}
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        self.namespace = settings.get("namespace", "matinee")
        key = settings.get("api_key")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=1800, trust_env=False)
        self.process: subprocess.Popen[bytes]

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def environment(self) -> dict[str, str]:
        given = {name: value for name, value in self.settings.items() if value is not None}
        return {**os.environ, "MATINEE_URL": self.url} | {
            f"MATINEE_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in given.items()
        }

    def launch(self) -> Self:
        """Start it without waiting."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*MATINEE, "serve"], env=self.environment(), cwd=self.folder, stdout=log, stderr=log
            )
        return self

    def start(self) -> Self:
        return self.launch().ready()

    def ready(self) -> Self:
        def answers() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"The service ended:\n{self.log.read_text()[-4000:]}")
            with contextlib.suppress(httpx.TransportError):
                return self.http.get("/healthz", timeout=5).is_success
            return False

        wait_until(answers, "the service to answer", _START_SECONDS)
        return self

    def stop(self, how: int = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        self.process.send_signal(signal.SIGCONT)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def close(self) -> None:
        if hasattr(self, "process"):
            self.stop()
            # pytest shows this beside a failure.
            if "PYTEST_CURRENT_TEST" in os.environ:
                print(self.log.read_text()[-6000:], file=sys.stderr)
        self.http.close()
        self._scratch.cleanup()

    def call(self, verb: str, path: str, body: Any = None, /, **query: Any) -> Any:
        reply = self.http.request(verb, path, json=body, params=query)
        if not reply.is_success:
            raise RuntimeError(f"{verb} {path}: {reply.status_code} {reply.text}")
        return reply.json() if reply.content else None

    def get(self, path: str, /, **query: Any) -> Any:
        return self.call("GET", path, **query)

    def post(self, path: str, body: Any = None, /, **query: Any) -> Any:
        return self.call("POST", path, body, **query)

    def settle(self, seconds: float = 120) -> dict[str, Any]:
        status: dict[str, Any] = {}

        def settled() -> bool:
            reply = self.http.get("/v1/status")
            status.update(reply.json())
            return reply.is_success and status["settled"]

        wait_until(settled, "the service to settle", seconds)
        return status

    def run(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        """A command of the command line, pointed at this service."""
        environment = self.environment()
        environment.pop("MATINEE_SCALE", None)
        command = [*MATINEE, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"matinee {arguments[0]} failed:\n{done.stderr}")
        return done

    def redis(self) -> Any:
        """A plain client for the service's Redis."""
        url = self.settings.get("redis") or self.get("/v1/status")["redis"]
        client = redis.Redis.from_url(url)
        info: Any = client.info("cluster")
        return redis.RedisCluster.from_url(url) if info.get("cluster_enabled") else client
