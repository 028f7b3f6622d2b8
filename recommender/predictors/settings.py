"""The types of the methods' settings, and reading them from the config."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput

Factors = Annotated[int, Meta(ge=1, le=1000)]
Epochs = Annotated[int, Meta(ge=1, le=1000)]
Clusters = Annotated[int, Meta(ge=1, le=100)]
Neighbours = Annotated[int, Meta(ge=1, le=100_000)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Penalty = Annotated[float, Meta(gt=0, le=1e6)]


class MethodSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of each method's settings. Surprise's methods keep Surprise's defaults."""


S = TypeVar("S", bound=MethodSettings)


def read_settings(name: str, settings: type[S], model_config: ModelConfig, **presets: Any) -> S:
    """The config's `[method.NAME]` table, over the presets and the defaults."""
    try:
        return msgspec.convert(presets | model_config.method.get(name, {}), settings)
    except msgspec.ValidationError as error:
        allowed = ", ".join(settings.__struct_fields__) or "none"
        raise BadInput(f"[method.{name}]: {error}; its settings are: {allowed}") from None
