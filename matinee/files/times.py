"""A column of times, as Unix milliseconds.

Polars parses dates. This only splits the date from the time, evens out their punctuation, and
settles whether the day or the month comes first, which no parser can tell from one cell.
"""

import time
from contextlib import suppress

import numpy as np
import polars as pl

from matinee.files.numbers import read_numbers, without_blanks
from matinee.files.sheet import Sheet, distinct
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import NO_TIME
from matinee.recommender.schema.events import (
    DAY_MS,
    FIRST_MILLISECOND_COUNT,
    LAST_MILLISECOND,
    milliseconds,
)

# A spreadsheet's number for 1 January 1970.
SERIAL_EPOCH = 25_569
# Unix seconds that could also be a spreadsheet's days (1970 to 2064), or a date such as 20240131.
LIKE_SERIAL = (SERIAL_EPOCH, 60_000)
LIKE_DATE = (19_700_101, 21_000_000)
# A smaller share of rows ahead is put down to wrong clocks, and a larger one to misread dates.
_MOST_AHEAD = 0.01
_ISO_START = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9]"
_RARE_ISO = r"^[0-9]{4}(?:-?W[0-9]{2}|-?[0-9]{2}-?[0-9]{2}[T ][0-9]{2})"
_CLOCK = (
    r"(?i)(?:T|\b)(?<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?)"
    r"(?:\s*(?<half>[ap])\.?m\b\.?)?(?:\s*(?:Z|UTC|GMT))?"
    r"(?:\s*(?<sign>[-+])(?<hours>[0-9]{1,2}?)(?::?(?<minutes>[0-9]{2}))?\b)?(?:\s*UTC)?"
)
# Weekdays, "of" and "at", and the ends of "14th" and "Sept".
_FILLER = r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(?:of|at)\b|(\d)(?:st|nd|rd|th)\b|(sep)t\b"
_YEAR_LAST = r"^(?:[A-Za-z]+,? )?([0-9]{1,2})[-/. ]+([0-9]{1,2})[-/. ]+(?:[0-9]{2}){1,2}\b"
_HOUR_MS = 3_600_000


def read_times(sheet: Sheet, cells: pl.Series) -> np.ndarray:
    """By the rules of `schema.events.milliseconds`, and in the usual spellings of dates."""
    numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.null_count() > cells.null_count():
        cells = without_blanks(cells)
        numeric = cells.str.contains(r"^[-+]?\d[\d.,\s'’]*(?:[eE][-+]?\d+)?$").fill_null(False)
        numbers = read_numbers(sheet, cells.set(~numeric, None), sheet.options.decimal)
    times = _of_numbers(sheet, numbers, cells)
    texts = cells.set(numbers.is_not_null(), None)
    if texts.null_count() < len(texts):
        times = times.fill_null(_of_texts(sheet, texts))
    faults = {
        "is not a date, Unix seconds or Unix milliseconds": times.is_null() & cells.is_not_null(),
        "is before 1970": times < 0,
        "is more than a day ahead, and after the year 2200": times > LAST_MILLISECOND,
    }
    for cause, rows in faults.items():
        sheet.flag(rows, f"the timestamp {{}} {cause}", cells)
    now = int(time.time() * 1000)
    ahead = (times > now + DAY_MS).fill_null(False)
    if ahead.sum() > 1 and ahead.sum() >= _MOST_AHEAD * times.count():
        sheet.flag(ahead, "the timestamp {} is more than a day ahead", cells)
    sheet.note(ahead, "the timestamp is more than a day ahead", "given the present time")
    return times.set(ahead, now).fill_null(NO_TIME).to_numpy(writable=True)


def _of_numbers(sheet: Sheet, numbers: pl.Series, cells: pl.Series) -> pl.Series:
    numbers = numbers.clip(-1e12, 1e18)
    if sheet.options.dates == "spreadsheet":
        # A day's fraction is seldom saved finely enough to give milliseconds.
        return ((numbers.clip(0, 1e9) - SERIAL_EPOCH) * 86_400).round().cast(pl.Int64) * 1000
    seconds = (numbers * 1000 + 0.001).floor()
    times = numbers.zip_with(numbers >= FIRST_MILLISECOND_COUNT, seconds).cast(pl.Int64)
    if sheet.options.dates == "unix":
        return times
    if (serial := numbers.is_between(*LIKE_SERIAL)).all():
        sheet.flag(
            serial & ~cells.str.starts_with("0"),
            "the timestamp {} could count a spreadsheet's days, or seconds: "
            "give --dates spreadsheet or --dates unix",
            cells,
        )
    if numbers.is_between(*LIKE_DATE).any():
        eight = cells.str.contains("^[0-9]{8}$").fill_null(False)
        dates = cells.set(~eight, None).str.to_date("%Y%m%d", strict=False).dt.epoch("ms")
        # In a run of Unix seconds, only a few spell a date.
        if 2 * (dates >= 0).sum() > eight.sum():
            return dates.zip_with(eight, times)
    return times


def _of_texts(sheet: Sheet, texts: pl.Series) -> pl.Series:
    times = _of_iso(texts)
    texts = texts.set(times.is_not_null(), None)
    if texts.null_count() == len(texts):
        return times
    times = times.fill_null(_of_dates(sheet, texts))
    rare = {}
    for text in texts.filter(times.is_null() & texts.str.contains(_RARE_ISO)).unique():
        with suppress(BadInput, OverflowError):
            rare[text] = milliseconds(text)
    return times.fill_null(texts.replace_strict(rare, default=None, return_dtype=pl.Int64))


def _of_iso(texts: pl.Series) -> pl.Series:
    """A quick path for the spellings that programs write."""
    texts = texts.set(~texts.str.contains(_ISO_START).fill_null(True), None)
    texts = texts.str.replace("T", " ", literal=True).str.strip_suffix("Z")
    texts = texts.str.strip_suffix("+00:00")
    moments = texts.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False, cache=False)
    return moments.dt.epoch("ms")


def _of_dates(sheet: Sheet, cells: pl.Series) -> pl.Series:
    """Null for a cell that is no date."""
    dates, rows = distinct(cells.str.replace(_CLOCK, " ").str.strip_chars())
    first, second = (dates.str.extract(_YEAR_LAST, part).cast(pl.Int32) for part in (1, 2))
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if (stated := sheet.options.dates) in ("day-first", "month-first"):
        day_first, month_first = stated == "day-first", stated == "month-first"
    # Dates with dots have the day first everywhere.
    dotted = dates.str.contains(r"[0-9]\. ?[0-9]+\.") & (not month_first)
    ambiguous = (first != second) & ~dotted & (day_first == month_first)
    sheet.flag(
        ambiguous.gather(rows),
        "the column does not show whether the day or the month comes first in {}: "
        "give --dates day-first or --dates month-first",
        cells,
    )
    return _midnights(dates, day_first or not month_first).gather(rows) + _times_of_day(cells)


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
