"""An item's rating for no particular user, and how well attributes predict one."""

import re
from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from matinee.recommender.content.distance import ATTRIBUTE_KNN, AttributeDistance, knn_settings
from matinee.recommender.content.index import YEAR, ContentIndex
from matinee.recommender.content.nearest import best
from matinee.recommender.content.text import TITLE
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import ONE
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import DEFAULT_SCALE
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import Prediction

# How TMDb, IMDb and other exports name their audience's mean rating, likeliest first.
_VOTE_FIELDS = (
    *("voteaverage", "averagerating", "imdbscore", "imdbrating", "tmdbscore", "avgvote"),
    *("avgrating", "meanrating", "userscore", "score", "rating"),
)
_VOTE_SCALES = (5, 10, 100)
_TRIED_KS = range(2, 10)
_MAX_TESTED = 5000


class KnnScore(msgspec.Struct):
    """`accuracy` is the majority vote's on rounded values; the errors are those of the mean."""

    k: int
    accuracy: float
    rmse: float
    mae: float


class KnnReport(msgspec.Struct):
    """`commonest_accuracy` and `mean_rmse` are what guessing with no attributes achieves."""

    attribute: str
    items: int
    tested: int
    commonest: float
    commonest_accuracy: float
    mean_rmse: float
    scores: list[KnnScore]


def item_rating(content: ContentIndex, item: str) -> Prediction:
    """The item's mean rating or, if nobody has rated it, that of its nearest by attributes.

    Where no catalogued item has a rating, a vote average attribute stands in for ratings.
    """
    state, number = content.state, content.find(item)
    stats, totals, scale = state.item_stats, state.totals, state.scale
    if number >= 0 and (count := stats["star_count"][number]):
        return Prediction(float(stats["star_sum"][number] / ONE / count), "mean", False)

    with np.errstate(invalid="ignore"):
        known = np.where(stats["catalogued"], stats["star_sum"] / ONE / stats["star_count"], np.nan)
    if np.isnan(known).all() and (field := _vote_field(content)):
        votes = _votes(content, field)
        top = next((top for top in _VOTE_SCALES if np.nanmax(votes) <= top), np.nanmax(votes))
        known = scale.low + votes / top * (scale.high - scale.low)
        if number >= 0 and not np.isnan(known[number]):
            return Prediction(float(known[number]), field, False)

    metric = _metric(content)
    settings = metric.settings
    if number >= 0 and len(nearest := _nearest_values(content, metric, number, known, settings.k)):
        rating = nearest.mean() if settings.estimate == "mean" else _vote(nearest)
        return Prediction(float(np.clip(rating, scale.low, scale.high)), ATTRIBUTE_KNN, False)
    if totals["star_count"]:
        return Prediction(float(totals["star_sum"] / ONE / totals["star_count"]), "mean", True)
    middle = (scale.low + scale.high) / 2 if np.isnan(known).all() else np.nanmean(known)
    return Prediction(float(middle), "mean", True)


def score_estimates(
    items: Sequence[Item], model_config: ModelConfig, attribute: str | None = None
) -> KnnReport:
    """Predict each item's `attribute` from the other items, by their other attributes.

    Of a large catalogue, a fixed sample is predicted, still from all of the others.
    """
    state = State(model_config, DEFAULT_SCALE)
    state.put_items(items)
    content = ContentIndex(state)
    content.refresh()
    field = _vote_field(content) if attribute is None else attribute.casefold()
    if field is None or not content.is_numeric(field):
        numeric = ", ".join(content.numeric_fields[:40]) or "none"
        missing = "no vote average" if attribute is None else f"no number named {attribute[:80]!r}"
        raise BadInput(f"the items have {missing} to predict; their numeric attributes: {numeric}")
    known = _votes(content, field) if _vote_rank(field) >= 0 else content.column(field)
    valued = np.flatnonzero(~np.isnan(known))
    if len(valued) <= max(_TRIED_KS):
        raise BadInput(f"at least {max(_TRIED_KS) + 1} items need a value for `{field}`")
    sample = valued[np.argsort(state.item_stats["hash"][valued])[:_MAX_TESTED]]
    metric = _metric(content, field)
    found = [
        _nearest_values(content, metric, item, known, max(_TRIED_KS)) for item in sample.tolist()
    ]
    tested = np.array([len(values) > 0 for values in found])
    if not tested.any():
        raise BadInput(f"the items have no other attributes to predict `{field}` from")

    nearest, truth = np.array([values for values in found if len(values)]), known[sample[tested]]
    scores = []
    for k in _TRIED_KS:
        votes, errors = [_vote(row) for row in nearest[:, :k]], nearest[:, :k].mean(axis=1) - truth
        accuracy = np.mean(votes == _rounded(truth))
        scores.append(KnnScore(k, float(accuracy), _rms(errors), float(np.abs(errors).mean())))
    commonest = _vote(np.sort(known[valued]))
    accuracy, spread = np.mean(_rounded(truth) == commonest), _rms(truth - known[valued].mean())
    return KnnReport(field, len(valued), len(truth), commonest, float(accuracy), spread, scores)


def _metric(content: ContentIndex, *without: str) -> AttributeDistance:
    """A title says what an item is and not how good, so here it serves only as a last resort."""
    numbers = set(content.measures).difference(without, [YEAR])
    named = knn_settings(content.state.model_config).attributes
    if (numbers or not content.values.empty) and not named:
        without += (TITLE,)
    return AttributeDistance(content, without)


def _nearest_values(
    content: ContentIndex, metric: AttributeDistance, item: int, known: np.ndarray, k: int
) -> np.ndarray:
    """`known` for the k nearest other items that have it, nearest first."""
    distances = metric.distances(item)
    if distances is None:
        return np.zeros(0)
    scores = np.where(np.isnan(known), -np.inf, -distances)
    scores[item] = -np.inf
    return known[best(scores, content.state.item_stats, k)["item"]]


def _vote(values: np.ndarray) -> float:
    """The commonest rounded value. Of equally common ones, the first wins."""
    return Counter(_rounded(values).tolist()).most_common(1)[0][0]


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.floor(values + 0.5)


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _vote_rank(field: str) -> int:
    """The field's place in `_VOTE_FIELDS`, whatever separates its words, or -1."""
    name = re.sub("[ _-]", "", field)
    return _VOTE_FIELDS.index(name) if name in _VOTE_FIELDS else -1


def _vote_field(content: ContentIndex) -> str | None:
    fields = sorted((f for f in content.numeric_fields if _vote_rank(f) >= 0), key=_vote_rank)
    return next((field for field in fields if (content.column(field) > 0).any()), None)


def _votes(content: ContentIndex, field: str) -> np.ndarray:
    """Exports write 0 for an item that nobody has voted on."""
    column = content.column(field)
    return np.where(column > 0, column, np.nan)
