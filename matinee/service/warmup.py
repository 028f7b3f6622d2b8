"""Checks and compilation that are better done before the first request than during it."""

import numpy as np

from matinee.recommender.content.distance import knn_settings
from matinee.recommender.live.applier import RecordApplier
from matinee.recommender.live.codec import bundle
from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.live.intake import Rules
from matinee.recommender.live.state import State
from matinee.recommender.predictors import registry
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import DEFAULT_SCALE, DEFAULT_TYPES
from matinee.recommender.serving.warmup import warm_up
from matinee.settings import Settings
from matinee.streams.batch import Record
from matinee.workers.serving_state import VARIANT_METHODS


def check_methods(settings: Settings) -> None:
    EventTypes(settings.event_types, settings.first_scale)
    knn_settings(settings)
    usable = [*VARIANT_METHODS, *registry.fitted_names(settings)]
    for name, variant in settings.variants.items():
        if variant.method not in usable:
            raise BadInput(
                f"the variant `{name}` cannot use the method `{variant.method}`: choose from"
                f" {', '.join(usable)}, or add a predictor to `methods`"
            )


def warm_serving() -> None:
    warm_up()
    record = Record(b'{"user": "u", "item": "i", "rating": 4}', 0, 0, 0)
    profiles = Rules(DEFAULT_SCALE, DEFAULT_TYPES).pack([record], 0).profiles
    applier = RecordApplier(State(ModelConfig(), DEFAULT_SCALE))
    applier.apply(bundle(profiles.items()))
    applier.compacted("u", profiles[b"u"])
    applier.state.latest(np.zeros(1, np.int32))
    applier.state.taken_off(0)
    applier.state.cache_rows(1)
