"""The settings of the background work."""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from matinee.recommender.evaluation.experiments import Variant
from matinee.recommender.schema.config import ModelConfig, Positive
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import DEFAULT_SCALE, EventType, Scale
from matinee.recommender.schema.query import Length

T = TypeVar("T", bound=ModelConfig)

_DAY = 86_400


class WorkerSettings(ModelConfig, frozen=True, kw_only=True):
    namespace: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z")] = "matinee"
    shards: Annotated[int, Meta(ge=1, le=256)] = 8
    scale: str | None = None
    list_size: Length = 20
    list_age: Positive = 60.0
    row_cache: Positive = 64.0
    retrain_every: Positive = 3600.0
    retrain_events: Annotated[int, Meta(ge=1)] = 10_000
    auto_retrain: bool = True
    variants: dict[str, Variant] = {}
    quality_samples: Annotated[float, Meta(ge=0)] = 20.0
    guest_prefix: Annotated[str, Meta(min_length=1)] = "guest-"
    guest_expiry: Positive | None = None
    retention: float | None = None
    text_model: Annotated[str, Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        # A number of days, hours or minutes would otherwise delete nearly everything.
        if self.retention is not None and not _DAY <= self.retention <= 36_500 * _DAY:
            raise BadInput(
                f"`retention` is in seconds, from {_DAY} (a day) to 100 years: for 90 days, write"
                f" {90 * _DAY}. Leave it out to keep every event"
            )

    @property
    def first_scale(self) -> Scale:
        """The scale that the first rating fixes, in a store that has none yet."""
        return Scale.parse(self.scale) if self.scale else DEFAULT_SCALE

    @property
    def pinned_models(self) -> set[int]:
        return {variant.model for variant in self.variants.values() if variant.model}

    def model_config(self, stored_types: dict[str, EventType]) -> ModelConfig:
        """The part that the maths needs, with the event types that the store remembers."""
        return msgspec.structs.replace(self.only(ModelConfig), types=stored_types | self.types)

    def only(self, base: type[T]) -> T:
        """A copy with just the fields of this base class."""
        return base(**{name: getattr(self, name) for name in base.__struct_fields__})
