"""The settings that shape profiles, similarity and lists."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import COMMANDS, DEFAULT_TYPES, EventType

Positive = Annotated[float, Meta(gt=0)]


class ModelConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    window: Annotated[int, Meta(ge=1, le=1000)] = 25
    time_unit: Positive = 60.0
    row_size: Annotated[int, Meta(ge=1, le=10_000)] = 256
    shrinkage: Annotated[float, Meta(ge=0)] = 10.0
    history_limit: Annotated[int, Meta(ge=1)] = 200_000
    repeat_purchases: bool = False
    attribute_weights: dict[str, Annotated[float, Meta(ge=0)]] = {}
    types: Annotated[dict[str, EventType], Meta(max_length=limits.EVENT_TYPES)] = {}
    # The most events that a training holds at once.
    train_events: Annotated[int, Meta(ge=1000)] = 5_000_000
    # The predictors to fit beside svd, rsvd and coclustering.
    methods: list[str] = []
    # Each method's own settings, under its name.
    method: dict[str, dict[str, Any]] = {}

    def __post_init__(self) -> None:
        for name in self.types.keys() & set(COMMANDS):
            raise BadInput(f"the event type `{name}` is built in and cannot be changed")

    @property
    def event_types(self) -> dict[str, EventType]:
        """The built-in types, with the configured ones over them."""
        types = {**DEFAULT_TYPES, **self.types}
        if self.repeat_purchases:
            types["purchase"] = msgspec.structs.replace(types["purchase"], takes_off=False)
        return types
