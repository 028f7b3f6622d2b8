"""What the trainer publishes: item-side arrays and the ranking model. It names no user."""

import msgspec
import numpy as np

from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Arrays
from matinee.recommender.ranking.features import LEARNED, NAMES
from matinee.recommender.ranking.model import DEFAULT, RankingModel
from matinee.recommender.schema.errors import MatineeError

# Of the stored layout. A feature that changes its meaning must change its name.
FORMAT = 1


class TrainedModel(msgspec.Struct, frozen=True, eq=False):
    item_ids: list[str]  # what the predictors' item numbers stand for
    predictors: dict[str, Arrays]
    ranking_model: RankingModel = msgspec.field(name="blend")
    learned_until: int  # the time of the newest event that it learned from, in milliseconds
    features: list[str] = msgspec.field(default_factory=NAMES.copy)
    format: int = FORMAT

    @property
    def finite(self) -> bool:
        arrays = [array for own in self.predictors.values() for array in own.values()]
        return all(np.isfinite(array).all() for array in (*self.ranking_model, *arrays))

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
        units = len(self.ranking_model.bias)
        shapes = [(len(NAMES),), (units, LEARNED), (units,), (units,)]
        if [array.shape for array in self.ranking_model] != shapes or units % 2:
            raise ValueError("the ranking model has the wrong shape")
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
