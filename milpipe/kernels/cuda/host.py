"""Bags in host memory, ready to be sent to the GPU. Importing this does not need CuPy."""

from typing import NamedTuple

import numpy as np

from milpipe.bags import Bags


class OnHost(NamedTuple):
    """One side of a tile, with a weight for each instance. Its rows are read, centred and sent a block at a time."""

    bags: Bags
    origin: np.ndarray | None
    weights: np.ndarray

    @classmethod
    def of(cls, bags: Bags, origin: np.ndarray | None, weights: np.ndarray | None = None) -> "OnHost":
        """The weights, equal by default, are scaled to sum to 1 in each bag."""
        weights = np.ones(bags.n_instances) if weights is None else weights
        return cls(bags, origin, weights / np.repeat(np.add.reduceat(weights, bags.offsets[:-1]), bags.sizes))
