"""Directed distances between bags, from each instance's distance to the nearest member of the other bag.

Both functions take `nearest`, of shape (row bags, column instances), with squared distances as `NearestTable` gives
them, and the `offsets` that group its columns into bags. They return an array of shape (row bags, column bags). If a
column stands for several equal instances, `counts` says for how many.
"""

import numpy as np

from milpipe.compiled import compiled
from milpipe.kernels.compute.gaussian import NEGLIGIBLE, exponentials

SET_DISTANCES = ("meanmin", "minmin", "hausdorff")


def directed_distances(
    nearest: np.ndarray, offsets: np.ndarray, kind: str, squared: bool = False, counts: np.ndarray | None = None
) -> np.ndarray:
    """Return the mean ("meanmin"), the least ("minmin") or the greatest ("hausdorff") distance over each column bag."""
    if kind == "meanmin":
        return _bag_means(nearest, offsets, np.ones(offsets[-1], np.int64) if counts is None else counts, squared, 0.0)
    extremes = (np.minimum if kind == "minmin" else np.maximum).reduceat(nearest, offsets[:-1], axis=1)
    return extremes if squared else np.sqrt(extremes)


def directed_similarities(nearest: np.ndarray, offsets: np.ndarray, gamma: float, counts: np.ndarray) -> np.ndarray:
    """Return the mean of exp(−γd²) over each column bag."""
    return _bag_means(nearest, offsets, counts, True, float(gamma))


@compiled
def _bag_means(nearest: np.ndarray, offsets: np.ndarray, counts: np.ndarray, squared: bool, gamma: float) -> np.ndarray:
    """Average exp(−γd²) over each column bag or, if γ is zero, d² or d."""
    assert nearest.shape[1] == len(counts) == offsets[-1]
    means, values = np.empty((len(nearest), len(offsets) - 1)), np.empty(len(counts))
    weights = counts.astype(np.float64)
    sizes = np.array([weights[offsets[bag] : offsets[bag + 1]].sum() for bag in range(len(offsets) - 1)])
    for i in range(len(nearest)):
        row = nearest[i]
        if gamma:
            exponentials(row, gamma, NEGLIGIBLE, values)
        else:
            for j in range(len(row)):
                values[j] = row[j] if squared else np.sqrt(row[j])
        for bag in range(len(sizes)):
            total = 0.0
            for j in range(np.uintp(offsets[bag]), np.uintp(offsets[bag + 1])):
                total += weights[j] * values[j]
            means[i, bag] = total / sizes[bag]
    return means
