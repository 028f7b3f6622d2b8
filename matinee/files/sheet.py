"""A file of any format as columns of text, and the bad rows found in it."""

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from matinee.files.options import FileOptions
from matinee.recommender.schema.errors import BadInput

MAX_BYTES = 2 * 2**30
# Real tables pack to a 3rd to a 30th of their size; a decompression bomb packs to a 1,000th.
MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 16 * 2**20
MAX_COLUMNS = 2_000
MAX_CELLS = 500_000_000
# A small file can span a huge, empty grid, and every cell of it would take memory.
_ALWAYS_ALLOWED_CELLS = 20_000_000
_PADDING = " \t\r\n\xa0\u202f\u3000\0"


@dataclass(eq=False)
class Sheet:
    path: Path
    options: FileOptions
    names: list[str]
    # Text, or null for an empty cell.
    columns: list[pl.Series]
    # Where each row starts in the file, counted in `unit`s from 1.
    lines: pl.Series
    unit: str = "line"
    # True where the format tells text from numbers, so that text is exactly what was meant.
    exact: bool = False
    separator: str | None = None
    # The column that holds each role, such as "user".
    roles: dict[str, int] = field(default_factory=dict, init=False)
    # For the user, about the rows that were not read as they are written.
    notes: list[str] = field(default_factory=list, init=False)
    # Bad rows, with the cause as it applies to the first of them.
    _flags: list[tuple[np.ndarray, str]] = field(default_factory=list, init=False)

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def keys(self) -> list[str]:
        return [key(name) for name in self.names]

    def cells(self, place: int | str) -> pl.Series:
        """A column, by position or role, without padding. A role that the file lacks is null."""
        if (column := self.roles.get(place) if isinstance(place, str) else place) is None:
            return pl.repeat(None, len(self), dtype=pl.String, eager=True)
        return stripped(self.columns[column]).replace("", None)

    def keep(self, rows: pl.Series) -> None:
        self.check()
        if not rows.all():
            self.columns = [column.filter(rows) for column in self.columns]
            self.lines = self.lines.filter(rows)

    def flag(self, rows: pl.Series | np.ndarray, cause: str, cells: pl.Series) -> None:
        """Marks bad rows, for `check`. `{}` in the cause stands for the row's cell."""
        bad = rows.fill_null(False).to_numpy() if isinstance(rows, pl.Series) else rows
        if bad.any():
            first = shown(cells[int(bad.argmax())] or "")
            self._flags.append((bad, cause.replace("{}", first, 1)))

    def note(self, rows: pl.Series | np.ndarray, reason: str, result: str) -> None:
        if count := rows.sum():
            self.notes.append(f"{self.path}: {reason}: {count:,} of {len(self):,} rows {result}")

    def check(self) -> None:
        """Refuses the file by its first bad row, if it has any."""
        if self._flags:
            rows, cause = min(self._flags, key=lambda flag: flag[0].argmax())
            others = np.any([bad for bad, _ in self._flags], axis=0).sum() - 1
            count = "1 other row is" if others == 1 else f"{others:,} other rows are"
            raise self.fault(int(rows.argmax()), f"{cause} ({count} bad too)" if others else cause)

    def fault(self, row: int, cause: str) -> BadInput:
        return BadInput(f"{self.path}, {self.unit} {self.lines[row]}: {cause}")


@lru_cache(maxsize=10_000)
def words(name: str) -> str:
    """A column's name in snake case, without a unit: "runTime (min)" is run_time."""
    bare = re.sub(r"(?<=\S)\s*[(\[][^()\[\]]*[)\]]\s*$", "", name[:200])
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", bare))).lower()


def key(name: str) -> str:
    """What the spellings of a name share: "User ID", user_id and userId are all userid."""
    return words(name).replace("_", "")


def stripped(cells: pl.Series) -> pl.Series:
    """Without spaces at the ends, or the NULs that pad a fixed-width field."""
    return cells.str.strip_chars(_PADDING)


def null_where(cells: pl.Series, pattern: str) -> pl.Series:
    return cells.set(cells.str.contains(pattern).fill_null(False), None)


def shown(cell: str) -> str:
    """A cell as a message quotes it: short, and on one line."""
    return repr(cell if len(cell) <= 60 else cell[:60] + "…")


def distinct(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The different cells in order of appearance, null as "", and each row's index among them."""
    cells = cells.fill_null("")
    values = cells.unique(maintain_order=True)
    return values, cells.cast(pl.Enum(values)).to_physical().cast(pl.Int32).to_numpy()


def check_shape(path: Path, rows: int, columns: int, size: int = MAX_CELLS) -> None:
    """Refuses a table too large to hold, or with far more cells than its `size` in bytes."""
    if columns > MAX_COLUMNS:
        raise BadInput(f"{path} has more than {MAX_COLUMNS:,} columns")
    if rows * columns > MAX_CELLS:
        raise BadInput(f"{path} has more than {MAX_CELLS:,} cells: split it")
    if rows * columns > max(_ALWAYS_ALLOWED_CELLS, 2 * size):
        raise BadInput(
            f"{path} spans {rows:,} rows by {columns:,} columns, nearly all empty: "
            "delete the empty ones"
        )


def check_bytes(path: Path, size: int, packed: int | None) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{path} holds more than {MAX_BYTES // 2**30} GiB: split it")
    if packed is not None and size > max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed):
        raise BadInput(
            f"{path} unpacks to more than {MAX_EXPANSION} times its size: "
            "if it is a real table, give it as a plain CSV file"
        )
