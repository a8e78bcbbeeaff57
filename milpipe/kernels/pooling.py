"""One vector per bag, from each feature's mean, minimum and maximum; and the kernel on such vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.errors import InputError, unknown_name
from milpipe.kernels.distance_kernels import DistanceKernel
from milpipe.kernels.geometry import Tile
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.pairwise import Pairwise
from milpipe.kernels.points import Points, bag_runs
from milpipe.kernels.tables import SECONDS_PER_MULTIPLY_ADD, Layer, Table
from milpipe.parameters import auto_window

_REDUCTIONS: dict[str, np.ufunc] = {"mean": np.add, "min": np.minimum, "max": np.maximum}
_VALUES_PER_BLOCK = 2**22


def statistic_names(statistics: str | Sequence[str]) -> list[str]:
    names = [statistics] if isinstance(statistics, str) else statistics
    if not isinstance(names, list | tuple) or not names:
        raise InputError(f"statistics must be 'mean', 'min', 'max' or a list of them; got {statistics!r}.")
    for name in names:
        if not isinstance(name, str) or name not in _REDUCTIONS:
            raise unknown_name("statistic", name, _REDUCTIONS)
    return list(names)


def pooled(bags: Bags, statistics: str | Sequence[str]) -> Matrix:
    """A row per bag: all features under the first statistic, then under the next. Sparse bags give a sparse matrix."""
    names = statistic_names(statistics)
    if bags.is_sparse:
        loaded = bags.load()
        return sparse.hstack([_pool_sparse(loaded, name) for name in names], format="csr")
    runs = (bags[start:stop] for start, stop in bag_runs(bags.offsets, _VALUES_PER_BLOCK // bags.n_features))
    return np.block([[_pool_dense(run, name) for name in names] for run in runs])


def _pool_dense(bags: Bags, name: str) -> np.ndarray:
    values = _REDUCTIONS[name].reduceat(bags.instances, bags.offsets[:-1], axis=0, dtype=np.float64)
    return values / bags.sizes[:, None] if name == "mean" else values


def _pool_sparse(bags: Bags, name: str) -> Matrix:
    entries = sparse.coo_array(sparse.csc_array(bags.instances))  # by feature, and then by bag
    owners = bags.owners[entries.row]
    starts = np.flatnonzero(np.diff(entries.col, prepend=-1) | np.diff(owners, prepend=-1))
    values, sizes = _REDUCTIONS[name].reduceat(entries.data, starts, dtype=np.float64), bags.sizes[owners[starts]]
    if name == "mean":
        values /= sizes
    else:
        has_zero = np.diff(starts, append=entries.nnz) < sizes
        values[has_zero] = _REDUCTIONS[name](values[has_zero], 0.0)
    places = (owners[starts].astype(np.int32), entries.col[starts].astype(np.int32))  # scikit-learn wants 32 bits
    matrix = sparse.csr_array((values, places), shape=(len(bags), bags.n_features))
    matrix.eliminate_zeros()
    return matrix


@dataclass(frozen=True)
class MinimaxTable(Table):
    """Squared distances, or else inner products, between the bags' vectors of minima and maxima."""

    distances: bool

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> Points:
        centre = np.tile(origin, 2) if self.distances and origin is not None else None
        return Points.of(pooled(bags, ("min", "max")), centre)

    def compute(self, rows: Points, columns: Points, gammas: Sequence[float]) -> np.ndarray:
        pairs = Pairwise(rows, columns)
        values = (pairs.squared_distances if self.distances else pairs.products)(slice(None), slice(None))
        return ((values + values.T) / 2 if columns is rows else values)[None]

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        pooling = (row_sizes.sum() + column_sizes.sum()) * 1e-8
        return float(n_features * (pooling + 2 * len(row_sizes) * len(column_sizes) * SECONDS_PER_MULTIPLY_ADD))


class MinimaxKernel(DistanceKernel):
    """The statistic kernel of Gärtner, Flach, Kowalczyk and Smola (2002), on each feature's minimum and maximum.

    Parameters
    ----------
    gamma : float or str, default "auto"
        "auto" is the power of two nearest to 1 / (the median squared distance among up to 64 training bags' vectors).
    vector_kernel : {"rbf", "linear", "poly"}, default "rbf"
        exp(−γ‖s − t‖²), s·t, or (γ s·t + coef0)^degree.
    degree : int, default 3
    coef0 : float, default 1.0
    """

    bag_bandwidth = "gamma"

    def __init__(
        self, gamma: float | str = "auto", *, vector_kernel: str = "rbf", degree: int = 3, coef0: float = 1.0
    ) -> None:
        self.gamma = gamma
        self.vector_kernel = vector_kernel
        self.degree = degree
        self.coef0 = coef0

    def search_space(self) -> dict[str, list[Any]]:
        return {} if self.vector_kernel == "linear" else {"gamma": auto_window(range(-5, 4))}

    def layer(self) -> Layer:
        return Layer(MinimaxTable(InstanceKernel(self.vector_kernel, degree=self.degree).uses_distances))

    def distances(self, tile: Tile) -> np.ndarray:
        return tile.values if self.vector_kernel == "rbf" else tile.squared_distances()

    def finish(self, tile: Tile) -> np.ndarray:
        kernel = InstanceKernel(self.vector_kernel, float(self.gamma), self.degree, float(self.coef0))
        return kernel.from_raw(tile.values)
