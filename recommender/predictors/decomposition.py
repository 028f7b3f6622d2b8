"""The leading singular vectors of a sparse matrix."""

from typing import Any

import numpy as np

# ARPACK needs room beyond the vectors asked for, and small matrices are quicker dense.
_SMALL_SIDE = 64


def right_vectors(matrix: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k largest singular values, and their vectors as columns. Zeros pad a lower rank."""
    from scipy.sparse.linalg import svds

    values, vectors = np.zeros(k), np.zeros((matrix.shape[1], k))
    if not matrix.count_nonzero():
        return values, vectors
    if min(matrix.shape) > max(k + 1, _SMALL_SIDE):
        start = np.random.default_rng(0).normal(size=min(matrix.shape))
        _, found, rows = svds(matrix, k, v0=start, tol=1e-4, return_singular_vectors="vh")
    else:
        _, found, rows = np.linalg.svd(matrix.toarray(), full_matrices=False)
    kept = np.argsort(-found)[: min(k, np.count_nonzero(found > 1e-6 * found.max()))]
    values[: len(kept)], vectors[:, : len(kept)] = found[kept], rows[kept].T
    return values, vectors
