"""About how much memory a fit takes, so that one that cannot end is refused before it starts."""

import numpy as np

from matinee.recommender.predictors.base import Ratings
from matinee.recommender.predictors.settings import Ensemble, PredictorSettings, SurpriseKnn
from matinee.recommender.schema.errors import BadInput

# How many square matrices of 8-byte numbers Surprise fills for each similarity.
_MATRICES = {"msd": 3, "cosine": 5, "pearson": 7, "pearson-baseline": 5}
_BYTES_A_RATING = 80
_BYTES_A_LISTED_RATING = 330


def for_training(ratings: Ratings, settings: PredictorSettings) -> int:
    """Surprise sees a sample of very many users, so the users' factors count at 4 bytes."""
    width = getattr(settings, "factors", 0) + 2
    size = _BYTES_A_RATING * len(ratings) + width * (16 * ratings.n_items + 4 * ratings.n_users)
    if isinstance(settings, Ensemble):
        # The network's examples, and a description of every user and item.
        size += 1000 * min(len(ratings), 300_000) + 1500 * (ratings.n_users + ratings.n_items)
    return size


def for_dense(ratings: Ratings, settings: PredictorSettings) -> int:
    """Surprise's KNNs, or else its Slope One."""
    counts, matrices = ratings.item_counts, 2
    if isinstance(settings, SurpriseKnn):
        counts = ratings.user_counts if settings.by == "user" else counts
        matrices = _MATRICES[settings.metric]
    return _BYTES_A_LISTED_RATING * len(ratings) + 8 * matrices * int(np.count_nonzero(counts)) ** 2


def require(name: str, needed: int, available: int) -> None:
    if needed > available:
        raise BadInput(
            f"{name} would need {_size(needed)} of memory and {_size(available)} is free; "
            "use fewer ratings or another method"
        )


def _size(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
