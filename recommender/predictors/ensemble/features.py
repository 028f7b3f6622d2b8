"""The network's input features for one user and some items."""

import numpy as np

from matinee.recommender.predictors.ensemble import gaussian_process, layout
from matinee.recommender.predictors.ensemble.gaussian_process import Points
from matinee.recommender.schema.events import DAY_MS

# The solve takes the cube of this, so a longer history is cut to its latest ratings.
MAX_HISTORY = 2000
_CHUNK = 256
_USER_FEATURES = 11


def features(weights: np.ndarray, rated: Points, z: np.ndarray, targets: Points) -> np.ndarray:
    """A row for each target. Its first column is the Gaussian process's own prediction."""
    from scipy.linalg import cho_factor, cho_solve

    rated, z = rated.take(slice(-MAX_HISTORY, None)), z[-MAX_HISTORY:]
    alpha = residuals = z - rated.rows[:, layout.BIAS]
    user_features = np.zeros(_USER_FEATURES)
    if len(z):
        matrix = gaussian_process.covariance(weights, rated)
        alpha = cho_solve(cho_factor(matrix, check_finite=False), residuals, check_finite=False)
        user_features[:] = _user_features(rated, z, residuals, alpha)
    centred = layout.centred(z)
    summed = np.column_stack(
        [alpha, np.ones_like(z), centred, centred**2, layout.centred(residuals)]
    )
    chunks = [
        _from_kernels(weights, rated, summed, targets.take(slice(start, start + _CHUNK)))
        for start in range(0, len(targets.times), _CHUNK)
    ]
    days = targets.times[:, None] / DAY_MS - targets.rows[:, layout.FIRST_DAY : layout.MEAN_DAY + 1]
    ages = np.arcsinh(days) * (targets.rows[:, layout.POPULARITY, None] > 0)
    place = (np.searchsorted(rated.times, targets.times) + 0.5) / (len(z) + 1)
    user_features = np.broadcast_to(user_features, (len(place), _USER_FEATURES))
    columns = np.concatenate(chunks), targets.rows[:, layout.SUMMARY], ages, place, user_features
    return np.column_stack(columns).astype(np.float32)


def _from_kernels(
    weights: np.ndarray, rated: Points, summed: np.ndarray, targets: Points
) -> np.ndarray:
    """The prediction, each kernel's share of it, and weighted means of the nearby ratings."""
    sums = np.empty((gaussian_process.KERNELS, len(targets.times), summed.shape[1]), np.float32)
    for k, part in enumerate(gaussian_process.kernels(targets, rated)):
        sums[k] = part @ summed
    shares = weights[:-1, None] * sums[:, :, 0]
    support, totals = sums[gaussian_process.LOCAL, :, 1], sums[gaussian_process.LOCAL, :, 2:]
    means = (totals / (support[:, :, None] + 0.5)).mT.reshape(-1, len(targets.times))
    prediction = targets.rows[:, layout.BIAS] + shares.sum(axis=0)
    return np.vstack([prediction, shares, np.log1p(support), means]).T


def _user_features(
    rated: Points, z: np.ndarray, residuals: np.ndarray, alpha: np.ndarray
) -> list[float]:
    low, middle, high = np.sort(z)[[0, len(z) // 2, -1]]
    misfit = np.log((alpha @ residuals + 2) / (len(z) + 2))
    item_means = rated.rows[:, [layout.BIAS, layout.POPULARITY]].mean(axis=0)
    statistics = z.mean(), z.std(), low, middle, high, np.mean(z == high)
    return [np.log1p(len(z)), residuals.mean(), misfit, *statistics, *item_means]
