"""Genre relevance: whether a method's top films are of the user's favourite genres."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from matinee.recommender.comparison.metrics import Metrics, precision_and_recall
from matinee.recommender.predictors.base import Ratings, Scorer
from matinee.recommender.predictors.grouping import Groups
from matinee.recommender.schema.items import Item

TOP = 15
NO_GENRE = "(no genres listed)"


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


def relevant(films: Sequence[frozenset[str]], liked: set[str]) -> np.ndarray:
    """True for a film with more favourite genres than others."""
    return np.array([2 * len(genres & liked) > len(genres) for genres in films])


def score(scorer: Scorer, train: Ratings, histories: Groups, users: int, seed: int) -> Metrics:
    """Of the top 15 unrated films of a seeded sample of users. Empty where there are no genres."""
    films = [genres_of(item) for item in train.catalogue or ()]
    if not any(films):
        return {}
    random = np.random.default_rng(seed)
    counts = []
    for user in random.permutation(np.flatnonzero(train.user_counts))[:users]:
        history = histories.history(user)
        # Shuffled, so that the catalogue's order does not settle ties.
        unrated = random.permutation(np.setdiff1d(np.arange(train.n_items), history.items))
        is_relevant = relevant(films, favourites(films[item] for item in history.items))[unrated]
        best = np.argsort(-scorer.predict(history, unrated)[0], kind="stable")[:TOP]
        counts.append((is_relevant[best].sum(), len(best), is_relevant.sum()))
    values = precision_and_recall(*np.array(counts).T)
    return {f"genre_{name}": value for name, value in values.items()}
