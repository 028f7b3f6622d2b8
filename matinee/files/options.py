"""What a user can say about a file where the file itself leaves it open."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from matinee.recommender.schema.events import Scale


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    # None is UTF-8, or the encoding that a format is defined in.
    encoding: str | None = None
    scale: Scale | None = None
    # The column for a role, such as {"user": "Customer"}. An empty name means no column.
    columns: Mapping[str, str] = field(default_factory=dict)
    # The column names of a file that has no header row.
    header: tuple[str, ...] = ()
    # The type of the events that have neither a type nor a rating.
    type: str | None = None
    # Whether a rating of 0 means that there is none, or is the worst.
    zero: Literal["unrated", "rating"] | None = None
    dates: Literal["day-first", "month-first", "spreadsheet", "unix"] | None = None
    decimal: Literal["point", "comma"] | None = None
    sheet: str | None = None
