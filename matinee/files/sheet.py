"""A file of any format as columns of text, and the bad rows found in it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from matinee.recommender.schema.errors import BadInput

MAX_COLUMNS = 2_000
MAX_CELLS = 500_000_000
# A small file can span a huge, empty grid, and every cell of it would take memory.
_ALWAYS_ALLOWED_CELLS = 20_000_000
_PADDING = " \t\r\n\xa0\u202f\u3000\0"


@dataclass
class Sheet:
    path: Path
    names: list[str]
    # Text, or null for an empty cell.
    columns: list[pl.Series]
    # Where each row starts in the file, counted in `unit`s from 1.
    lines: pl.Series
    unit: str = "line"
    # True where the format tells text from numbers, so that text is exactly what was meant.
    exact: bool = False
    separator: str | None = None
    # For the user, about the rows that were not read as they are written.
    notes: list[str] = field(default_factory=list, init=False)
    _bad: np.ndarray | None = field(default=None, init=False)
    _first: tuple[int, str] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self, column: int | None) -> pl.Series:
        """A column without the spaces around its cells. One that the file lacks is all null."""
        if column is None:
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
        if not bad.any():
            return
        self._bad = bad if self._bad is None else self._bad | bad
        row = int(bad.argmax())
        if self._first is None or row < self._first[0]:
            self._first = (row, cause.replace("{}", shown(cells[row] or ""), 1))

    def note(self, rows: pl.Series | np.ndarray, reason: str, result: str) -> None:
        if count := rows.sum():
            self.notes.append(f"{self.path}: {reason}: {count:,} of {len(self):,} rows {result}")

    def check(self) -> None:
        """Refuses the file by its first bad row, if it has any."""
        if self._first is None or self._bad is None:
            return
        row, cause = self._first
        others = int(self._bad.sum()) - 1
        count = "1 other row is" if others == 1 else f"{others:,} other rows are"
        raise self.fault(row, f"{cause} ({count} bad too)" if others else cause)

    def fault(self, row: int, cause: str) -> BadInput:
        return BadInput(f"{self.path}, {self.unit} {self.lines[row]}: {cause}")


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
