"""What the network is shown about one user and some items."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from matinee.recommender.predictors.ensemble import layout, process
from matinee.recommender.predictors.ensemble.process import Points
from matinee.recommender.schema.events import DAY_MS

# The solve takes the cube of this, so a longer history is cut to its latest ratings.
MOST_HISTORY = 2000
_CHUNK = 256
_ABOUT_USER = 11


def evidence(weights: np.ndarray, rated: Points, z: np.ndarray, asked: Points) -> np.ndarray:
    """A row for each asked item. Its first column is the Gaussian process's own prediction."""
    rated, z = rated.take(slice(-MOST_HISTORY, None)), z[-MOST_HISTORY:]
    alpha = left = z - rated.rows[:, layout.BIAS]
    about_user = np.zeros(_ABOUT_USER)
    if len(z):
        matrix = process.covariance(weights, rated)
        alpha = cho_solve(cho_factor(matrix, check_finite=False), left, check_finite=False)
        about_user[:] = _about_user(rated, z, left, alpha)
    centred = layout.centred(z)
    summed = np.column_stack([alpha, np.ones_like(z), centred, centred**2, layout.centred(left)])
    chunks = [
        _from_kernels(weights, rated, summed, asked.take(slice(start, start + _CHUNK)))
        for start in range(0, len(asked.times), _CHUNK)
    ]
    days = asked.times[:, None] / DAY_MS - asked.rows[:, layout.FIRST_DAY : layout.MEAN_DAY + 1]
    ages = np.arcsinh(days) * (asked.rows[:, layout.POPULARITY, None] > 0)
    place = (np.searchsorted(rated.times, asked.times) + 0.5) / (len(z) + 1)
    about_user = np.broadcast_to(about_user, (len(place), _ABOUT_USER))
    columns = np.concatenate(chunks), asked.rows[:, layout.SUMMARY], ages, place, about_user
    return np.column_stack(columns).astype(np.float32)


def _from_kernels(
    weights: np.ndarray, rated: Points, summed: np.ndarray, asked: Points
) -> np.ndarray:
    """The prediction, each kernel's share of it, and weighted means of the nearby ratings."""
    sums = np.empty((process.KERNELS, len(asked.times), summed.shape[1]), np.float32)
    for k, part in enumerate(process.kernels(asked, rated)):
        sums[k] = part @ summed
    shares = weights[:-1, None] * sums[:, :, 0]
    support, totals = sums[process.LOCAL, :, 1], sums[process.LOCAL, :, 2:]
    means = (totals / (support[:, :, None] + 0.5)).mT.reshape(-1, len(asked.times))
    prediction = asked.rows[:, layout.BIAS] + shares.sum(axis=0)
    return np.vstack([prediction, shares, np.log1p(support), means]).T


def _about_user(rated: Points, z: np.ndarray, left: np.ndarray, alpha: np.ndarray) -> list[float]:
    low, middle, high = np.sort(z)[[0, len(z) // 2, -1]]
    misfit = np.log((alpha @ left + 2) / (len(z) + 2))
    picks = rated.rows[:, [layout.BIAS, layout.POPULARITY]].mean(axis=0)
    habits = z.mean(), z.std(), low, middle, high, np.mean(z == high)
    return [np.log1p(len(z)), left.mean(), misfit, *habits, *picks]
