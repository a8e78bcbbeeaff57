"""Products and distances between bags that have one vector each."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import manhattan_distances

from milpipe.bags import Matrix
from milpipe.compiled import compiled
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import Points, as_dense

_WIDEST_DENSE = 2048
_FEATURES_IN_CACHE = 512


def compare_vectors(rows: Matrix, columns: Matrix, metric: str) -> np.ndarray:
    """Return the "linear" products, or the "squared", "euclidean" or "manhattan" distances, of two sets of vectors."""
    if metric == "manhattan":
        if sparse.issparse(rows) and rows.shape[1] > _WIDEST_DENSE:
            return manhattan_distances(rows, columns)
        return _manhattan(np.ascontiguousarray(as_dense(rows)), np.ascontiguousarray(as_dense(columns)))
    points = Points.of(columns, None)
    pairs = Pairwise(points if rows is columns else Points.of(rows, None), points)
    values = (pairs.products if metric == "linear" else pairs.squared_distances)(slice(None), slice(None))
    return np.sqrt(values) if metric == "euclidean" else values


@compiled(fastmath={"reassoc"})
def _manhattan(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return Manhattan distances. SciPy's loop does not vectorise, and would take a third of a small fit of `auto`."""
    assert rows.shape[1] == columns.shape[1]
    out = np.zeros((len(rows), len(columns)))
    for first in range(0, rows.shape[1], _FEATURES_IN_CACHE):
        features = range(np.uintp(first), np.uintp(min(first + _FEATURES_IN_CACHE, rows.shape[1])))
        for i in range(len(rows)):
            for j in range(len(columns)):
                total = 0.0
                for feature in features:
                    total += abs(rows[i, feature] - columns[j, feature])
                out[i, j] += total
    return out
