"""What the trainer publishes: item-side arrays and the ranking models. It names no user."""

from typing import Any

import msgspec
import numpy as np

from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Arrays
from matinee.recommender.ranking import features, newcomers, similar_features
from matinee.recommender.ranking.model import DEFAULT, RankingModel
from matinee.recommender.schema.errors import MatineeError

# Of the stored layout. A feature that changes its meaning must change its name.
FORMAT = 1
NAMES = [own.name for kind in (features, similar_features, newcomers) for own in kind.FEATURES]


class TrainedModel(msgspec.Struct, frozen=True, eq=False):
    item_ids: list[str]  # what the predictors' item numbers stand for
    predictors: dict[str, Arrays]
    ranking_model: RankingModel = msgspec.field(name="blend")
    learned_until: int  # the time of the newest event that it learned from, in milliseconds
    features: list[str] = msgspec.field(default_factory=NAMES.copy)
    format: int = FORMAT
    # For similar items, and for a user with no history. None with too little to learn from.
    similar: RankingModel | None = None
    newcomer: RankingModel | None = None
    # What `learned.load` reads.
    signals: Arrays = {}
    worth: dict[str, float] = {}

    @property
    def finite(self) -> bool:
        groups: list[Any] = [own.values() for own in (*self.predictors.values(), self.signals)]
        parts = [*groups, self.ranking_model, self.similar, self.newcomer, self.worth.values()]
        return all(np.isfinite(array).all() for own in parts for array in own or ())

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self, enc_hook=lambda a: (a.dtype.str, a.shape, a.tobytes()))

    @classmethod
    def from_bytes(cls, raw: bytes) -> "TrainedModel":
        try:
            model = msgspec.msgpack.decode(raw, type=cls, dec_hook=_array)
            if model.format != FORMAT:
                raise MatineeError("the model was made by another release; retrain to replace it")
            if model.features != NAMES:
                # Weights for other features would be misread, so the default ones serve.
                model = cls(model.item_ids, model.predictors, DEFAULT, 0)
            model._check()
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
            raise damaged(error) from None
        return model

    def _check(self) -> None:
        """Kernels do not check bounds, so the shapes must be right."""
        for model, (defaults, _, learned) in (
            (self.ranking_model, features.PERSONAL),
            (self.newcomer, newcomers.NEWCOMER),
            (self.similar, similar_features.SIMILAR),
        ):
            units = len(model.bias) if model else 0
            shapes = [defaults.shape, (units, learned), (units,), (units,)]
            if model and ([array.shape for array in model] != shapes or units % 2):
                raise ValueError("a ranking model has the wrong shape")
        if not self.predictors.keys() >= set(registry.DEFAULTS):
            raise ValueError("a predictor is missing")
        if not self.finite:
            raise ValueError("it holds numbers that are not finite")


def damaged(cause: Exception) -> MatineeError:
    return MatineeError(f"the model is damaged ({cause}); retrain to replace it")


def _array(_: type, stored: tuple[str, list[int], bytes]) -> np.ndarray:
    kind, shape, data = stored
    if np.dtype(kind).kind not in "biuf":
        raise ValueError("an array does not hold numbers")
    return np.frombuffer(data, kind).reshape(shape).copy()
