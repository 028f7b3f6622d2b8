"""What a user's whole history says of each common item: the sum of their items' learned weights."""

import numpy as np

from matinee.recommender.numeric.jit import kernel
from matinee.recommender.ranking.learned import ItemWeights
from matinee.recommender.ranking.seeds import repeat_factor

_EVENTS = 256


@kernel(inline="always")
def place_of(places: np.ndarray, item: int) -> int:
    return places[min(item, len(places) - 1)]


@kernel(fastmath={"contract"})
def history_scores(model: ItemWeights, line: np.ndarray, dislike_below: np.ndarray) -> np.ndarray:
    """By place, and then a 0 for every other item. The events' weights have a norm of 1."""
    _, places, neighbours, weights = model
    scores, square = np.zeros(len(neighbours) + 1, np.float32), np.float32(1e-9)
    for index in range(max(0, len(line) - _EVENTS), len(line)):
        event = line[index]
        if event.weight > 0 and event.weight >= dislike_below[event.type]:
            factor, place = np.float32(repeat_factor(event)), place_of(places, event.item)
            square += factor * factor
            for entry in range(neighbours.shape[1] if place >= 0 else 0):
                scores[neighbours[np.uint32(place), entry]] += (
                    factor * weights[np.uint32(place), entry]
                )
    scores *= np.float32(1) / np.sqrt(square)
    return scores
