"""A logarithm that, unlike a call to log, the processor takes of many numbers at once.

The bits of a float, read as an integer, are nearly its log₂. A parabola takes out all but 0.008 of
the error.
"""

import numpy as np

from matinee.recommender.numeric.jit import kernel

_LN_2 = np.float32(np.log(2))


@kernel(fastmath={"contract"})
def log1p_rows(x: np.ndarray, floors: np.ndarray) -> None:
    """Replace each float32 row whose floor is not 0 with ln(1 + x / floor)."""
    bits = x.view(np.int32)
    for row in range(len(x)):
        if floors[row] > 0:
            scale = np.float32(1 / floors[row])
            for column in range(x.shape[1]):
                x[row, column] = np.float32(1) + x[row, column] * scale
            for column in range(x.shape[1]):
                above = bits[row, column] - (127 << 23)
                part = np.float32(above & (2**23 - 1)) * np.float32(2.0**-23)
                bend = np.float32(0.346) * part * (np.float32(1) - part)
                x[row, column] = (np.float32(above) * np.float32(2.0**-23) + bend) * _LN_2
