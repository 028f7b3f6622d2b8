"""Which program runs a data folder, as others are installed and removed around it."""

import os
import shutil

import platformdirs
import pytest
import redis

from dev.server import wait_until
from matinee import programs, redis_programs
from matinee.private_redis import private_redis
from matinee.recommender.schema.errors import MatineeError
from matinee.redis_programs import PINNED, Release
from matinee.service.doctor.folder import stop_reason


@pytest.fixture(scope="module")
def real():
    """Neither can read the other's files."""
    return {
        "Redis": programs.fetched("redis-server", ">=7") / "redis-server",
        "Valkey": redis_programs.fetch(PINNED).path,
    }


class Machine:
    """An empty PATH and cache, and a conda-forge that offers the real programs while online."""

    def __init__(self, root, real):
        self.bin, self.data, self.real = root / "bin", root / "data", real
        self.folder = self.data / "redis"
        self.online, self.fetches = True, []
        self.bin.mkdir()

    def fetch(self, wanted, prefix):
        self.fetches.append(wanted)
        if not self.online:
            raise MatineeError(f"Could not fetch {wanted}")
        program = self.real[wanted.split("-")[0].title()]
        (prefix / "bin").symlink_to(program.parent)

    def install(self, name):
        """As `redis-server`, which Valkey's packages provide too."""
        self.uninstall()
        (self.bin / "redis-server").symlink_to(self.real[name])

    def uninstall(self):
        (self.bin / "redis-server").unlink(missing_ok=True)

    def start(self):
        """The program that runs the folder, and how many starts the folder remembers."""
        with private_redis(self.data) as url, redis.from_url(url) as client:
            return client.info().get("server_name", "redis").title(), client.incr("starts")

    def start_unrecorded(self, name):
        """Run the folder with this program, fit or not, and leave no record of it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        socket, log = self.bin / "sock", self.folder / "redis.log"
        options = f"--port 0 --unixsocket {socket} --appendonly yes".split()
        with programs.running([self.real[name], *options], self.folder, log) as server:
            wait_until(lambda: server.poll() or b"Ready to" in log.read_bytes(), "the server")
            if not server.poll():
                with redis.Redis(unix_socket_path=str(socket)) as client:
                    client.incr("starts")


@pytest.fixture
def machine(tmp_path_factory, real, monkeypatch):
    root = tmp_path_factory.mktemp("machine")
    machine = Machine(root, real)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: root / "cache")
    monkeypatch.setattr(programs, "_fetch", machine.fetch)
    monkeypatch.setenv("PATH", str(machine.bin))
    return machine


def test_a_new_folder_gets_the_pinned_valkey_and_keeps_it(machine):
    assert machine.start() == ("Valkey", 1)
    machine.install("Redis")
    assert machine.start() == ("Valkey", 2)
    assert machine.fetches == ["valkey-server 9.1.*"]
    assert redis_programs.writer_of(machine.folder) == PINNED


def test_a_new_folder_needs_no_network_if_a_server_is_installed(machine):
    machine.online = False
    with pytest.raises(MatineeError, match="Put Valkey, or Redis 7 or later, on PATH"):
        machine.start()
    machine.install("Redis")
    assert machine.start() == ("Redis", 1)
    assert len(machine.fetches) == 1


def test_the_recorded_program_need_not_stay_on_path(machine, monkeypatch):
    machine.install("Redis")
    machine.start()
    monkeypatch.setenv("PATH", str(machine.real["Valkey"].parent))
    assert machine.start() == ("Redis", 2) and not machine.fetches


@pytest.mark.parametrize(("first", "second"), [("Redis", "Valkey"), ("Valkey", "Redis")])
def test_a_program_that_was_replaced_is_fetched_or_asked_for(machine, first, second):
    machine.install(first)
    machine.start()
    writer = redis_programs.writer_of(machine.folder)
    machine.install(second)
    machine.online = False
    with pytest.raises(MatineeError, match=f"written by {writer}: put that or a later {first}"):
        machine.start()
    assert f"written by {writer}, which is not installed" in stop_reason(machine.data).detail
    machine.online = True
    assert machine.start() == (first, 2)
    assert machine.fetches[-1] == "{}-server {}.{}.*".format(first.lower(), *writer.series)


@pytest.mark.parametrize(("first", "second"), [("Redis", "Valkey"), ("Valkey", "Redis")])
def test_a_folder_with_no_record_is_known_by_its_files(machine, first, second):
    machine.start_unrecorded(first)
    machine.install(second)
    machine.start_unrecorded(second)
    finding = stop_reason(machine.data)
    assert f"written by {first}" in finding.detail and f"and {second}" in finding.detail
    assert "check-aof" not in finding.mend
    assert machine.start() == (first, 2)


def test_offline_a_new_folder_takes_a_redis_that_was_fetched_before(machine):
    programs.fetched("redis-server", ">=7")
    machine.online = False
    assert machine.start() == ("Redis", 1)


@pytest.mark.parametrize(
    ("header", "offered", "chosen"),
    [
        (b"redis-ver\x067.0.15", ["Valkey 9.1.0", "Redis 8.8.0", "Redis 7.0.2"], "Redis 7.0"),
        (b"redis-ver\x057.4.7", ["Redis 7.2.4", "Valkey 9.1.0", "Redis 8.0.1"], "Redis 8.0"),
        (b"redis-ver\x057.2.4", ["Redis 7.0.15", "Valkey 8.1.1"], "Valkey 8.1"),
        (b"redis-ver\x068.10.0", ["Redis 8.8.0", "Valkey 9.1.0"], None),
        (b"valkey-ver\x058.1.1", ["Redis 8.8.0", "Valkey 8.0.2", "Valkey 9.0.3"], "Valkey 9.0"),
        (None, ["Redis 6.2.6", "Redis 8.8.0", "Valkey 8.1.1"], "Valkey 8.1"),
    ],
)
def test_the_nearest_release_that_can_read_the_files(machine, monkeypatch, header, offered, chosen):
    machine.online, files = False, machine.folder / "appendonlydir"
    files.mkdir(parents=True)
    if header:
        (files / "appendonly.aof.manifest").write_text("file a.2.base.rdb seq 2 type b\n")
        (files / "a.2.base.rdb").write_bytes(b"REDIS0011\xfa\t" + header + b"\xfa")
    for release in offered:
        (machine.bin / release).mkdir()
        program = machine.bin / release / "redis-server"
        program.write_text(f"#!/bin/sh\necho {release.replace(' ', ' server v=')}\n")
        program.chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join(str(machine.bin / name) for name in offered))
    if chosen:
        assert str(redis_programs.choose(machine.folder).release) == chosen
    else:
        with pytest.raises(MatineeError, match=r"written by Redis 8\.10"):
            redis_programs.choose(machine.folder)


def test_a_later_release_that_appended_counts_as_the_writer(machine):
    machine.start_unrecorded("Redis")
    latest = redis_programs.writer_of(machine.folder)
    [base] = machine.folder.rglob("*.base.rdb")
    base.write_bytes(b"REDIS0010\xfa\tredis-ver\x067.0.15\xfa")
    assert redis_programs.writer_of(machine.folder) == latest
    (machine.folder / "redis.log").unlink()
    assert redis_programs.writer_of(machine.folder) == Release("Redis", (7, 0))
    shutil.rmtree(machine.folder)
    assert redis_programs.writer_of(machine.folder) is None
