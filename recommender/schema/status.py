"""What a service reports of itself."""

import msgspec

from matinee.recommender.schema.events import EventType, Scale


class Member(msgspec.Struct):
    name: str
    roles: list[str]
    # Where it is in each stream, with 0 for other agents' shards; none if it follows no stream.
    positions: list[int] = []
    # Those whose users it holds.
    shards: list[int] = []
    has_backlog: bool = False
    writes_lists: bool = False
    model: int = 0
    # Seconds from a recent event's sending to its lists being written, or until now if they wait.
    freshness: float | None = None
    lists_waiting: bool = False
    retention: float | None = None


class Status(msgspec.Struct):
    users: int
    items: int
    ratings: int
    rejected: int
    # Records sent and not yet applied, and all that the store has ever accepted.
    lag: int
    records: int
    settled: bool
    model: int
    scale: Scale
    scale_fixed: bool
    # Why the scale seems to be wrong, and how to correct it.
    scale_problem: str | None
    types: dict[str, EventType]
    redis: str
    kafka: str | None
    namespace: str
    processes: list[Member]
