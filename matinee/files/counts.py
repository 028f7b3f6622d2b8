"""Columns that say how often something happened, and not how much it was liked."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from matinee.files.columns import QUANTITIES, key
from matinee.files.numbers import read_numbers, without_blanks
from matinee.files.options import FileOptions
from matinee.files.scales import are_whole
from matinee.files.sheet import Sheet, shown

PLAY = "play"
MOST_STARS = 10


class TypeOverride(NamedTuple):
    """Rows that become events of this type, with no stars. With no type, they are no events."""

    rows: np.ndarray
    type: str | None
    reason: str


def has_heavy_tail(values: np.ndarray) -> bool:
    """Whether the top 1% is beyond any scale of stars, and five times the median."""
    positive = values[values > 0]
    if not len(positive) or values.min() < 0:
        return False
    tail = np.quantile(positive, 0.99, method="higher")
    return bool(tail > MOST_STARS and tail >= 5 * np.median(positive))


def are_counts(values: np.ndarray) -> bool:
    """Stars with a code such as 99 among them have a heavy tail too, but of one or two values."""
    large = np.unique(values[values > MOST_STARS])
    return len(large) >= 3 and are_whole(values) and has_heavy_tail(values)


def as_counts(counts: np.ndarray, name: str, options: FileOptions) -> list[TypeOverride]:
    """For rows that have no type of their own. NaN marks the other rows."""
    return [_happened(counts, name, options), _never_happened(counts, name)]


def read_count_column(
    sheet: Sheet,
    column: int,
    types: np.ndarray,
    untyped: np.ndarray,
    counted: np.ndarray,
    options: FileOptions,
) -> list[TypeOverride]:
    """What the column says of the `counted` rows. The `untyped` ones have nothing else."""
    name, cells = sheet.names[column], sheet.cells(column)
    # Only a count's sign is used, and 1,234 has the same with either decimal mark.
    numbers = read_numbers(sheet, cells, replace(options, decimal="point"))
    counts = np.where(counted, numbers.to_numpy(), np.nan)
    unread, blank = counted & np.isnan(counts), without_blanks(cells).is_null().to_numpy()
    if not options.type:
        sheet.flag(untyped & blank, "the count is missing: fill it in, or give --type play", cells)
    needed = counted if "count" in options.columns else untyped & (options.type is None)
    sheet.flag(needed & unread & ~blank, "the count {} is not a number", cells)
    if key(name) in QUANTITIES.split():
        # A shop's log gives a quantity to orders, and 0 to every view.
        counts[~untyped & ~np.isin(types, types[counts > 0])] = np.nan
    plays = _happened(np.where(untyped, counts, np.nan), name, options)
    return [plays, _never_happened(counts, name)]


def _happened(counts: np.ndarray, name: str, options: FileOptions) -> TypeOverride:
    reason = f"{shown(name)} holds counts, not ratings"
    return TypeOverride(counts > 0, options.type or PLAY, reason)


def _never_happened(counts: np.ndarray, name: str) -> TypeOverride:
    return TypeOverride(counts <= 0, None, f"{shown(name)} is 0 or less")
