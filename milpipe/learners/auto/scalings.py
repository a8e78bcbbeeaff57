"""The scalings under which the portfolio looks at the features."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from milpipe.bags import Bags, Matrix, offsets_from_sizes
from milpipe.kernels.points import Points, as_dense

RAW, STANDARDISED, RANGE, ROOT = "raw", "standardised", "range", "root"

_SAMPLED_VALUES, _SAMPLED_ROWS = 2**22, 2**15
_LEAST_UNIT = 1e-150
_RAW_REACH = 3.0


@dataclass(frozen=True, eq=False)
class Scaling:
    """x − centre, held between `low` and `high`, times `factor` and, for "root", put under a signed square root.

    A training bag's extreme value damps itself by widening its feature's scale, and a new bag's would not. Holding it
    to the training range keeps new bags like the left-out ones that members are judged on. Raw values may go further.
    Mostly-zero data has no centre, and stays sparse.
    """

    name: str
    centre: np.ndarray | None
    factor: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __call__(self, bags: Bags) -> Bags:
        return Bags(self.of_rows(bags.load().instances), bags.offsets, bags.ids)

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


def sample_of(bags: Bags) -> Points:
    """The instances that scalings and cost estimates are read from: all of them, unless they are many."""
    at_most = _SAMPLED_ROWS if bags.is_sparse else min(_SAMPLED_ROWS, max(1024, _SAMPLED_VALUES // bags.n_features))
    return Points.of(bags.read_at(spread_rows(bags.offsets, at_most)), None)


def spread_rows(offsets: np.ndarray, at_most: int) -> np.ndarray:
    """Row numbers, as evenly shared among the bags as their sizes allow, and evenly spaced within each."""
    sizes = np.diff(offsets)
    if len(sizes) >= at_most:
        return offsets[np.arange(at_most) * len(sizes) // at_most]
    ordered = np.sort(sizes)
    quota = ((at_most - offsets_from_sizes(ordered)[:-1]) // np.arange(len(sizes), 0, -1)).max()
    taken = np.minimum(sizes, quota)
    owners = np.repeat(np.arange(len(sizes)), taken)
    return (
        offsets[owners] + (np.arange(len(owners)) - offsets_from_sizes(taken)[owners]) * sizes[owners] // taken[owners]
    )


def fit_scalings(sample: Points, names: set[str]) -> dict[str, Scaling]:
    """Each leaves the features' variances a sum of 1, so that fixed bandwidths suit any data."""
    rows = sample.matrix
    centre = None if sample.is_sparse else np.median(rows, axis=0)
    low, high = (as_dense(end) - (0.0 if centre is None else centre) for end in (rows.min(axis=0), rows.max(axis=0)))
    deviation = np.where(high > low, np.sqrt(_variances(rows)), 0.0)
    scalings = {}
    for name in names:
        unit = {RAW: np.ones_like(low), RANGE: high - low}.get(name, deviation)
        factor = 1 / np.where(unit > _LEAST_UNIT, unit, np.inf)
        reach = np.full(len(low), _RAW_REACH * max(high.max(), -low.min()))
        ends = (-reach, reach) if name == RAW else (low, high)
        if name == ROOT:
            factor /= _variances(Scaling(name, centre, factor, *ends).of_rows(rows)).sum() or 1.0
        else:
            factor /= np.linalg.norm(deviation * factor) or 1.0
        scalings[name] = Scaling(name, centre, factor, *ends)
    return scalings


def _variances(rows: Matrix) -> np.ndarray:
    return StandardScaler(with_mean=False).fit(rows).var_ if sparse.issparse(rows) else rows.var(axis=0)
