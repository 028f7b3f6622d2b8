"""Turning a table of events into JSON records, and sending records in batches."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from matinee.client import CommandClient, batches
from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.schema.event_table import NO_TIME, EventTable
from matinee.recommender.schema.events import RATE, Scale

_ROWS_AT_ONCE = 20_000


def send_lines(
    client: CommandClient, path: str, lines: Iterable[bytes], advance: Callable[[int], None]
) -> int:
    """Send JSON records in order, and return how many of them were too old to keep.

    Each line has no newline in it, but may end with one.
    """
    sent = expired = 0
    for batch in batches(lines):
        try:
            expired += client.call("POST", path, b"\n".join(batch)).get("expired", 0)
        except MatineeError as error:
            if not sent:
                raise
            raise MatineeError(
                f"{error}. The first {sent:,} records were taken; sending them all again is safe,"
                " though an event with no time then counts as a repeat"
            ) from None
        sent += len(batch)
        advance(len(batch))
    return expired


def event_lines(events: EventTable, scale: Scale) -> Iterator[bytes]:
    """The events as records, with their ratings converted to the scale."""
    ratings = events.rating
    if scale != events.scale:
        share = (ratings.astype(float) - events.scale.low) / (events.scale.high - events.scale.low)
        ratings = (scale.low + share * (scale.high - scale.low)).astype(np.float32)
    users = pl.Series(events.user_ids, dtype=pl.String)
    items = pl.Series(events.item_ids, dtype=pl.String)
    types = pl.Series(events.type_names, dtype=pl.String).replace(RATE, None)
    for start in range(0, len(events), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        columns = {
            "user": users.gather(events.user[rows]),
            "item": items.gather(events.item[rows]),
            "rating": pl.Series(ratings[rows]).fill_nan(None),
            "timestamp": pl.Series(events.time[rows]).replace(NO_TIME, None) / 1000,
            "type": types.gather(events.type[rows]),
        }
        if events.count is not None:
            columns["count"] = pl.Series(events.count[rows]).replace(1, None)
        used = {name: own for name, own in columns.items() if own.null_count() < len(own)}
        yield from pl.DataFrame(used).write_ndjson().encode().splitlines()
