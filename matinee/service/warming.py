"""Checks and compilation that are better done before the first request than during it."""

import numpy as np

from matinee.settings import Settings
from recommender.content.distance import knn_settings
from recommender.errors import BadInput
from recommender.events import DEFAULT_SCALE, DEFAULT_TYPES
from recommender.intake import Rules
from recommender.live.kinds import Kinds
from recommender.live.mirror import Mirror
from recommender.live.packing import bundle
from recommender.live.state import State
from recommender.predictors import registry
from recommender.tuning import Tuning
from recommender.warmup import warm_up
from streams.batch import Record
from workers.view import VARIANT_METHODS


def check_methods(settings: Settings) -> None:
    Kinds(settings.event_types, settings.first_scale)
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
    mirror = Mirror(State(Tuning(), DEFAULT_SCALE))
    mirror.apply(bundle(profiles.items()))
    mirror.essentials("u", profiles[b"u"])
    mirror.state.latest(np.zeros(1, np.int32))
    mirror.state.taken_off(0)
    mirror.state.cache_rows(1)
