"""Filling a cache that can hold the whole kernel, with each pair of points computed once."""

from collections.abc import Callable

import numpy as np

from milpipe.compiled import compiled
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import Points
from milpipe.kernels.compute.tiles import TILE, spans
from milpipe.threads import map_tiles


class MirroredFill:
    """A `Fill` of rows that are never dropped. Entries at the points filled before are copied from their rows.

    It reorders a copy of the dense points so that those come first, and the others are one matrix. On 4,000
    features, that makes a fit 1.5 to 1.8 times as fast as computing whole rows.
    """

    def __init__(self, points: Points, tile: Callable[[Pairwise, slice, slice], np.ndarray]) -> None:
        self._points, self._tile = Points(points.matrix.compress(points.used_features, axis=1)), tile
        self._pairs = Pairwise(self._points, self._points)  # With no unused feature, it reads these very arrays.
        self._order, self._slot = np.arange(len(points)), np.full(len(points), -1)
        self._n_filled = 0

    def __call__(self, points: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> None:
        for part in spans(0, len(points), TILE // 2):
            self._fill(points[part], rows, slots[part])

    def _fill(self, points: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> None:
        own = slice(self._n_filled, self._n_filled + len(points))
        _bring_forward(points, own.start, self._order, self._points.matrix, self._points.squared_norms)

        def write(columns: slice) -> None:
            _scatter(self._tile(self._pairs, own, columns), slots, self._order[columns], rows)

        list(map_tiles(write, spans(own.start, len(self._order), TILE * TILE // len(points))))
        _mirror(rows, self._slot, points, slots)
        self._slot[points], self._n_filled = slots, own.stop


@compiled
def _bring_forward(points: np.ndarray, first: int, order: np.ndarray, matrix: np.ndarray, norms: np.ndarray) -> None:
    """Swap `points` into the places from `first` on."""
    place = np.empty_like(order)
    for k in range(len(order)):
        place[order[k]] = k
    for k in range(len(points)):
        a, b = first + k, place[points[k]]
        place[order[a]] = b
        order[a], order[b] = order[b], order[a]
        norms[a], norms[b] = norms[b], norms[a]
        for feature in range(matrix.shape[1]):
            matrix[a, feature], matrix[b, feature] = matrix[b, feature], matrix[a, feature]


@compiled
def _scatter(tile: np.ndarray, slots: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> None:
    """Set `rows[np.ix_(slots, columns)] = tile`, several times faster."""
    for i in range(len(slots)):
        values, row = tile[i], rows[slots[i]]
        for j in range(len(columns)):
            row[np.uintp(columns[j])] = values[j]


@compiled
def _mirror(rows: np.ndarray, slot: np.ndarray, points: np.ndarray, slots: np.ndarray) -> None:
    """Copy the entries between `points` and the points filled before from the rows of the latter."""
    filled = np.flatnonzero(slot >= 0)
    for first in range(0, len(filled), 16):  # So few rows stay in the cache while they are read.
        some = filled[first : first + 16]
        for k in range(len(points)):
            row, point = rows[slots[k]], np.uintp(points[k])
            for other in some:
                row[np.uintp(other)] = rows[np.uintp(slot[np.uintp(other)]), point]
