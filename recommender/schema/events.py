"""What a record on the ratings topic may say."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta

from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput

RATE, UNRATE, FORGET, MERGE = "rate", "unrate", "forget", "merge"
COMMANDS = (UNRATE, FORGET, MERGE)
DAY_MS = 86_400_000
# A longer pause than this ends a visit.
VISIT_MS = 1_800_000
# An event is a like from this weight on, as a rating of 70% of the scale's top is.
LIKED_WEIGHT = 0.7 - 1e-6
# A rating in this lowest share of the scale is a dislike.
DISLIKE_SHARE = 0.4
# As seconds this is the year 5138, and as milliseconds 1973.
FIRST_MILLISECOND_COUNT = 1e11
# The year 2200. A later time is no clock's error: it is in another unit.
LAST_MILLISECOND = 7_258_118_400_000

Id = str | int


class Scale(msgspec.Struct, frozen=True, array_like=True):
    """The lowest and highest rating."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not -1e6 <= self.low < self.high <= 1e6:
            raise BadInput(f"the scale {self} must run from low to high, within ±1,000,000")

    def __str__(self) -> str:
        return f"{self.low:g}:{self.high:g}"

    @property
    def star(self) -> float:
        """A fifth of the scale."""
        return (self.high - self.low) / 5

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            low, high = map(float, text.split(":"))
        except ValueError:
            raise BadInput(f"a scale is written LOW:HIGH, such as 0.5:5, not {text!r}") from None
        return cls(low, high)


DEFAULT_SCALE = Scale(0.5, 5.0)


class EventType(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How one type of event counts. Of a user's events for an item, the highest rank stands."""

    rank: int | float
    weight: float | Literal["rating", "lowest"]
    takes_off: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.rank <= 100:
            raise BadInput("an event type's rank must be from 1 to 100")
        if not isinstance(self.weight, str) and not 0 <= self.weight <= 1:
            raise BadInput("an event type's weight must be from 0 to 1")


DEFAULT_TYPES = {
    RATE: EventType(3, "rating", takes_off=True),
    "like": EventType(3, 1.0, takes_off=True),
    "dislike": EventType(3, "lowest", takes_off=True),
    "purchase": EventType(2, 1.0, takes_off=True),
    "cart": EventType(1.5, 0.65),
    "play": EventType(1.5, 0.6),
    "click": EventType(1, 0.4),
    "view": EventType(1, 0.25),
}


class Event(msgspec.Struct, gc=False, omit_defaults=True):
    """One record of the ratings topic, as it was sent."""

    user: Id
    item: Id | None = None
    rating: float | None = None
    timestamp: int | float | str | None = None
    type: str | None = None
    guest: Id | None = msgspec.field(default=None, name="from")
    count: Annotated[float, Meta(ge=1)] | None = None


def id_bytes(value: Id | None, field: str) -> bytes:
    """An id as it is stored: 42 and "42" are one id."""
    if value is None:
        raise BadInput(f"`{field}` is missing")
    encoded = str(value).encode()
    if not 0 < len(encoded) <= limits.ID_BYTES:
        raise BadInput(f"`{field}` must be 1 to {limits.ID_BYTES} bytes long")
    return encoded


def milliseconds(timestamp: float | str) -> int:
    """Unix seconds, Unix milliseconds or ISO 8601 (UTC unless it says otherwise), as ms."""
    if isinstance(timestamp, str):
        return _milliseconds_of_text(timestamp)
    if not timestamp >= 0:
        raise BadInput("`timestamp` must be a time from 1970 on")
    # The nudge keeps 0.123, which no float holds exactly, from becoming 122 ms.
    time = timestamp if timestamp >= FIRST_MILLISECOND_COUNT else timestamp * 1000 + 0.001
    if time > LAST_MILLISECOND:
        raise BadInput("`timestamp` is after the year 2200: give Unix seconds or milliseconds")
    return int(time)


def _milliseconds_of_text(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text) if not text.isdigit() or len(text) == 8 else None
    except ValueError:
        moment = None
    if moment is not None:
        return milliseconds(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    try:
        number = float(text)
    except ValueError:
        raise BadInput(
            f"`timestamp` {text[:40]!r} is not Unix seconds, Unix milliseconds or ISO 8601"
        ) from None
    return milliseconds(number)
