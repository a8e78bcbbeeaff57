"""The one estimate of a fold's memory, for `fit`, a study's planner and its dispatcher."""

from collections.abc import Iterable

import numpy as np

from milpipe.bags import HELD_VALUES
from milpipe.kernels.tables.base import Table
from milpipe.kernels.tables.geometry import layer_bytes
from milpipe.learners.base import BaseLearner
from milpipe.memory import BLOCK_BYTES, FoldMemory

_WORKING_MATRICES = 3  # beside a layer: the kernel made from it, and the solver's copies
_COPIES_OF_FEATURES = 3  # as read, scaled, and made ready for distances


def fold_memory(learner: BaseLearner, tables: Iterable[Table], sizes: np.ndarray, n_features: float) -> FoldMemory:
    """Return the least memory in which a fold runs, which is with one layer in the cache at a time.

    `n_features` counts the numbers that one instance takes in memory.
    """
    n_instances = int(sizes.sum())
    layer = max((layer_bytes(table, len(sizes), n_instances) for table in tables), default=0)
    features = 8 * _COPIES_OF_FEATURES * min(n_instances * n_features, HELD_VALUES)
    working = features + _WORKING_MATRICES * layer + learner.bytes_per_fit(sizes, n_features)
    return FoldMemory(int(working), layer + BLOCK_BYTES)
