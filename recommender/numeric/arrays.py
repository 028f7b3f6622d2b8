"""Arrays that grow at a constant cost for each added row."""

import numpy as np


def with_room(array: np.ndarray, needed: int) -> np.ndarray:
    """The array itself if it has that many rows, else a longer copy that ends in zeros."""
    if needed <= len(array):
        return array
    larger = np.zeros((needed * 5 // 4 + 16, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
