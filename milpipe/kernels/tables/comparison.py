"""Set kernels and nearest-member distances, both ways, from one pass over the pairs of instances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milpipe.kernels.compute.bag_sums import GaussianSums
from milpipe.kernels.compute.nearest_members import NearestMembers
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import WeightedBags
from milpipe.kernels.compute.tiles import reduce_tiles


class Comparison(NamedTuple):
    """What `MeanTable` gives, and what `NearestTable` gives in each direction."""

    means: np.ndarray
    """The set kernel, of shape (gammas, row bags, column bags)."""
    to_row_bags: np.ndarray
    """The squared distance to each row bag's nearest member, of shape (row bags, column points)."""
    to_column_bags: np.ndarray
    """The squared distance to each column bag's nearest member, of shape (column bags, row points)."""


def compare(rows: WeightedBags, columns: WeightedBags, gammas: Sequence[float], both_ways: bool = True) -> Comparison:
    """Compare two sets of bags, computing each distance once. If `columns is rows`, that is one triangle.

    Unless `both_ways` is set, `to_column_bags` has no rows.
    """
    pairs = Pairwise(rows.bagged.points, columns.bagged.points)
    sums, nearest = GaussianSums(rows, columns, gammas), NearestMembers(rows.bagged, columns.bagged, both_ways)
    reduce_tiles(pairs.squared_distances, pairs.strips(upper_only=columns is rows), sums, nearest)
    return Comparison(sums.finished(), nearest.to_row_bags, nearest.to_column_bags)
