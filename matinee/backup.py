"""The backup file: gzipped JSON Lines, holding a header, item patches, events and a footer."""

import gzip
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import EventType, Scale
from matinee.workers.settings import WorkerSettings

FORMAT = 2
# The settings that affect lists, without those that belong to one store.
PORTABLE_SETTINGS = [
    name
    for name in WorkerSettings.__struct_fields__
    if name not in ("namespace", "shards", "scale")
]
_LINE_BYTES = 1024 * 1024


class BackupHeader(msgspec.Struct, kw_only=True):
    matinee_backup: int = FORMAT
    scale: Scale | None
    types: dict[str, EventType]
    settings: dict[str, Any]
    items: int
    # How many lines the items take. Format 1 has one each, with no date.
    patches: int | None = None


class BackupFooter(msgspec.Struct, forbid_unknown_fields=True):
    events: int


class _Version(msgspec.Struct):
    matinee_backup: int


class Backup:
    """Opening one reads it to the end, so that a truncated or wrong file is refused at once."""

    def __init__(self, path: Path, shown_as: Path | None = None) -> None:
        self._path, name = path, shown_as or path
        try:
            lines = self._lines()
            first = last = next(lines, b"")
            if (version := msgspec.json.decode(first, type=_Version).matinee_backup) > FORMAT:
                raise BadInput(f"{name} has backup format {version}: upgrade matinee to read it")
            self.header = msgspec.json.decode(first, type=BackupHeader)
            self.patch_count, count = self.header.patches or self.header.items, 0
            for line in lines:
                count, last = count + 1, line
            self.event_count = msgspec.json.decode(last, type=BackupFooter).events
        except FileNotFoundError:
            raise BadInput(f"there is no file {name}") from None
        except (OSError, EOFError, zlib.error, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BadInput(f"{name} is not a whole matinee backup: {error}") from None
        if count != self.patch_count + self.event_count + 1:
            raise BadInput(f"{name} is not a whole matinee backup: lines are missing")

    def items(self) -> Iterator[bytes]:
        lines = islice(self._lines(), 1, 1 + self.patch_count)
        if self.header.matinee_backup > 1:
            return lines
        return (line.replace(b"{", b'{"_as_of":0,', 1) for line in lines)

    def events(self) -> Iterator[bytes]:
        start = 1 + self.patch_count
        return islice(self._lines(), start, start + self.event_count)

    def _lines(self) -> Iterator[bytes]:
        with gzip.open(self._path) as file:
            yield from iter(lambda: file.readline(_LINE_BYTES), b"")
