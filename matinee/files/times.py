"""A column of times, as Unix milliseconds."""

import time
from contextlib import suppress

import numpy as np
import polars as pl

from matinee.files.dates import read_dates
from matinee.files.numbers import read_numbers, without_blanks
from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet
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


def read_times(sheet: Sheet, cells: pl.Series, options: FileOptions) -> np.ndarray:
    """By the rules of `schema.events.milliseconds`, and in the usual spellings of dates."""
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
        times > LAST_MILLISECOND,
        "the timestamp {} is more than a day ahead, and after the year 2200",
        cells,
    )
    now = int(time.time() * 1000)
    ahead = (times > now + DAY_MS).fill_null(False)
    if ahead.sum() > 1 and ahead.sum() >= _MOST_AHEAD * times.count():
        sheet.flag(ahead, "the timestamp {} is more than a day ahead", cells)
    sheet.note(ahead, "the timestamp is more than a day ahead", "given the present time")
    return times.set(ahead, now).fill_null(NO_TIME).to_numpy(writable=True)


def _of_numbers(
    sheet: Sheet, numbers: pl.Series, cells: pl.Series, options: FileOptions
) -> pl.Series:
    numbers = numbers.clip(-1e12, 1e18)
    if options.dates == "spreadsheet":
        # A day's fraction is seldom saved finely enough to give milliseconds.
        return ((numbers.clip(0, 1e9) - SERIAL_EPOCH) * 86_400).round().cast(pl.Int64) * 1000
    seconds = (numbers * 1000 + 0.001).floor()
    times = numbers.zip_with(numbers >= FIRST_MILLISECOND_COUNT, seconds).cast(pl.Int64)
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
    times = times.fill_null(read_dates(sheet, texts, options))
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
