"""Work that outlives a fold, for tables that the store cannot take.

Under `scale: dataset` or `none` all folds see the same bags, and so do datasets that differ in their labels alone.
"""

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.tables.geometry import Geometry

_latest: Geometry | None = None


def lasting(geometry: Geometry) -> Geometry:
    """A geometry of the same bags, which this process keeps until it is asked about others.

    It serves values that do not depend on which bags are held out. Where none is, as in `fit`, nothing is kept.
    """
    if len(geometry.reference) == len(geometry.bags):
        return geometry
    return geometry.remembered(lasting, lambda: _kept(geometry.bags.load(), geometry.origin))


def _kept(bags: Bags, origin: np.ndarray | None) -> Geometry:
    global _latest
    kept = _latest
    if kept is None or not (_are_equal(kept.bags, bags) and np.array_equal(kept.origin, origin)):  # type: ignore[arg-type]
        kept = Geometry(bags.copy())
        kept.origin, _latest = origin, kept
    return kept


def _are_equal(one: Bags, other: Bags) -> bool:
    alike = (one.is_sparse, one.n_features) == (other.is_sparse, other.n_features)
    return alike and np.array_equal(one.offsets, other.offsets) and not (one.instances != other.instances).sum()
