"""A copy of the store's acknowledgement counters under --data, which outlives the process."""

import hashlib
import logging
import os
from pathlib import Path

import msgspec

from matinee import private_redis
from matinee.settings import Settings
from matinee.store.acknowledgements import Counts
from matinee.store.connection import database_of

log = logging.getLogger(__name__)


class Checkpoint(msgspec.Struct):
    counts: Counts = {}
    # For `doctor`, which cannot ask a private Redis that has stopped.
    loss: str | None = None


class CheckpointFile:
    """There is one for each Redis and namespace that the folder is used with."""

    def __init__(self, settings: Settings) -> None:
        data = Path(settings.data).absolute()
        server = database_of(settings.redis) if settings.redis else private_redis.id_of(data)
        name = hashlib.sha256(f"{server} {settings.namespace}".encode()).hexdigest()[:16]
        self._path = data / "checkpoints" / name
        self._warned = False

    def read(self) -> Checkpoint:
        try:
            return msgspec.json.decode(self._path.read_bytes().split(b"\n")[0], type=Checkpoint)
        except (OSError, ValueError):
            return Checkpoint()

    def write(self, checkpoint: Checkpoint) -> None:
        """In place and unsynced, as it follows every write. An old copy raises no false alarm."""
        try:
            if not self._path.parent.exists():
                self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.parent.mkdir(exist_ok=True)
            with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(msgspec.json.encode(checkpoint) + b"\n")
        except OSError as error:
            if not self._warned:
                log.warning(
                    "Cannot write %s (%s), so writes that Redis loses while this service is down"
                    " will go unnoticed: give it a --data folder that it can write",
                    self._path,
                    error.strerror,
                )
            self._warned = True
