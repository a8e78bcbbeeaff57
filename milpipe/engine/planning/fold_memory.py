"""The memory of one fold, for a study's planner and for `milpipe fit`."""

from collections.abc import Iterable

from milpipe.bags import HELD_VALUES
from milpipe.kernels.tables.base import Table

_WORKING_MATRICES = 4  # a layer, the kernel made from it, and the solver's copies
_COPIES_OF_FEATURES = 3  # as read, scaled, and made ready for distances


def layer_bytes(table: Table, n_bags: int, n_instances: int) -> int:
    return 8 * n_bags * (n_instances if table.per_instance else n_bags)


def fold_bytes(tables: Iterable[Table], n_bags: int, n_instances: int, n_values: float) -> int:
    """With one layer in hand at a time. `n_values` counts the features that are stored, of all instances."""
    widest = max((layer_bytes(table, n_bags, n_instances) for table in tables), default=0)
    return _WORKING_MATRICES * widest + int(8 * _COPIES_OF_FEATURES * min(n_values, HELD_VALUES))
