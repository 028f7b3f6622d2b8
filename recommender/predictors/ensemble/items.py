"""Everything that the ensemble learns about items.

The factors are RSVD's, except that the penalty draws an item's bias and factors towards what its
description predicts (its attributes, audience and popularity) and not towards zero. A user's are
drawn towards what the items that they chose to rate predict. This is the regression-based latent
factor model of Agarwal and Chen (2009), and it helps most where ratings are few.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.stats import rankdata

from matinee.recommender.predictors import linear, rsvd
from matinee.recommender.predictors.base import Ratings
from matinee.recommender.predictors.ensemble import layout
from matinee.recommender.predictors.grouping import Groups, by_item, by_user
from matinee.recommender.predictors.truncated import right_vectors
from matinee.recommender.schema.events import DAY_MS
from matinee.recommender.schema.items import Item

EPOCHS = 10
BIAS_PENALTY, FACTOR_PENALTY, PRIOR_PENALTY = 6.0, 22.0, 10.0
_BLOCK = 100_000
NUMBERS = 6


class ItemEncoder:
    """Holds the encoded catalogue, which is the same for every fold."""

    def __init__(self, ratings: Ratings, factors: int, seed: int) -> None:
        self.settings = rsvd.RsvdSettings(factors=factors, seed=seed)
        values, self.numbers = _encode_attributes(ratings.catalogue or [], ratings.n_items)
        self.content = _embedding(values.T)

    def rows(self, ratings: Ratings) -> np.ndarray:
        """A row for each item, from standardised ratings."""
        rows = np.zeros((ratings.n_items, layout.FACTORS.start + self.settings.factors), np.float32)
        _summarise(ratings, rows)
        # Who chose to rate what, with busy users and popular items weighing less.
        weights = ratings.user_counts[ratings.user].astype(np.float32) ** -0.5
        chose = csr_array((weights, (ratings.user, ratings.item)), (ratings.n_users, len(rows)))
        rows[:, layout.AUDIENCE] = _embedding(chose * np.maximum(ratings.item_counts, 1) ** -0.5)
        rows[:, layout.CONTENT], rows[:, layout.YEAR] = self.content, self.numbers[:, 0]

        popularity = rows[:, layout.POPULARITY]
        trends = np.ones(len(rows)), popularity, popularity**2 / 3, self.numbers[:, 0] ** 2 / 2
        described = np.column_stack(
            [*trends, self.numbers, rows[:, layout.RATERS_ACTIVITY], rows[:, layout.EMBEDDINGS]]
        ).astype(np.float32)
        chosen = (chose @ described) / np.sqrt(ratings.user_counts + 3, dtype=np.float32)[:, None]
        table, prior, user_biases = _factorise(ratings, self.settings, described, chosen)

        rows[:, layout.BIAS], rows[:, layout.PRIOR] = table[:, linear.OFFSET], prior
        rows[:, layout.FACTORS] = table[:, linear.FACTORS :]
        errors = ratings.value - user_biases[ratings.user] - rows[ratings.item, layout.BIAS]
        rows[:, layout.SPREAD] = _item_means(ratings, layout.centred(errors**2), 5)
        return rows


def _summarise(ratings: Ratings, rows: np.ndarray) -> None:
    user, counts = ratings.user, ratings.user_counts[ratings.user]
    others = np.bincount(user, ratings.value, ratings.n_users)[user] - ratings.value
    rows[:, layout.MEAN] = _item_means(ratings, ratings.value, 2)
    rows[:, layout.POPULARITY] = np.log1p(ratings.item_counts) / 2
    rows[:, layout.RATERS_BIAS] = _item_means(ratings, others / (counts + 2), 2)
    rows[:, layout.RATERS_ACTIVITY] = _item_means(ratings, layout.centred(np.log(counts)), 1)
    days = ratings.time // DAY_MS
    first = np.full(ratings.n_items, days.max(initial=0))
    np.minimum.at(first, ratings.item, days)
    rows[:, layout.FIRST_DAY] = np.where(ratings.item_counts, first, 0)
    rows[:, layout.MEAN_DAY] = _item_means(ratings, days, 1e-9)


def _item_means(ratings: Ratings, values: np.ndarray, shrinkage: float) -> np.ndarray:
    return np.bincount(ratings.item, values, ratings.n_items) / (ratings.item_counts + shrinkage)


def _embedding(matrix: Any) -> np.ndarray:
    """A unit vector for each column, or zeros for an empty one."""
    values, vectors = right_vectors(matrix, layout.EMBEDDING)
    vectors *= values
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-3)


def _factorise(
    ratings: Ratings, settings: rsvd.RsvdSettings, described: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The items' table, the biases that their descriptions predict, and the users' biases."""
    users, items = by_user(ratings), by_item(ratings)
    table, user_vectors = rsvd.initial_factors(ratings, settings)
    penalty = linear.penalties(BIAS_PENALTY, FACTOR_PENALTY, settings.factors)

    def solve_about_prior(
        fixed: np.ndarray, groups: Groups, held: int, solved: np.ndarray, described: np.ndarray
    ) -> np.ndarray:
        """Regress `solved` on its description, then solve for each row's departure from that."""
        counts = np.diff(groups.starts)
        weighted = described * (counts / (counts + 3)).astype(np.float32)[:, None]
        gram = weighted.T @ described + PRIOR_PENALTY * np.eye(described.shape[1])
        prior = described @ np.linalg.solve(gram, weighted.T @ solved).astype(np.float32)
        prior[:, held] = 0
        own, left = np.repeat(np.arange(len(solved)), counts), groups.values.copy()
        for start in range(0, len(left), _BLOCK):
            block = slice(start, start + _BLOCK)
            left[block] -= np.einsum("nf,nf->n", prior[own[block]], fixed[groups.others[block]])
        solved -= prior
        rsvd.solve_all(fixed, penalty, groups._replace(values=left), held, solved)
        solved += prior
        return prior

    for _ in range(EPOCHS):
        solve_about_prior(table, users, linear.OFFSET, user_vectors, chosen)
        prior = solve_about_prior(user_vectors, items, linear.ONE, table, described)
    return table, prior[:, linear.OFFSET], user_vectors[:, linear.ONE]


