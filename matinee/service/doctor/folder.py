"""What the --data folder tells of a private Redis."""

import shutil
from pathlib import Path
from urllib.parse import quote

from matinee import private_redis, redis_programs
from matinee.service.doctor.findings import Finding, broken, ok, warning

_LOW_DISK_BYTES = 200 * 2**20
_START = "start `matinee serve` again with this --data folder"


def running_redis(data: Path) -> str | None:
    """The address of the folder's Redis, if it runs."""
    url = "unix://" + quote(str(data.absolute() / "redis" / "redis.sock"))
    return url if private_redis.is_alive(url) else None


def disk_space(data: Path) -> Finding:
    free = shutil.disk_usage(data).free
    detail = f"{free / 2**20:,.0f} MB are free for {data}"
    if free < _LOW_DISK_BYTES:
        return warning("disk", detail, "free some space: on a full disk, Redis stops")
    return ok("disk", detail)


def stop_reason(data: Path) -> Finding:
    """Read from the end of the log of the Redis that last ran there."""
    log = data / "redis" / "redis.log"
    if mismatch := _other_program(log.parent):
        return mismatch
    try:
        lines = log.read_text(errors="replace").strip().splitlines()
    except OSError as error:
        mend = "run this as the service's user, with the service's --data folder"
        return broken("redis", f"cannot read {log}: {error.strerror}", mend)
    if lines and "bye bye" in lines[-1]:
        return broken("redis", f"the private Redis under {data} was shut down", _START)
    started = any("ready to accept" in line.lower() for line in lines)
    if lines and (not started or "Exiting" in lines[-1]):
        cause = lines[-1].split(" # ", 1)[-1]
        mend = f"fix what it names (the whole log is {log}), then {_START}"
        if not started and ("append only file" in cause or "AOF" in cause):
            mend = f"copy {data} somewhere safe, {_repair(log.parent)}, then {_START}"
        return broken("redis", f"the private Redis stopped on an error: {cause}", mend)
    return broken(
        "redis",
        f"the private Redis under {data} was killed or crashed: its log ends with no shutdown",
        f"{_START}, which keeps every acknowledged write; if it recurs, check free memory",
    )


def _other_program(folder: Path) -> Finding | None:
    """To a program that cannot read them, intact files look damaged, and a repair ruins them."""
    writer, tried = redis_programs.writer_of(folder), redis_programs.last_started(folder)
    if not writer:
        return None
    detail = f"{folder} was written by {writer}"
    mend = f"{_START}, which fetches it; with no network, first put {writer} or later on PATH"
    if readers := redis_programs.readers(folder, writer):
        mend = f"{_START}, which runs {readers[0].path}"
    if tried and not tried.reads(writer):
        return broken("redis", f"{detail}, and {tried}, which last ran there, cannot read it", mend)
    return None if readers else broken("redis", f"{detail}, which is not installed", mend)


def _repair(folder: Path) -> str:
    writer = redis_programs.writer_of(folder)
    if not writer:
        return f"delete {folder} and restore a backup"
    program = redis_programs.readers(folder, writer)[0]
    tool = program.path.with_name(f"{program.release.name.lower()}-check-aof")
    return (
        f"run {tool} --fix on the .manifest file in {folder / 'appendonlydir'} (another release's"
        " redis-check-aof can ruin the files) or restore a backup"
    )
