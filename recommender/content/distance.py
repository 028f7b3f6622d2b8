"""Manhattan distance over attributes.

    d(x, y) = Σ over numbers  w · |x − y| / spread  +  Σ over sets  w · |A Δ B| / (|A| + |B|)

The sums run over the attributes that x has, its title among them, and w is the attribute's
weight. The spread is the range (min-max) or the standard deviation (z-score), and a number that y
lacks counts as the mean.

A set's term is the distance between its 0/1 columns, scaled to 0-1: unscaled, a cast or a plot
would outweigh the rest, and make the items with the fewest values everyone's nearest.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.nearest import square_and_postings
from matinee.recommender.content.scores import select_fields
from matinee.recommender.content.vectors import Vectors, vector
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.predictors.settings import MethodSettings, read_settings
from matinee.recommender.schema.config import ModelConfig

ATTRIBUTE_KNN = "attribute-knn"


class AttributeKnnSettings(MethodSettings, frozen=True):
    scaling: Literal["min-max", "z-score"] = "min-max"
    attributes: list[str] = []  # those that the distance covers; by default all
    k: Annotated[int, Meta(ge=1, le=1000)] = 9
    estimate: Literal["mean", "vote"] = "mean"


def knn_settings(model_config: ModelConfig) -> AttributeKnnSettings:
    return read_settings(ATTRIBUTE_KNN, AttributeKnnSettings, model_config)


class AttributeDistance:
    """Distances in the catalogue as it is now, `without` the attributes named."""

    def __init__(self, content: ContentIndex, without: Sequence[str] = ()) -> None:
        self._content = content
        self.settings = knn_settings(content.state.model_config)
        self._selections = select_fields(content, self.settings.attributes, without)
        names = {content.field(name) for name in self.settings.attributes}
        self._names = (names or set(content.measures)).difference(without)

    def distances(self, item: int) -> np.ndarray | None:
        """From the item to every item, or None if it has none of the attributes."""
        content = self._content
        result, measured = np.zeros(len(content.state.items)), False
        sources = content.all_values, content.all_titles
        for (vectors, fields), source in zip(self._selections, sources, strict=True):
            _add_set_distances(vectors, fields, item, result)
            # An item with no informative values is as near to one item as to another.
            measured |= square_and_postings(source.vectors, fields, item)[0] > 0
        for name in sorted(self._names.intersection(content.numbers[item])):
            mean, extent, deviation = content.summary(name)
            spread = extent if self.settings.scaling == "min-max" else deviation
            weight = content.weights.get(name, 1.0)
            measured |= weight > 0
            if extent > 0 and spread > 0:
                _add_differences(content.column(name), item, mean, weight / spread, result)
        return result.round(9) if measured else None


@kernel
def _add_set_distances(vectors: Vectors, fields: np.ndarray, item: int, result: np.ndarray) -> None:
    """|A Δ B| / (|A| + |B|) is 1 − 2·|A ∩ B| / (|A| + |B|), and a weight squared is w / |A|."""
    shared, total = np.zeros(len(vectors.groups)), 0.0
    for entry in vector(vectors, item):
        token, own = vectors.tokens[entry.token], entry.weight * entry.weight
        if own > 0 and fields[token.field]:
            total += own
            for at in range(token.start, token.start + token.length):
                posting = vectors.postings[at]
                other = posting.weight * posting.weight
                shared[posting.group] += 2 * own * other / (own + other)
    for other_item in range(len(result) if total else 0):
        result[other_item] += max(total - shared[vectors.members[other_item].group], 0.0)


@kernel(_nrt=False)
def _add_differences(
    column: np.ndarray, item: int, mean: float, factor: float, result: np.ndarray
) -> None:
    own = column[item]
    for other in range(len(result)):
        value = column[other]
        result[other] += factor * abs(own - (value if value == value else mean))
