"""A column of times, as Unix milliseconds."""

import time
from contextlib import suppress

import numpy as np
import polars as pl

from matinee.files.days import SERIAL_EPOCH, read_days
from matinee.files.numbers import read_numbers, without_blanks
from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import NO_TIME
from matinee.recommender.schema.events import DAY_MS, milliseconds

# Unix seconds that could also be a spreadsheet's days (1970 to 2064), or a date such as 20240131.
LIKE_SERIAL = (SERIAL_EPOCH, 60_000)
LIKE_DATE = (19_700_101, 21_000_000)
_FIRST_MILLISECOND_COUNT = 1e11
_CLOCK = (
    r"(?i)(?:T|\b)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?(?:\s*(?<half>[ap])\.?m\b\.?)?"
    r"(?:\s*(?:Z|UTC|GMT))?"
    r"(?:\s*(?<sign>[-+])(?<hours>[0-9]{1,2}?)(?::?(?<minutes>[0-9]{2}))?\b)?(?:\s*UTC)?"
)
_ISO_START = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9]"
_RARE_ISO = r"^[0-9]{4}(?:-?W[0-9]{2}|-?[0-9]{2}-?[0-9]{2}[T ][0-9]{2})"


def read_times(sheet: Sheet, cells: pl.Series, options: FileOptions) -> np.ndarray:
    """By the rules of `recommender.events.milliseconds`, and in the usual spellings of dates."""
    numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.null_count() > cells.null_count():
        cells = without_blanks(cells)
        numeric = cells.str.contains(r"^[-+]?\d[\d.,\s'’]*(?:[eE][-+]?\d+)?$").fill_null(False)
        numbers = read_numbers(sheet, cells.set(~numeric, None), options)
    times = _of_numbers(sheet, numbers, cells, options)
    texts = cells.set(numbers.is_not_null(), None)
    if texts.null_count() < len(texts):
        times = times.fill_null(_of_texts(sheet, texts, options))
    sheet.flag(
        times.is_null() & cells.is_not_null(),
        "the timestamp {} is not a date, Unix seconds or Unix milliseconds",
        cells,
    )
    sheet.flag(times < 0, "the timestamp {} is before 1970", cells)
    sheet.flag(
        times > time.time() * 1000 + DAY_MS, "the timestamp {} is more than a day ahead", cells
    )
    return times.fill_null(NO_TIME).to_numpy(writable=True)


def _of_numbers(
    sheet: Sheet, numbers: pl.Series, cells: pl.Series, options: FileOptions
) -> pl.Series:
    numbers = numbers.clip(-1e12, 1e18)
    if options.dates == "spreadsheet":
        # A day's fraction is seldom saved finely enough to give milliseconds.
        return ((numbers.clip(0, 1e9) - SERIAL_EPOCH) * 86_400).round().cast(pl.Int64) * 1000
    seconds = (numbers * 1000 + 0.001).floor()
    times = numbers.zip_with(numbers >= _FIRST_MILLISECOND_COUNT, seconds).cast(pl.Int64)
    if options.dates == "unix":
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


def _of_texts(sheet: Sheet, texts: pl.Series, options: FileOptions) -> pl.Series:
    times = _of_iso(texts)
    texts = texts.set(times.is_not_null(), None)
    if texts.null_count() == len(texts):
        return times
    days = read_days(sheet, texts.str.replace(_CLOCK, " ").str.strip_chars(), texts, options)
    times = times.fill_null(days * DAY_MS + _time_of_day(texts))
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


def _time_of_day(texts: pl.Series) -> pl.Series:
    """Milliseconds after midnight UTC: 0 for a bare date, and null for an impossible time."""
    hour, minute, second, hours, minutes = (
        pl.col(part).cast(pl.Int64).fill_null(0)
        for part in ("hour", "minute", "second", "hours", "minutes")
    )
    half = pl.col("half").str.to_lowercase()
    possible = (hour < pl.when(half.is_null()).then(24).otherwise(13)) & (hours < 24)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset = (hours * 60 + minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    fraction = pl.col("fraction").str.pad_end(3, "0").str.head(3).cast(pl.Int64).fill_null(0)
    total = ((hour * 60 + minute - offset) * 60 + second) * 1000 + fraction
    clocks = texts.str.extract_groups(_CLOCK).struct.unnest()
    return clocks.select(pl.when(possible, minute < 60, second < 60).then(total)).to_series()
