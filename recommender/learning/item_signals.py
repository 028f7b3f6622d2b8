"""Fitting what `ranking.learned` loads for each item, from events in time order.

The weights are those of EASE (Steck, 2019), which regresses each item on all the others:

    P = (XᵀX + Λ)⁻¹        B[x, y] = −P[x, y] / P[y, y]

X has a row for each user, scaled down for a long history. Λ grows with an item's own count, which
keeps popular items from explaining everything. Only the items that are commonest lately get a
column, and only a row's largest entries are kept, so the cost does not depend on the catalogue.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from matinee.recommender.learning.tasks import FIRST_PICKS, earlier_counts, pair_keys
from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.numeric.top_k import top
from matinee.recommender.predictors.base import Arrays

_ITEMS, _ENTRIES, _PENALTY = 2500, 96, 50.0
_MOST_EVENTS, _MOST_OF_ONE_USER = 1_000_000, 600
# In choosing the items, the oldest event counts e to the minus this. First picks fade faster.
_DECAY = 2.0
_PRIOR_USERS = 5


def fit_item_signals(
    users: np.ndarray, records: np.ndarray, types: EventTypes, n_items: int, weights: bool = True
) -> Arrays:
    """The priors alone, without the `weights`, take a small part of the time."""
    has_past = np.bincount(users[:-_MOST_EVENTS], minlength=users.max(initial=0) + 1) > 0
    users, records = users[-_MOST_EVENTS:], records[-_MOST_EVENTS:]
    recency = np.exp(_DECAY * (np.arange(len(users)) / max(len(users), 1) - 1))
    pairs = pair_keys(users, records["item"])
    _, first, times = np.unique(pairs, return_index=True, return_counts=True)
    repeated = (times > 1) | (records["count"][first] > 1)
    repeats = np.bincount(records["item"][first], repeated, n_items)
    first = np.sort(first)
    users, records, recency = users[first], records[first], recency[first]
    items, lengths = records["item"], np.bincount(users)[users]
    # An id with next to no other events says little, and is easy to make.
    trust = np.minimum(1, (lengths - 0.75) / 3)

    is_pick = types.show_interest(records) & ~has_past[users]
    picks = np.flatnonzero(is_pick)[earlier_counts(users[is_pick]) < FIRST_PICKS]
    picked = np.bincount(items[picks], (recency**3 * trust)[picks], n_items)
    shares = (repeats + _PRIOR_USERS * repeated.sum() / max(len(first), 1)) / (
        np.bincount(items, minlength=n_items) + _PRIOR_USERS
    )
    priors = np.column_stack([100 * picked / (picked.sum() or 1), shares]).astype(np.float32)
    if not weights:
        return {"priors": priors}

    commonness = np.bincount(items, recency * (lengths > 1), n_items)
    common = top(np.where(commonness > 0, commonness, -np.inf), _ITEMS)
    places = np.full(n_items, -1)
    places[common] = np.arange(len(common))
    kept = np.flatnonzero(places[items] >= 0)[::-1]
    kept = kept[earlier_counts(users[kept]) < _MOST_OF_ONE_USER]
    values = np.sqrt(trust * np.sqrt(40 / (lengths + 20)))[kept].astype(np.float32)
    shape = len(has_past), len(common)
    matrix = sparse.csr_matrix((values, (users[kept], places[items[kept]])), shape)
    return {"items": common, "priors": priors, **_largest_weights(matrix)}


def _largest_weights(matrix: sparse.csr_matrix) -> Arrays:
    size = matrix.shape[1]
    if not size:
        return {"neighbours": np.zeros((0, 0), np.uint16), "weights": np.zeros((0, 0), np.float16)}
    gram = (matrix.T @ matrix).toarray(order="F")
    gram[np.diag_indices(size)] += _PENALTY + gram.diagonal()
    upper = lapack.spotri(lapack.spotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0]
    weights = np.ascontiguousarray(upper + upper.T) / -upper.diagonal()
    np.fill_diagonal(weights, 0)
    neighbours = np.sort(np.abs(weights).argpartition(-min(size, _ENTRIES))[:, -_ENTRIES:])
    kept = np.take_along_axis(weights, neighbours, axis=1)
    return {"neighbours": neighbours.astype(np.uint16), "weights": kept.astype(np.float16)}
