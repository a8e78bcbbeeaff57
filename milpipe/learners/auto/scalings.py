"""The scalings under which `auto` looks at the features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from milpipe.bags import Bags, Matrix
from milpipe.compiled import compiled
from milpipe.kernels.big_bags import spread_rows, transformed
from milpipe.kernels.compute.points import Points, as_dense
from milpipe.learners.classics.trees.searches import first_reaching
from milpipe.memory import rows_per_block

RAW, STANDARDISED, RANGE, ROOT, RANK = "raw", "standardised", "range", "root", "rank"

_SAMPLED_ROWS = 2**15
_LEAST_UNIT = 1e-150
_RAW_REACH = 3.0
_N_QUANTILES = 128


class Scaling(ABC):
    """Mostly-zero data keeps its zeros, and is made sparse. Other data is centred, and made dense."""

    def __call__(self, bags: Bags) -> Bags:
        """Return the scaled bags. Beyond one block of values, they are scaled as they are read."""
        return transformed(bags, self.of_rows, bags.n_features, self.is_sparse)

    @property
    @abstractmethod
    def is_sparse(self) -> bool: ...

    @abstractmethod
    def of_rows(self, rows: Matrix) -> Matrix: ...


@dataclass(frozen=True, eq=False)
class UnitScaling(Scaling):
    """x − centre, held between `low` and `high`, times `factor` and, for "root", put under a signed square root.

    A training bag's extreme value damps itself by widening its feature's scale, and a new bag's would not. Holding it
    to the training range keeps new bags like the left-out ones that views are judged on. Raw values may go further.
    """

    name: str
    centre: np.ndarray | None
    factor: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def is_sparse(self) -> bool:
        return self.centre is None

    def of_rows(self, rows: Matrix) -> Matrix:
        if self.centre is not None:
            return self._of_values(as_dense(rows) - self.centre, slice(None))
        rows = sparse.csr_array(rows)
        values = self._of_values(rows.data.astype(np.float64), rows.indices)
        return sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)

    def _of_values(self, values: np.ndarray, features: slice | np.ndarray) -> np.ndarray:
        np.clip(values, self.low[features], self.high[features], out=values)
        values *= self.factor[features]
        return np.copysign(np.sqrt(np.abs(values)), values, out=values) if self.name == ROOT else values


@dataclass(frozen=True, eq=False)
class RankScaling(Scaling):
    """A value's place among its feature's `quantiles`, from the middle. Of mostly-zero data that leaves the sign."""

    quantiles: np.ndarray | None
    factor: float = 1.0

    @classmethod
    def of(cls, sample: Points) -> Self:
        places = (2 * np.arange(_N_QUANTILES) + 1) * len(sample) // (2 * _N_QUANTILES)
        unscaled = cls(None if sample.is_sparse else np.sort(sample.matrix.T).take(places, axis=1))
        return cls(unscaled.quantiles, 1 / np.sqrt(_variances(unscaled.of_rows(sample.matrix)).sum() or 1.0))

    def check_loaded(self) -> None:
        if self.quantiles is not None and self.quantiles.shape[1:] != (_N_QUANTILES,):
            raise ValueError("a scaling has the wrong number of quantiles")

    @property
    def is_sparse(self) -> bool:
        return self.quantiles is None

    def of_rows(self, rows: Matrix) -> Matrix:
        if self.quantiles is None:
            return sparse.csr_array(rows, dtype=np.float64).sign() * self.factor
        return _places(np.require(as_dense(rows), np.float64, ["C", "W"]), self.quantiles) * self.factor


@compiled
def _places(rows: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return the number of quantiles below each value, less the number above it."""
    assert len(quantiles) == rows.shape[1]
    out, n = np.empty(rows.shape), quantiles.shape[1]
    for feature in range(rows.shape[1]):
        own = quantiles[feature]
        for i in range(len(rows)):
            value = rows[i, feature]
            n_below = n_reached = first_reaching(own, np.intp(0), n, value)
            if n_below < n and own[n_below] == value:
                n_reached = first_reaching(own, n_below, n, np.nextafter(value, np.inf))
            out[i, feature] = n_below + n_reached - n
    return out


def sample_of(bags: Bags) -> Points:
    """Return the instances that scalings and cost estimates are read from: all of them, unless they are many."""
    at_most = _SAMPLED_ROWS if bags.is_sparse else min(_SAMPLED_ROWS, max(1024, rows_per_block(bags.n_features)))
    return Points.of(bags.read_at(spread_rows(bags.offsets, at_most)), None)


def fit_scalings(sample: Points, names: set[str]) -> dict[str, Scaling]:
    """Return the scalings with these names.

    Each leaves the features' variances a sum of 1, so that fixed bandwidths suit any data.
    """
    rows = sample.matrix
    centre = None if sample.is_sparse else np.median(rows, axis=0)
    low, high = (as_dense(end) - (0.0 if centre is None else centre) for end in (rows.min(axis=0), rows.max(axis=0)))
    deviation = np.where(high > low, np.sqrt(_variances(rows)), 0.0)
    scalings: dict[str, Scaling] = {RANK: RankScaling.of(sample)} if RANK in names else {}
    for name in names - {RANK}:
        unit = {RAW: np.ones_like(low), RANGE: high - low}.get(name, deviation)
        factor = 1 / np.where(unit > _LEAST_UNIT, unit, np.inf)
        reach = np.full(len(low), _RAW_REACH * max(high.max(), -low.min()))
        ends = (-reach, reach) if name == RAW else (low, high)
        if name == ROOT:
            factor /= _variances(UnitScaling(name, centre, factor, *ends).of_rows(rows)).sum() or 1.0
        else:
            factor /= np.linalg.norm(deviation * factor) or 1.0
        scalings[name] = UnitScaling(name, centre, factor, *ends)
    return scalings


def _variances(rows: Matrix) -> np.ndarray:
    return StandardScaler(with_mean=False).fit(rows).var_ if sparse.issparse(rows) else rows.var(axis=0)
