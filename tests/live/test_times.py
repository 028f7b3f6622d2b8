"""No event is later than the time that it was received."""

import json

import pytest

from matinee.recommender.live.codec import HEADER
from matinee.recommender.live.intake import Record, Rules
from matinee.recommender.schema.events import DAY_MS, DEFAULT_SCALE, DEFAULT_TYPES

NOW = 1_700_000_000_000
BORN, SENT, HOUR = NOW - 10 * DAY_MS, NOW - 60_000, 3_600_000


@pytest.mark.parametrize(
    ("timestamp", "record_time", "expected"),
    [
        (None, SENT, SENT),
        (SENT - HOUR, SENT, SENT - HOUR),
        (SENT + 5, SENT, SENT),
        (SENT + 20 * HOUR, SENT, SENT),
        (SENT + 400 * DAY_MS, SENT, SENT),
        # Sent before matinee first ran.
        (BORN + 20 * HOUR, BORN - HOUR, BORN - HOUR),
        # The record's own time is ahead, missing, or no time of sending.
        (None, NOW + HOUR, NOW),
        (NOW + HOUR, NOW + HOUR, NOW),
        (SENT, NOW + HOUR, SENT),
        (None, -1, NOW),
        (SENT, 1000, SENT),
        (NOW + HOUR, 1000, NOW),
    ],
)
def test_an_events_time_is_the_same_at_any_later_reading(timestamp, record_time, expected):
    event = {"user": "u", "item": "i", "rating": 4, "timestamp": timestamp}
    record, rules = (
        Record(json.dumps(event).encode(), record_time, 0, 0),
        Rules(DEFAULT_SCALE, DEFAULT_TYPES, BORN),
    )
    first = rules.pack([record], NOW)
    assert HEADER.unpack_from(first.profiles[b"u"])[0] == expected
    record.read = NOW if first.undated else 0
    for later in NOW + 1000, NOW + 500 * DAY_MS:
        assert rules.pack([record], later).profiles == first.profiles