def _encode_attributes(catalogue: Sequence[Item | None], n_items: int) -> tuple[Any, np.ndarray]:
    """Unit rows of the values that items share, and their numbers as ranks about 0.

    The numbers are the year, then the commonest numeric attributes. A missing one is 0.
    """
    item_lists: dict[tuple, list[int]] = defaultdict(list)
    numeric: dict[str | None, dict[int, float]] = defaultdict(dict)
    for number, item in enumerate(catalogue[:n_items]):
        if item is None:
            continue
        if item.year is not None:
            numeric[None][number] = item.year
        for name, value in item.attributes.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                numeric[name][number] = min(max(value, -1e300), 1e300)
            else:
                for each in dict.fromkeys(value if isinstance(value, list) else [value]):
                    item_lists[name, each].append(number)

    ranks = np.zeros((n_items, NUMBERS), np.float32)
    sizes = Counter({name: len(known) for name, known in numeric.items() if name is not None})
    for column, key in enumerate([None, *(name for name, _ in sizes.most_common(NUMBERS - 1))]):
        if known := numeric[key]:
            share = (rankdata(list(known.values())) - 0.5) / len(known)
            ranks[list(known), column] = (share - 0.5) * 12**0.5

    shared = [items for items in item_lists.values() if len(items) > 1]
    rows = np.array([item for items in shared for item in items], np.int32)
    columns = np.repeat(np.arange(len(shared)), [len(items) for items in shared])
    matrix = csr_array((np.ones(len(rows)), (rows, columns)), (n_items, len(shared)))
    return diags_array(np.maximum(matrix.sum(axis=1), 1) ** -0.5) @ matrix, ranks
