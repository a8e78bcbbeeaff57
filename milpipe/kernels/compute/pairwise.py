"""Inner products and squared distances between two sets of points: the one path from instances to a tile."""

import numpy as np
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.compiled import compiled
from milpipe.kernels.compute.points import Points
from milpipe.kernels.compute.tiles import TILE, Strip, strips_of

CANCELLED = 1e-4
"""A squared distance below this share of ‖x‖² + ‖y‖² has lost digits, and is recomputed from the differences."""

_CANCELLED_IN_FLOAT32 = 2e-2
_WORTH_DROPPING = 0.9  # If more than this share of the features is in use, a copy without the others does not pay.

Rows = slice | np.ndarray


class Pairwise:
    """Computes tiles of the matrix between the points `a` and the points `b`.

    A squared distance is ‖x‖² + ‖y‖² − 2x·y, with the products from BLAS or, for sparse points, from an inverted index.
    It is exactly 0 for equal points. Its relative error is below about 1e-10, or 1e-5 if `a` allows float32.
    """

    def __init__(self, a: Points, b: Points) -> None:
        if a.matrix.shape[1] != b.matrix.shape[1]:  # Compiled code would read past the end of a row.
            raise ValueError(f"Points with {a.matrix.shape[1]} and {b.matrix.shape[1]} features cannot be compared.")
        self.a_norms, self.b_norms = a.squared_norms, b.squared_norms
        self.is_sparse = a.is_sparse or b.is_sparse
        single = a.single and a.fits_float32 and b.fits_float32
        self._cancelled = _CANCELLED_IN_FLOAT32 if single else CANCELLED
        if self.is_sparse:
            self.a, self.b = _csr_parts(a.matrix), _csr_parts(b.matrix)
            self._b_by_feature = _csr_parts(b.matrix.T)
        else:
            self.a, self.b = a.matrix, b.matrix
            shared = a.used_features & b.used_features
            features = slice(None) if np.count_nonzero(shared) > _WORTH_DROPPING * len(shared) else shared
            dtype = np.float32 if single else None
            self._left = np.ascontiguousarray(a.matrix[:, features], dtype)
            self._right = self._left if b is a else np.ascontiguousarray(b.matrix[:, features], dtype)
        self._row_numbers = np.arange(len(a))

    def strips(self, upper_only: bool = False) -> list[Strip]:
        """Return tiles that cover the matrix, or only its upper triangle."""
        width = 4 * TILE if self.is_sparse else TILE  # Each sparse tile costs a search for every non-zero of its rows.
        return strips_of(len(self.a_norms), len(self.b_norms), TILE, width, upper_only)

    def products(self, rows: Rows, columns: slice) -> np.ndarray:
        """Return the inner products between `a[rows]` and `b[columns]`."""
        if self.is_sparse:
            start, stop, _ = columns.indices(len(self.b_norms))
            numbers = np.ascontiguousarray(self._row_numbers[rows])
            return _sparse_products(self.a, numbers, self._b_by_feature, start, stop)
        return (self._left[rows] @ self._right[columns].T).astype(np.float64, copy=False)

    def squared_distances(self, rows: Rows, columns: slice) -> np.ndarray:
        """Return the squared distances between `a[rows]` and `b[columns]`."""
        tile = self.products(rows, columns)
        doubtful = _products_to_distances(tile, self.a_norms[rows], self.b_norms[columns], self._cancelled)
        if len(doubtful):
            recompute = _recompute_sparse if self.is_sparse else _recompute_dense
            recompute(tile, doubtful, self.a, self._row_numbers[rows], self.b, columns.start or 0)
        return tile


def _csr_parts(matrix: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With 64-bit indices always, so that one compiled version serves."""
    csr = sparse.csr_array(matrix) if isinstance(matrix, np.ndarray) else matrix.tocsr()
    csr = csr if csr.has_sorted_indices else csr.sorted_indices()
    return csr.data, csr.indices.astype(np.int64), csr.indptr.astype(np.int64)


@compiled
def _sparse_products(a: tuple, rows: np.ndarray, b_by_feature: tuple, start: int, stop: int) -> np.ndarray:
    values, features, row_starts = a
    b_values, b_rows, feature_starts = b_by_feature
    tile, one = np.zeros((len(rows), stop - start)), np.uintp(1)
    for i in range(len(rows)):
        row = tile[i]
        for entry in range(row_starts[rows[i]], row_starts[rows[i] + 1]):
            feature, value = np.uintp(features[entry]), values[entry]
            low, end = np.uintp(feature_starts[feature]), np.uintp(feature_starts[feature + one])
            count = end - low
            while count > one:  # the first holder of this feature within the tile, by halving without branches
                half = count >> one
                low += half * np.uintp(b_rows[low + half - one] < start)
                count -= half
            while low < end and b_rows[low] < stop:
                if b_rows[low] >= start:
                    row[np.uintp(b_rows[low] - start)] += value * b_values[low]
                low += one
    return tile


@compiled
def _products_to_distances(tile: np.ndarray, a_norms: np.ndarray, b_norms: np.ndarray, share: float) -> np.ndarray:
    """Convert in place. Entries lost to cancellation become -1; return the rows that have any."""
    doubtful, n_doubtful = np.empty(len(tile), np.int64), 0
    for i in range(len(tile)):
        row, a_norm, lost = tile[i], a_norms[i], 0
        for j in range(len(row)):
            norms = a_norm + b_norms[j]
            distance = norms - 2 * row[j]
            cancelled = distance < share * norms
            row[j] = -1.0 if cancelled else distance
            lost += cancelled
        doubtful[n_doubtful] = i
        n_doubtful += lost > 0
    return doubtful[:n_doubtful]


@compiled(fastmath={"reassoc", "contract"})
def _recompute_dense(
    tile: np.ndarray, doubtful: np.ndarray, a: np.ndarray, rows: np.ndarray, b: np.ndarray, start: int
) -> None:
    for i in doubtful:
        for j in range(tile.shape[1]):
            if tile[i, j] < 0:
                x, y, total = a[rows[i]], b[start + j], 0.0
                for feature in range(len(x)):
                    total += (x[feature] - y[feature]) ** 2
                tile[i, j] = total


@compiled
def _recompute_sparse(tile: np.ndarray, doubtful: np.ndarray, a: tuple, rows: np.ndarray, b: tuple, start: int) -> None:
    a_values, a_features, a_starts = a
    b_values, b_features, b_starts = b
    beyond = 1 << 62
    for i in doubtful:
        for j in range(tile.shape[1]):
            if tile[i, j] < 0:
                p, p_end, q, q_end = (
                    a_starts[rows[i]],
                    a_starts[rows[i] + 1],
                    b_starts[start + j],
                    b_starts[start + j + 1],
                )
                total = 0.0
                while p < p_end or q < q_end:
                    a_feature, b_feature = (
                        a_features[p] if p < p_end else beyond,
                        b_features[q] if q < q_end else beyond,
                    )
                    in_a, in_b = a_feature <= b_feature, b_feature <= a_feature
                    total += ((a_values[p] if in_a else 0.0) - (b_values[q] if in_b else 0.0)) ** 2
                    p, q = p + in_a, q + in_b
                tile[i, j] = total
