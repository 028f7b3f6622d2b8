"""Events as CSV that is safe in a spreadsheet, and that `read_events` reads back unchanged."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from matinee.files.ids import escaped
from matinee.files.times import LIKE_DATE, LIKE_SERIAL
from matinee.recommender.schema.event_table import NO_TIME

Texts = Sequence[str] | np.ndarray


class EventBatch(NamedTuple):
    """Columns of equal length, one entry an event."""

    users: Texts
    items: Texts
    ratings: np.ndarray  # float32; NaN for an event with no stars
    times: np.ndarray  # int64 Unix milliseconds
    types: Texts


def format_events(batches: Iterable[EventBatch]) -> Iterator[bytes]:
    """The header, then the lines of each batch, in UTF-8."""
    yield b"user,item,rating,timestamp,type\n"
    for users, items, ratings, times, types in batches:
        stars = pl.Series(ratings, dtype=pl.Float32).fill_nan(None)
        columns = {
            "user": _texts(users),
            "item": _texts(items),
            "rating": stars.cast(pl.String).str.strip_suffix(".0"),
            "timestamp": _seconds(pl.Series(times, dtype=pl.Int64).replace(NO_TIME, None)),
            "type": _texts(types),
        }
        yield pl.DataFrame(columns).write_csv(include_header=False).encode()


def _texts(texts: Texts) -> pl.Series:
    values = texts.tolist() if isinstance(texts, np.ndarray) else texts
    return escaped(pl.Series(values, dtype=pl.String))


def _seconds(times: pl.Series) -> pl.Series:
    fraction = "." + (times % 1000).cast(pl.String).str.zfill(3)
    whole = times // 1000
    text = whole.cast(pl.String) + fraction.replace(".000", "")
    # A leading zero keeps these few seconds of 1970 from being read as a date.
    ambiguous = whole.is_between(*LIKE_SERIAL) | whole.is_between(*LIKE_DATE)
    return ("0" + text).zip_with(ambiguous.fill_null(False), text)
