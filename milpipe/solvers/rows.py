"""Kernel rows for the solver: a whole matrix, or a bounded cache of rows computed on demand."""

from collections.abc import Callable

import numpy as np

CACHE_BYTES = 512 * 2**20
WORKING_SET = 512  # the most rows that the solver needs at once


class KernelRows:
    """A symmetric kernel held whole. The row of point `p` is `rows[slot[p]]`."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.rows = np.require(matrix, np.float64, ["C", "W"])
        self.slot = np.arange(len(matrix))

    def require(self, points: np.ndarray) -> None:
        """Make sure that the rows of `points` are at hand."""

    def take(self, points: np.ndarray) -> np.ndarray:
        """The rows of at most `WORKING_SET` points."""
        self.require(points)
        return self.rows[self.slot[points]]

    def combine(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Σ weight × row, over any number of points."""
        total = np.zeros(len(self.slot))
        used = np.flatnonzero(weights)
        for start in range(0, len(used), WORKING_SET):
            batch = used[start : start + WORKING_SET]
            total += weights[batch] @ self.take(points[batch])
        return total


class RowCache(KernelRows):
    """Rows made by `compute(points)`, of which the least recently required are dropped first."""

    def __init__(self, compute: Callable[[np.ndarray], np.ndarray], n_points: int, n_bytes: int = CACHE_BYTES) -> None:
        capacity = min(n_points, max(WORKING_SET, n_bytes // (8 * n_points)))
        self.compute = compute
        self.rows = np.empty((capacity, n_points))
        self.slot = np.full(n_points, -1)
        self._holder = np.full(capacity, -1)
        self._last_required = np.zeros(capacity, np.int64)
        self._clock = 0

    def require(self, points: np.ndarray) -> None:
        self._clock += 1
        slots = self.slot[points]
        self._last_required[slots[slots >= 0]] = self._clock
        missing = np.unique(points[slots < 0])
        if len(missing) == 0:
            return
        fresh = self.compute(missing)
        freed = np.argsort(self._last_required, kind="stable")[: len(missing)]
        dropped = self._holder[freed]
        self.slot[dropped[dropped >= 0]] = -1
        self.rows[freed], self._holder[freed], self._last_required[freed] = fresh, missing, self._clock
        self.slot[missing] = freed
