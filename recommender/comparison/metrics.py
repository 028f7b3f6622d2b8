"""How close predictions are to the test ratings, and to the user's favourite genres."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from matinee.recommender.predictors.base import Ratings, Scorer
from matinee.recommender.predictors.grouping import timelines
from matinee.recommender.schema.events import Scale
from matinee.recommender.schema.items import Item

TOP = 10
Metrics = dict[str, float]
GENRE_TOP = 15
NO_GENRE = "(no genres listed)"


def relevant_from(scale: Scale) -> float:
    """3.5 on a five-star scale: 70% of the top, and never in the scale's lower half."""
    return max(scale.high * 7 / 10, (scale.low + scale.high) / 2)


def errors(test: Ratings, predicted: np.ndarray) -> Metrics:
    residuals = predicted - test.value
    return {"rmse": float(np.sqrt(np.mean(residuals**2))), "mae": float(np.mean(np.abs(residuals)))}


def top_n_metrics(test: Ratings, predicted: np.ndarray) -> Metrics:
    """Precision and recall at 10, averaged over users. An empty ratio counts as 0.

    A user is recommended those of their 10 best-predicted test items that are predicted to be
    relevant.
    """
    order = np.lexsort((-predicted, test.user))
    _, first, user = np.unique(test.user[order], return_index=True, return_inverse=True)
    threshold = relevant_from(test.scale)
    relevant = test.value[order] >= np.float32(threshold)
    recommended = (np.arange(len(user)) - first[user] < TOP) & (predicted[order] >= threshold)
    counts = (np.bincount(user, flags) for flags in (relevant & recommended, recommended, relevant))
    return precision_and_recall(*counts)


def precision_and_recall(
    hits: np.ndarray, recommended: np.ndarray, relevant: np.ndarray
) -> Metrics:
    """From each user's counts. F1 is the harmonic mean of the two averages."""
    precision = float(np.mean(hits / np.maximum(recommended, 1)))
    recall = float(np.mean(hits / np.maximum(relevant, 1)))
    f1 = 2 * precision * recall / (precision + recall) if precision else 0.0
    return {"precision": precision, "recall": recall, "f1": f1}


def genres_of(item: Item | None) -> frozenset[str]:
    for name, value in item.attributes.items() if item else ():
        if name.lower() in ("genres", "genre"):
            return frozenset(map(str, value if isinstance(value, list) else [value])) - {NO_GENRE}
    return frozenset()


def favourites(rated: Iterable[frozenset[str]]) -> set[str]:
    """The upper half, rounded up, of the genres by how many rated films carry each."""
    counts = Counter(genre for genres in rated for genre in genres)
    ordered = sorted(counts, key=lambda genre: (-counts[genre], genre))
    return set(ordered[: (len(ordered) + 1) // 2])


def genre_metrics(scorer: Scorer, train: Ratings, users: int, seed: int) -> Metrics:
    """Of the top 15 unrated films of a seeded sample of users. Empty where there are no genres.

    A film is relevant if it has more of the user's favourite genres than others.
    """
    films = [genres_of(item) for item in train.catalogue or ()]
    if not any(films):
        return {}
    random, histories, counts = np.random.default_rng(seed), timelines(train), []
    for user in random.permutation(np.flatnonzero(train.user_counts))[:users]:
        history = histories.history(user)
        # Shuffled, so that the catalogue's order does not settle ties.
        unrated = random.permutation(np.setdiff1d(np.arange(train.n_items), history.items))
        liked = favourites(films[item] for item in history.items)
        is_relevant = np.array([2 * len(film & liked) > len(film) for film in films])[unrated]
        best = np.argsort(-scorer.predict(history, unrated)[0], kind="stable")[:GENRE_TOP]
        counts.append((is_relevant[best].sum(), len(best), is_relevant.sum()))
    values = precision_and_recall(*np.array(counts).T)
    return {f"genre_{name}": value for name, value in values.items()}
