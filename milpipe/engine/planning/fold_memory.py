"""The one estimate of a fold's memory, for `fit`, a study's planner and its dispatcher."""

from collections.abc import Iterable

import numpy as np

from milpipe.bags import HELD_VALUES
from milpipe.kernels.tables.base import Table
from milpipe.kernels.tables.geometry import layer_bytes
from milpipe.learners.base import BaseLearner
from milpipe.memory import BLOCK_BYTES, FoldMemory

_KERNEL_MATRICES = 2.25  # a kernel, the step between it and its layer, and a margin: Dask stops a worker at 95%
_COPIES_OF_FEATURES = 3  # as read, scaled, and made ready for distances


def fold_memory(learner: BaseLearner, tables: Iterable[Table], sizes: np.ndarray, n_features: float) -> FoldMemory:
    """Return the least memory in which a fold runs, which is with one layer in the cache at a time.

    `n_features` counts the numbers that one instance takes in memory.
    """
    n_bags, n_instances = len(sizes), int(sizes.sum())
    layer = max((layer_bytes(table, n_bags, n_instances) for table in tables), default=0)
    matrices = layer + 8 * _KERNEL_MATRICES * n_bags**2 if layer else 0  # the last layer is in use as the next is made
    features = 8 * _COPIES_OF_FEATURES * min(n_instances * n_features, HELD_VALUES)
    block = min(BLOCK_BYTES, 8 * n_instances**2)  # two for temporary work, and one for what learners cache
    working = features + matrices + 2 * block + learner.bytes_per_fit(sizes, n_features)
    return FoldMemory(int(working), layer + block)
