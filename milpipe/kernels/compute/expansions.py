"""Kernel expansions Σⱼ coefⱼ k(x, yⱼ) at many points x, without storing the kernel."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.kernels.compute.gaussian import LOG2_E, adder_of_powers
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import Points, evenly_spaced
from milpipe.kernels.compute.tiles import TILE, Reducer, Strip, reduce_tiles, strips_of

_FARTHEST = 1e3  # Up to this γ‖x‖², cancellation in ‖x‖² + ‖y‖² − 2x·y leaves the exponent good to about 1e-12.
_MOST_FEATURES = 256  # With more, the products are all the work, and extended copies of the points only add to it.
_PROBES = 32


@dataclass
class _Products(Reducer):
    """Adds each tile's product with its part of `coef` to `out`, by calling `add_product(tile, coef, out)`."""

    add_product: Callable[[np.ndarray, Matrix, np.ndarray], Any]
    coef: Matrix
    out: np.ndarray

    def add(self, tile: np.ndarray, strip: Strip, columns: slice, partial: None) -> None:
        self.add_product(tile, self.coef[columns], self.out[strip.rows])


def expansion(kernel_tile: Callable[..., np.ndarray], points: Points, support: Points, coef: Matrix) -> np.ndarray:
    """Return K(points, support) @ coef, where `kernel_tile(pairs, rows, columns)` computes a tile of K."""
    pairs, products = Pairwise(points, support), _Products(_add_product, coef, np.zeros((len(points), *coef.shape[1:])))
    # A sparse `coef` is slow to slice, so its tiles are wide.
    strips = strips_of(len(points), len(support), TILE, 4 * TILE) if sparse.issparse(coef) else pairs.strips()
    reduce_tiles(partial(kernel_tile, pairs), strips, products)
    return products.out


def _add_product(tile: np.ndarray, coef: Matrix, out: np.ndarray) -> None:
    out += tile @ coef


def suits_extended_products(points: Points, support: Points, gamma: float, slack: float) -> bool:
    """Return whether `gaussian_expansion` is accurate for these points, and faster than `expansion`."""
    is_near = all(not side.is_sparse and gamma * side.squared_norms.max() <= _FARTHEST for side in (points, support))
    return is_near and (slack > 0 or points.matrix.shape[1] <= _MOST_FEATURES)


def gaussian_expansion(points: Points, support: Points, coef: np.ndarray, gamma: float, slack: float) -> np.ndarray:
    """Return Σⱼ coefⱼ exp(−γ‖x − yⱼ‖²) at each of `points`, to within about `slack`.

    Each point is extended by two features, so that the product of two points is the logarithm of their kernel value and
    no distance is formed. float32 is used if it errs by at most `slack` on a sample that includes the outermost points.

    Beside `expansion`, this is 1.9 times as fast on 4 features, and 1.8 to 3.7 times as fast with float32.
    """
    points, support = points.exact(), support.exact()
    rows, columns = _extended(points, gamma), _extended(support, gamma)
    rows[:, [-2, -1]] = rows[:, [-1, -2]]
    if slack and len(rows) > 16 * _PROBES:
        outermost = np.argpartition(points.squared_norms, -_PROBES)[-_PROBES:]
        probes = rows[np.append(evenly_spaced(len(rows), _PROBES), outermost)]
        rough = columns.astype(np.float32)
        if np.abs(_sums(probes, rough, coef) - _sums(probes, columns, coef)).max() <= slack:
            columns = rough
    return _sums(rows, columns, coef)


def _extended(points: Points, gamma: float) -> np.ndarray:
    """Return (√(2s) x, −s‖x‖², 1) for s = γ / ln 2. With the last two swapped on one side, products are −s‖x − y‖²."""
    scale, extended = gamma * LOG2_E, np.ones((len(points), points.matrix.shape[1] + 2))
    np.multiply(points.matrix, math.sqrt(2 * scale), out=extended[:, :-2])
    extended[:, -2] = -scale * points.squared_norms
    return extended


def _sums(rows: np.ndarray, columns: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Return 2 ** (rows @ columns.T) @ coef, computed in the precision of `columns`."""
    rows = rows.astype(columns.dtype, copy=False)
    products = _Products(adder_of_powers(columns.dtype), coef.astype(columns.dtype), np.zeros(len(rows)))
    strips = strips_of(len(rows), len(columns), max(TILE, TILE * TILE // len(columns)), TILE)
    reduce_tiles(lambda some, others: rows[some] @ columns[others].T, strips, products)
    return products.out
