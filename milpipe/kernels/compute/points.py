"""Instances made ready for distance computations."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix, offsets_from_sizes

_SPARSE_BELOW = 0.08  # the share of non-zeros under which an inverted index beats GEMM
_ORIGIN_SAMPLE = 128
_PROBED_ROWS = 64
_VALUES_PER_READ, _VALUES_IN_CACHE = 2**22, 2**15


@dataclass(frozen=True, eq=False)
class Points:
    """Float64 rows, measured from a common origin, in CSR if few are non-zero.

    `single` allows products in float32, which are twice as fast.
    """

    matrix: Matrix
    single: bool = False

    @classmethod
    def of(cls, instances: Matrix, origin: np.ndarray | None) -> "Points":
        if origin is None and not isinstance(instances, np.ndarray):
            matrix = instances.astype(np.float64, copy=False)
            is_thin = matrix.nnz < _SPARSE_BELOW * max(matrix.shape[0] * matrix.shape[1], 1)
            return cls(sparse.csr_array(matrix) if is_thin else matrix.toarray())
        rows, centre = as_dense(instances), np.zeros(instances.shape[1]) if origin is None else origin
        probe = _probe(rows)
        if np.count_nonzero(probe != centre) < _SPARSE_BELOW * max(probe.size, 1):
            return cls(_sparse_differences(rows, centre))
        return cls(rows.astype(np.float64, copy=False) if origin is None else rows - origin)

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    @cached_property
    def squared_norms(self) -> np.ndarray:
        if self.is_sparse:
            return np.asarray(self.matrix.power(2) @ np.ones(self.matrix.shape[1]))
        return np.einsum("ij,ij->i", self.matrix, self.matrix)

    @cached_property
    def used_features(self) -> np.ndarray:
        """For a dense matrix, which columns are not all zero. A few rows usually show that none is."""
        used = _probe(self.matrix).any(axis=0)
        return np.asarray(used if used.all() else self.matrix.any(axis=0))

    @property
    def fits_float32(self) -> bool:
        return not self.is_sparse and bool(1e-20 < self.squared_norms.max() < 1e30)

    def projected(self, directions: np.ndarray) -> np.ndarray:
        """The products with the columns of `directions`."""
        if self.single and self.fits_float32:
            return self.matrix.astype(np.float32) @ directions.astype(np.float32)
        return np.ascontiguousarray(self.matrix @ directions)


@dataclass(frozen=True, eq=False)
class Cloud:
    """Bags as weighted points: each bag's distinct instances, in their first order, and how often each occurs."""

    points: Points
    counts: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, bags: Bags, origin: np.ndarray | None) -> "Cloud":
        return cls.with_duplicates(bags, origin).distinct()

    def distinct(self) -> "Cloud":
        """A cloud `with_duplicates`, with those merged."""
        norms = np.sort(self.points.squared_norms)
        if len(self) == len(norms) or (norms[1:] != norms[:-1]).all():
            return self
        matrix, owners = self.points.matrix, self.owners
        projection = matrix @ np.sqrt(np.arange(2, matrix.shape[1] + 2))  # equal rows become neighbours when sorted
        order = np.lexsort((projection, owners))
        suspects = np.flatnonzero((np.diff(projection[order]) == 0) & (np.diff(owners) == 0))
        is_first = np.ones(len(order), dtype=bool)
        if len(suspects):
            is_first[suspects + 1] = (matrix[order[suspects]] != matrix[order[suspects + 1]]).sum(axis=1) > 0
        if is_first.all():
            return self
        counts = np.zeros(len(order), np.int64)
        counts[order[is_first]] = np.diff(np.flatnonzero(is_first), append=len(order))
        kept = np.flatnonzero(counts)
        return Cloud(Points(matrix[kept]), counts[kept], offsets_from_sizes(np.bincount(owners[kept])))

    @classmethod
    def with_duplicates(cls, bags: Bags, origin: np.ndarray | None) -> "Cloud":
        """A point for every instance."""
        return cls(Points.of(bags.load().instances, origin), np.ones(bags.n_instances, np.int64), bags.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def owners(self) -> np.ndarray:
        return np.arange(len(self)).repeat(self.offsets[1:] - self.offsets[:-1])

    def bags_at(self, points: slice) -> slice:
        """Return the bags that have a member among `points`."""
        return slice(self.owners[points.start], self.owners[points.stop - 1] + 1)

    def offsets_at(self, points: slice) -> np.ndarray:
        """Return the offsets of the whole bags that make up `points`, counted from the first of these."""
        bags = self.bags_at(points)
        return self.offsets[bags.start : bags.stop + 1] - points.start

    def normalised(self, weights: np.ndarray) -> np.ndarray:
        """Weights of the points, scaled to sum to 1 in each bag."""
        return weights / np.add.reduceat(weights, self.offsets[:-1])[self.owners]

    def means(self) -> Matrix:
        """Each bag's mean instance."""
        return self.summing(self.normalised(self.counts)) @ self.points.matrix

    def summing(self, weights: np.ndarray) -> sparse.csr_array:
        """The matrix that turns a row for each point into a weighted sum for each bag."""
        return sparse.csr_array((weights, np.arange(len(weights)), self.offsets), shape=(len(self), len(weights)))


class Weighted(NamedTuple):
    """Bags whose points each have a weight."""

    cloud: Cloud
    weights: np.ndarray

    @classmethod
    def evenly(cls, cloud: Cloud) -> "Weighted":
        """Give all instances of a bag the same weight, so that they sum to 1."""
        return cls(cloud, cloud.normalised(cloud.counts))

    @classmethod
    def singly(cls, points: Points) -> "Weighted":
        """Make each point a bag of its own, with weight 1."""
        n = len(points)
        return cls(Cloud(points, np.ones(n, np.int64), np.arange(n + 1)), np.ones(n))


def origin_of(bags: Bags, positions: np.ndarray) -> np.ndarray | None:
    """A point amid the bags at `positions`, to measure from: ‖x‖² + ‖y‖² − 2x·y cancels badly far from the origin.

    The median ignores outliers, and returns the zeros to mostly-zero data that has been standardised.
    """
    if bags.is_sparse:
        return None
    sample = sampled_instances(bags, positions[evenly_spaced(len(positions), 32)], _ORIGIN_SAMPLE)
    origin = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    return origin if origin.any() else None


def spread_around(origin: np.ndarray | None, bags: Bags, positions: np.ndarray) -> float:
    """The sum of the features' variances over the bags at `positions`. `origin` only guards against cancellation."""
    if bags.is_sparse:
        rows = bags[positions].instances
        n, filled = rows.shape[0], np.bincount(rows.indices)
        first = np.zeros(len(filled))
        first[rows.indices] = rows.data
        values = rows.data - (first * (filled == n))[rows.indices]  # a column without zeros may lie far from zero
        sums: np.ndarray = np.bincount(rows.indices, values)
        squares = float(values @ values)
    else:
        offsets, centre = offsets_from_sizes(bags.sizes[positions]), np.zeros(1) if origin is None else origin
        n, sums, squares = offsets[-1], np.zeros(bags.n_features), 0.0
        step = max(1, _VALUES_IN_CACHE // bags.n_features)
        for start, stop in bag_runs(offsets, _VALUES_PER_READ // bags.n_features):
            rows = bags[positions[start:stop]].instances
            for top in range(0, len(rows), step):
                values = rows[top : top + step] - centre
                sums += np.ones(len(values)) @ values
                squares += float(np.vdot(values, values))
    return max(float(squares - sums @ sums / n) / int(n), 0.0)


def sampled_instances(bags: Bags, positions: np.ndarray, at_most: int) -> Matrix:
    """Evenly spaced instances of the bags at `positions`. No others are read."""
    offsets = offsets_from_sizes(bags.sizes[positions])
    rows = evenly_spaced(offsets[-1], at_most)
    owners = np.searchsorted(offsets, rows, side="right") - 1
    return bags.read_at(rows - offsets[owners] + bags.offsets[positions[owners]])


def evenly_spaced(n: int, at_most: int) -> np.ndarray:
    return np.arange(min(n, at_most)) * n // min(n, at_most)


def as_dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _sparse_differences(rows: np.ndarray, centre: np.ndarray) -> sparse.csr_array:
    """`csr_array(rows - centre)`, several times faster."""
    owners, features = np.divmod(np.flatnonzero(rows != centre), rows.shape[1])
    index = np.int32 if rows.size < 2**31 else np.int64  # scikit-learn wants 32 bits
    starts = owners.searchsorted(np.arange(len(rows) + 1)).astype(index)
    values = rows[owners, features] - centre[features].astype(np.float64)
    return sparse.csr_array((values, features.astype(index), starts), shape=rows.shape)


def _probe(matrix: np.ndarray) -> np.ndarray:
    return matrix[:: max(1, len(matrix) // _PROBED_ROWS) | 1]


def bag_runs(offsets: np.ndarray, most_rows: int) -> list[tuple[int, int]]:
    """Cut the bags into runs of at most `most_rows` rows. A larger bag is a run of its own."""
    runs, start = [], 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + most_rows, side="right")) - 1)
        runs.append((start, stop))
        start = stop
    return runs
