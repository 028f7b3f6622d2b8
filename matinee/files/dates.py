"""Dates and times of day in their usual spellings.

Polars parses them. This only splits the date from the time, evens out their punctuation, and
settles whether the day or the month comes first, which no parser can tell from one cell.
"""

import polars as pl

from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet, distinct

_CLOCK = (
    r"(?i)(?:T|\b)(?<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?)"
    r"(?:\s*(?<half>[ap])\.?m\b\.?)?(?:\s*(?:Z|UTC|GMT))?"
    r"(?:\s*(?<sign>[-+])(?<hours>[0-9]{1,2}?)(?::?(?<minutes>[0-9]{2}))?\b)?(?:\s*UTC)?"
)
# Weekdays, "of" and "at", and the ends of "14th" and "Sept".
_FILLER = r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(?:of|at)\b|(\d)(?:st|nd|rd|th)\b|(sep)t\b"
_YEAR_LAST = r"^(?:[A-Za-z]+,? )?([0-9]{1,2})[-/. ]+([0-9]{1,2})[-/. ]+(?:[0-9]{2}){1,2}\b"
_HOUR_MS = 3_600_000


def read_dates(sheet: Sheet, cells: pl.Series, options: FileOptions) -> pl.Series:
    """Unix milliseconds, and null for a cell that is no date."""
    dates, rows = distinct(cells.str.replace(_CLOCK, " ").str.strip_chars())
    day_first, ambiguous = _is_day_first(dates, options)
    sheet.flag(
        ambiguous.gather(rows),
        "the column does not show whether the day or the month comes first in {}: "
        "give --dates day-first or --dates month-first",
        cells,
    )
    return _midnights(dates, day_first).gather(rows) + _times_of_day(cells)


def _is_day_first(dates: pl.Series, options: FileOptions) -> tuple[bool, pl.Series]:
    """The order that the column shows, and the dates that it leaves ambiguous."""
    first, second = (dates.str.extract(_YEAR_LAST, part).cast(pl.Int32) for part in (1, 2))
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if options.dates in ("day-first", "month-first"):
        day_first, month_first = options.dates == "day-first", options.dates == "month-first"
    # Dates with dots have the day first everywhere.
    dotted = dates.str.contains(r"[0-9]\. ?[0-9]+\.") & (not month_first)
    return day_first or not month_first, (first != second) & ~dotted & (day_first == month_first)


def _midnights(dates: pl.Series, day_first: bool) -> pl.Series:
    words = dates.str.to_lowercase().str.replace_all(_FILLER, "${1}${2} ")
    texts = words.str.extract_all(r"[0-9]+|[^\W\d年月日]+").list.join(" ")
    orders = ("%d %m" if day_first else "%m %d", "%d %B", "%B %d")
    # Polars alone would take 14 for the year 14, and 2020-123 for 3 December.
    formats = {
        r"^[0-9]{4} \w+ \w+$": ["%Y %m %d", "%Y %B %d"],
        r"^\w+ \w+ [0-9]{4}$": [f"{order} %Y" for order in orders],
        r"^\w+ \w+ [0-9]{2}$": [f"{order} %y" for order in orders],
    }
    readings = (
        pl.when(texts.str.contains(shape)).then(texts).str.to_date(each, strict=False)
        for shape in formats
        for each in formats[shape]
    )
    return pl.select(pl.coalesce(readings).dt.epoch("ms")).to_series()


def _times_of_day(cells: pl.Series) -> pl.Series:
    """Milliseconds after midnight UTC: 0 for a bare date, and null for an impossible time."""
    clock = pl.col("clock").fill_null("0:00").str.replace(",", ".", literal=True)
    readings = (clock.str.to_time(each, strict=False) for each in ("%H:%M:%S%.f", "%H:%M"))
    time, half = pl.col("time"), pl.col("half").str.to_lowercase()
    of_12_hours = pl.when(time < 13 * _HOUR_MS).then(
        time % (12 * _HOUR_MS) + (half == "p") * 12 * _HOUR_MS
    )
    hours, minutes = (pl.col(part).cast(pl.Int64).fill_null(0) for part in ("hours", "minutes"))
    offset = (hours * 60 + minutes) * pl.when(pl.col("sign") == "-").then(-60_000).otherwise(60_000)
    local = pl.when(half.is_null()).then(time).otherwise(of_12_hours)
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    parts = parts.with_columns(time=pl.coalesce(readings).cast(pl.Int64) // 1_000_000)
    # Polars takes a leap second, which Unix time does not have.
    possible = (hours < 24) & ~clock.str.contains(":60", literal=True)
    return parts.select(pl.when(possible).then(local - offset)).to_series()
