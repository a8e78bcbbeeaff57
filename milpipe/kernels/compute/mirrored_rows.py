"""Filling a cache that can hold the whole kernel, with each pair of points computed once."""

import numpy as np

from milpipe.compiled import compiled
from milpipe.kernels.compute.gaussian import NEGLIGIBLE, exponentials
from milpipe.kernels.compute.pairwise import TILE
from milpipe.kernels.compute.points import Points
from milpipe.threads import map_tiles


class MirroredFill:
    """A `Fill` of Gaussian rows that are never dropped. Entries at the points filled before come from their rows.

    It keeps a copy of the points with those first, so that the others are one matrix. See `suits_plain_products`.
    """

    def __init__(self, points: Points, gamma: float) -> None:
        self._matrix = points.matrix.compress(points.used_features, axis=1)
        self._norms, self._gamma = points.squared_norms.copy(), gamma
        self._order, self._slot = np.arange(len(points)), np.full(len(points), -1)
        self._n_filled = 0

    def __call__(self, points: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> None:
        for top in range(0, len(points), TILE // 2):
            self._fill(points[top : top + TILE // 2], rows, slots[top : top + TILE // 2])

    def _fill(self, points: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> None:
        own, width = slice(self._n_filled, self._n_filled + len(points)), TILE * TILE // len(points)
        _bring_forward(points, own.start, self._order, self._matrix, self._norms)

        def write(left: int) -> None:
            span = slice(left, left + width)
            products = self._matrix[own] @ self._matrix[span].T
            _write_gaussians(products, self._norms[own], self._norms[span], self._gamma, rows, slots, self._order[span])

        list(map_tiles(write, range(own.start, len(self._order), width)))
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
def _write_gaussians(
    products: np.ndarray,
    norms: np.ndarray,
    column_norms: np.ndarray,
    gamma: float,
    rows: np.ndarray,
    slots: np.ndarray,
    columns: np.ndarray,
) -> None:
    values = np.empty(len(columns))
    for i in range(len(slots)):
        distances, norm, row = products[i], norms[i], rows[slots[i]]
        for j in range(len(columns)):
            distances[j] = max(norm + column_norms[j] - 2 * distances[j], 0.0)
        exponentials(distances, gamma, NEGLIGIBLE, values)
        for j in range(len(columns)):
            row[np.uintp(columns[j])] = values[j]


@compiled
def _mirror(rows: np.ndarray, slot: np.ndarray, points: np.ndarray, slots: np.ndarray) -> None:
    for filled in range(len(slot)):
        if slot[filled] >= 0:
            source = rows[slot[filled]]
            for k in range(len(points)):
                rows[np.uintp(slots[k]), filled] = source[np.uintp(points[k])]
