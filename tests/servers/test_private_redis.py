import os
import re
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import redis

from dev.server import wait_until
from matinee.private_redis import is_alive, private_redis
from matinee.recommender.schema.errors import MatineeError

SERVICE = """
import pathlib, signal, sys
import redis
from matinee.private_redis import private_redis

signal.signal(signal.SIGINT, signal.default_int_handler)
with private_redis(pathlib.Path(sys.argv[1])) as url:
    try:
        print(url, flush=True)
        sys.stdin.read()
    except KeyboardInterrupt:
        redis.from_url(url).set("last words", "written")
"""


@contextmanager
def service(data):
    command = [sys.executable, "-c", SERVICE, data]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        yield process, process.stdout.readline().strip()


def ask(url, *command):
    with redis.from_url(url, decode_responses=True) as client:
        return client.execute_command(*command)


def pid_of(url):
    return ask(url, "INFO")["process_id"]


@pytest.mark.parametrize("name", ["data", 'my "films" #1? 100%', "é" * 100])
def test_keeps_data_across_restarts(tmp_path, name):
    with private_redis(tmp_path / name) as url:
        ask(url, "SET", "key", "value")
        assert is_alive(url)
    assert not is_alive(url)
    with private_redis(tmp_path / name) as url:
        assert ask(url, "GET", "key") == "value"


@pytest.mark.parametrize("name", ["d", "long" * 40])
def test_is_durable_and_closed_to_other_users(tmp_path, name):
    folder = tmp_path / name / "redis"
    folder.mkdir(mode=0o755, parents=True)
    with private_redis(folder.parent) as url, redis.from_url(url) as client:
        settings = client.config_get()
        assert (settings["appendonly"], settings["appendfsync"]) == ("yes", "always")
        assert settings["maxmemory-policy"] == "noeviction"
        assert psutil.Process(pid_of(url)).net_connections("inet") == []
        for private in (folder, Path(settings["unixsocket"]).parent):
            assert stat.S_IMODE(private.stat().st_mode) == 0o700


def test_two_services_cannot_open_one_folder(tmp_path):
    with service(tmp_path) as (_, url):
        refusal = f"Another matinee is using {re.escape(str(tmp_path))}"
        with pytest.raises(MatineeError, match=refusal), private_redis(tmp_path):
            pass
        assert ask(url, "PING")


def test_ctrl_c_lets_the_service_finish_first(tmp_path):
    with service(tmp_path) as (process, url):
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 0
        assert not is_alive(url)
    with private_redis(tmp_path) as url:
        assert ask(url, "GET", "last words") == "written"


def test_dies_with_a_killed_service(tmp_path):
    with service(tmp_path) as (process, url):
        process.kill()
        wait_until(lambda: not is_alive(url), "Redis to follow its service", 30)


def test_the_next_start_waits_for_the_redis_of_a_killed_service(tmp_path):
    with service(tmp_path) as (process, url):
        ask(url, "SET", "key", "value")
        first = pid_of(url)
        process.kill()
    with private_redis(tmp_path) as url:
        assert pid_of(url) != first
        assert ask(url, "GET", "key") == "value"


def test_starts_after_a_kill_in_mid_write(tmp_path):
    with private_redis(tmp_path) as url:
        ask(url, "SET", "key", "acknowledged")
        os.kill(pid_of(url), signal.SIGKILL)
        wait_until(lambda: not is_alive(url), "the kill to be noticed", 30)
    [changelog] = tmp_path.rglob("*.incr.aof")
    with changelog.open("ab") as file:
        file.write(b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$4\r\nto")
    with private_redis(tmp_path) as url:
        assert ask(url, "GET", "key") == "acknowledged"


def test_damaged_data_is_reported_and_left_alone(tmp_path):
    with private_redis(tmp_path) as url:
        ask(url, "SET", "key", "value")
    [changelog] = tmp_path.rglob("*.incr.aof")
    damaged = b"noise\r\n" + changelog.read_bytes()
    changelog.write_bytes(damaged)
    with pytest.raises(MatineeError, match=r"did not start.*redis\.log"), private_redis(tmp_path):
        pass
    assert changelog.read_bytes() == damaged


def test_a_file_is_no_data_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(MatineeError, match="Cannot keep data"), private_redis(tmp_path / "file"):
        pass
