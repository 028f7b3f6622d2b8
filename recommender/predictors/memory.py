"""Estimates of a fit's memory, so that one that needs too much is refused before it starts."""

from matinee.recommender.predictors.base import Method, Ratings
from matinee.recommender.predictors.settings import PredictorSettings
from matinee.recommender.schema.errors import BadInput

_BYTES_PER_RATING = 80


def for_training(method: Method, ratings: Ratings, settings: PredictorSettings) -> int:
    """Surprise sees a sample of very many users, so the users' factors count at 4 bytes."""
    width = getattr(settings, "factors", 0) + 2
    factors = width * (16 * ratings.n_items + 4 * ratings.n_users)
    return _BYTES_PER_RATING * len(ratings) + factors + method.extra_memory(ratings)


def require(name: str, needed: int, available: int) -> None:
    if needed > available:
        raise BadInput(
            f"{name} would need {_size(needed)} of memory and {_size(available)} is free; "
            "use fewer ratings or another method"
        )


def _size(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
