"""The columns of the one row that the ensemble publishes for each item.

Ratings are standardised throughout: z = (r − μ) / σ.
"""

import numpy as np

EMBEDDING = 32
# How well the item is liked: fitted, expected from its description alone, and its plain mean.
BIAS, PRIOR, MEAN = 0, 1, 2
# How much its raters disagree, how many they are, how generous and how active.
SPREAD, POPULARITY, RATERS_BIAS, RATERS_ACTIVITY = 3, 4, 5, 6
YEAR = 7
SUMMARY = slice(0, 8)
# The day, from 1970, on which it was first rated and on average; 0 if never.
FIRST_DAY, MEAN_DAY = 8, 9
# Unit vectors for who rated it and for its attributes, then its factors.
AUDIENCE = slice(10, 10 + EMBEDDING)
CONTENT = slice(AUDIENCE.stop, AUDIENCE.stop + EMBEDDING)
EMBEDDINGS = slice(AUDIENCE.start, CONTENT.stop)
FACTORS = slice(CONTENT.stop, None)


def centred(values: np.ndarray) -> np.ndarray:
    return values - values.sum() / max(len(values), 1)
