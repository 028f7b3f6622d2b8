import time
from concurrent.futures import ThreadPoolExecutor

import platformdirs
import pytest

from matinee import programs


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setenv("PATH", str(tmp_path))


def put_on_path(folder, name, version_line):
    (folder / name).write_text(f"#!/bin/sh\necho '{version_line}'\n")
    (folder / name).chmod(0o755)
    return folder / name


@pytest.mark.parametrize(
    ("program", "version_line"),
    [
        (programs.REDIS, "Redis server v=7.0.15 sha=00000000:0 bits=64"),
        (programs.JAVA, "openjdk 21 2023-09-19"),
        (programs.MAVEN, "\x1b[1mApache Maven 3.8.7\x1b[m"),
    ],
)
def test_a_recent_program_on_path_is_used(tmp_path, program, version_line):
    path = put_on_path(tmp_path, program.commands[0], version_line)
    assert programs.find(program) == path


def test_an_old_redis_is_passed_over(tmp_path, monkeypatch):
    put_on_path(tmp_path, "redis-server", "Redis server v=6.2.14 bits=64")
    (tmp_path / "later").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}:{tmp_path / 'later'}")
    recent = put_on_path(tmp_path / "later", "redis-server", "Redis server v=8.0.1 bits=64")
    assert programs.find(programs.REDIS) == recent


def test_a_folder_is_filled_once_however_many_ask():
    fills = []

    def fill(folder):
        fills.append(folder)
        time.sleep(0.1)
        (folder / "file").write_text("whole")

    def read(_):
        return (programs.cached("thing", fill) / "file").read_text()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(4))) == ["whole"] * 4
    assert len(fills) == 1


def test_an_interrupted_fill_starts_afresh():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        programs.cached("thing", interrupted)
    folder = programs.cached("thing", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()
