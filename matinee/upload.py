"""Sending whole files' worth of records to a service."""

from collections.abc import Callable, Iterable, Iterator

import msgspec
import numpy as np
import polars as pl

from matinee.client import Client
from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.schema.event_table import NO_TIME, EventTable
from matinee.recommender.schema.events import RATE, Scale

Advance = Callable[[int], None]

_RECORDS_AT_ONCE, _BYTES_AT_ONCE = 20_000, 8 * 1024 * 1024


def send_lines(client: Client, path: str, lines: Iterable[bytes], advance: Advance) -> None:
    """Send JSON records in order. Each line has no newline in it, but may end with one."""
    sent = 0
    for chunk in _chunks(lines):
        try:
            client.call("POST", path, content=b"\n".join(chunk))
        except MatineeError as error:
            if not sent:
                raise
            raise MatineeError(
                f"{error}. The first {sent:,} records were taken; sending them all again is safe"
            ) from None
        sent += len(chunk)
        advance(len(chunk))


def _chunks(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    chunk, size = list[bytes](), 0
    for line in lines:
        chunk.append(line)
        size += len(line)
        if len(chunk) == _RECORDS_AT_ONCE or size > _BYTES_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def item_lines(items: Iterable[dict]) -> Iterator[bytes]:
    return map(msgspec.json.encode, items)


def event_lines(events: EventTable, scale: Scale) -> Iterator[bytes]:
    """The events as records, with their ratings converted to the scale."""
    ratings = events.rating
    if scale != events.scale:
        share = (ratings.astype(float) - events.scale.low) / (events.scale.high - events.scale.low)
        ratings = (scale.low + share * (scale.high - scale.low)).astype(np.float32)
    users, items = (
        pl.Series(events.user_ids, dtype=pl.String),
        pl.Series(events.item_ids, dtype=pl.String),
    )
    types = pl.Series(
        [None if name == RATE else name for name in events.type_names], dtype=pl.String
    )
    for start in range(0, len(events), _RECORDS_AT_ONCE):
        rows = slice(start, start + _RECORDS_AT_ONCE)
        columns = {
            "user": users.gather(events.user[rows]),
            "item": items.gather(events.item[rows]),
            "rating": pl.Series(ratings[rows]).fill_nan(None),
            "timestamp": pl.Series(events.time[rows]).replace(NO_TIME, None) / 1000,
            "type": types.gather(events.type[rows]),
        }
        used = {name: own for name, own in columns.items() if own.null_count() < len(own)}
        yield from pl.DataFrame(used).write_ndjson().encode().splitlines()
