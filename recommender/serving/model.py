"""What the trainer publishes: item-side arrays and the ranking model. It names no user."""

from dataclasses import dataclass

import msgspec
import numpy as np

from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Arrays
from matinee.recommender.ranking import features
from matinee.recommender.ranking.model import DEFAULT, RankingModel
from matinee.recommender.schema.errors import MatineeError

# Of the stored layout. A feature that changes its meaning must change its name.
FORMAT = 1


@dataclass(frozen=True, eq=False)
class TrainedModel:
    item_ids: list[str]  # what the predictors' item numbers stand for
    predictors: dict[str, Arrays]
    ranking_model: RankingModel
    learned_until: int  # the time of the newest event that it learned from, in milliseconds

    @property
    def finite(self) -> bool:
        arrays = [array for own in self.predictors.values() for array in own.values()]
        return self.ranking_model.finite and all(np.isfinite(array).all() for array in arrays)

    def to_bytes(self) -> bytes:
        predictors = {
            name: {key: _Array.of(array) for key, array in arrays.items()}
            for name, arrays in self.predictors.items()
        }
        ranking_model = [_Array.of(array) for array in self.ranking_model]
        stored = _Stored(
            FORMAT, features.NAMES, self.item_ids, predictors, ranking_model, self.learned_until
        )
        return msgspec.msgpack.encode(stored)

    @classmethod
    def from_bytes(cls, raw: bytes) -> "TrainedModel":
        try:
            if msgspec.msgpack.decode(raw, type=_Header).format != FORMAT:
                raise MatineeError("the model was made by another release; retrain to replace it")
            stored = msgspec.msgpack.decode(raw, type=_Stored)
            predictors = {
                name: {key: array.unpacked() for key, array in arrays.items()}
                for name, arrays in stored.predictors.items()
            }
            # Weights for other features would be misread, so the default ones serve.
            model = cls(stored.item_ids, predictors, DEFAULT, 0)
            if stored.features == features.NAMES:
                ranking_model = RankingModel(
                    *(array.unpacked().astype(np.float32) for array in stored.ranking_model)
                )
                model = cls(stored.item_ids, predictors, ranking_model, stored.learned_until)
            model._check()
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
            raise damaged(error) from None
        return model

    def _check(self) -> None:
        """Kernels do not check bounds, so the shapes must be right."""
        units = len(self.ranking_model.bias)
        shapes = [(len(features.NAMES),), (units, features.LEARNED), (units,), (units,)]
        if [array.shape for array in self.ranking_model] != shapes or units % 2:
            raise ValueError("the ranking model has the wrong shape")
        if not self.predictors.keys() >= set(registry.DEFAULTS):
            raise ValueError("a predictor is missing")
        if not self.finite:
            raise ValueError("it holds numbers that are not finite")


def damaged(cause: Exception) -> MatineeError:
    return MatineeError(f"the model is damaged ({cause}); retrain to replace it")


class _Array(msgspec.Struct, array_like=True):
    kind: str
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, array: np.ndarray) -> "_Array":
        return cls(array.dtype.str, array.shape, array.tobytes())

    def unpacked(self) -> np.ndarray:
        if np.dtype(self.kind).kind not in "biuf":
            raise ValueError("an array does not hold numbers")
        return np.frombuffer(self.data, self.kind).reshape(self.shape).copy()


class _Header(msgspec.Struct):
    format: int
    features: list[str]


class _Stored(_Header):
    item_ids: list[str]
    predictors: dict[str, dict[str, _Array]]
    ranking_model: list[_Array] = msgspec.field(name="blend")
    learned_until: int
