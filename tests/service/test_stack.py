"""The README's first screen and the compose file's own commands, run as they are written."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from dev import compose
from dev.server import free_port, wait_until
from dev.service import Service
from matinee.cli import app
from matinee.settings import Settings
from tests.service.support import ids, rating, stored

ROOT = Path(__file__).parents[2]
# So that `matinee` is the one that these tests run under.
PATH = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


@contextlib.contextmanager
def running(command, log, **variables):
    with log.open("wb") as output:
        environment = {**os.environ, "PATH": PATH, **variables}
        process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(log.read_text())


def test_the_first_screen_starts_rates_and_shows_the_list_change(tmp_path):
    start, calls = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[:2]
    port, log = str(free_port()), tmp_path / "demo.log"
    with running(start.split(), log, MATINEE_PORT=port) as demo:
        wait_until(
            lambda: "Still running" in log.read_text() or demo.poll() is not None, "the demo", 240
        )
        shown = [
            re.findall(r"\(\d{4}\)", part) for part in log.read_text().split("After they rate")
        ]
        assert len(shown) == 3 and all(len(years) >= 5 for years in shown)

        replies = [
            json.loads(subprocess.check_output(line.replace("8400", port), shell=True))
            for line in calls.splitlines()
        ]
        before, taken, after = replies
        assert (before["source"], taken, after["source"]) == ("trending", {"accepted": 1}, "hybrid")
        assert ids(before) != ids(after)
        assert any("Alien" in entry["title"] for entry in after["items"])

        schema = httpx.get(f"http://127.0.0.1:{port}/openapi.json", trust_env=False).json()
        assert [path for path in schema["paths"] if path not in documented("http")] == []

        started = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
        assert psutil.wait_procs(started, timeout=10)[1] == []


def documented(page):
    return (ROOT / "docs" / f"{page}.md").read_text()


def test_every_setting_and_command_is_in_the_docs():
    assert [s for s in Settings.__struct_fields__ if f"`{s}`" not in documented("settings")] == []
    commands = [command.name for command in app.registered_commands]
    assert [name for name in commands if f"`matinee {name}" not in documented("commands")] == []


def test_the_compose_services_work_together(kafka, redis_url, namespace, producer, tmp_path):
    here = {"kafka": kafka, "redis": redis_url, "namespace": namespace, "data": str(tmp_path)}
    ports = {name: free_port() for name in ("agents", "trainer", "api")}
    with contextlib.ExitStack() as stack:
        for name, port in ports.items():
            command, environment = compose.command_and_environment(name)
            environment |= {
                f"MATINEE_{k.upper()}": str(v) for k, v in {**here, "port": port}.items()
            }
            stack.enter_context(running(command, tmp_path / f"{name}.log", **environment))
        for name, port in ports.items():
            check = compose.services()[name]["healthcheck"]["test"][1:]
            check = [sys.executable, *(part.replace("8400", str(port)) for part in check[1:])]
            wait_until(lambda c=check: not subprocess.run(c, capture_output=True).returncode, name)

        assert str(tmp_path / "api-key") in (tmp_path / "api.log").read_text()
        api = Service(**here, port=ports["api"], api_key=(tmp_path / "api-key").read_text().strip())
        stack.callback(api.close)
        assert httpx.get(f"{api.url}/v1/status", trust_env=False).status_code == 401
        producer(f"{namespace}.ratings", [rating(1, "a"), rating(1, "b"), rating(2, "a")], "user")
        assert api.post("/v1/retrain")["accepted"]
        assert ids(stored(api, "recs:2")) == ["b"]


def test_the_docs_name_only_tests_and_pages_that_exist():
    named = re.findall(r"`(\S+\.py)` \| `(test_\w+)`", documented("guarantees"))
    assert len(named) > 20
    assert [t for file, t in named if f"def {t}(" not in (ROOT / file).read_text()] == []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == [], page
