"""Calendar dates in their usual spellings."""

import re
from datetime import date

import polars as pl

from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet, distinct

# A spreadsheet's number for 1 January 1970.
SERIAL_EPOCH = 25_569
_EPOCH = date(1970, 1, 1)
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: at for at, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b")
_PARTS = re.compile(r"[0-9]+|[^\W\d年月日]+")
_YEAR_LAST = r"^(?:[A-Za-z]+,? )?([0-9]{1,2})[-/. ]+([0-9]{1,2})[-/. ]+(?:[0-9]{2}){1,2}\b"
# More different days than five centuries hold: the rest cannot be dates.
_MOST_DAYS = 200_000


def read_days(sheet: Sheet, texts: pl.Series, cells: pl.Series, options: FileOptions) -> pl.Series:
    """Days since 1970, and null for a text that is no date.

    01/02/2024 is read in the order that the column's other dates show. Dates with dots have the
    day first everywhere.
    """
    values, rows = distinct(texts)
    first, second = (values.str.extract(_YEAR_LAST, part).cast(pl.Int32) for part in (1, 2))
    if options.dates in ("day-first", "month-first"):
        day_first = options.dates == "day-first"
    else:
        day_first, month_first = (first > 12).any(), (second > 12).any()
        if day_first == month_first:
            dotted = values.str.contains(r"[0-9]\. ?[0-9]+\.") & (not month_first)
            sheet.flag(
                ((first != second) & ~dotted).gather(rows),
                "the column does not show whether the day or the month comes first in {}: "
                "give --dates day-first or --dates month-first",
                cells,
            )
            day_first = True
    days = [_day(text, day_first) for text in values.head(_MOST_DAYS)]
    return pl.Series(days, dtype=pl.Int64).extend_constant(None, len(values) - len(days))[rows]


def _day(text: str, day_first: bool) -> int | None:
    parts = _PARTS.findall(_FILLER.sub(" ", text.lower())) if len(text) < 50 else []
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdigit():
        year, month, day = parts
    elif parts[1] in _MONTHS or (day_first and parts[0] not in _MONTHS):
        day, month, year = parts
    else:
        month, day, year = parts
    try:
        return (date(full_year(year), _MONTHS.get(month) or int(month), int(day)) - _EPOCH).days
    except (ValueError, OverflowError):
        return None


def full_year(digits: str) -> int:
    """Two digits name the latest such year up to the next one."""
    if len(digits) == 4:
        return int(digits)
    if len(digits) != 2:
        raise ValueError(digits)
    latest = date.today().year + 1
    return latest - (latest - int(digits)) % 100
