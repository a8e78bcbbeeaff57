"""Tables with a row per bag and a column per instance: what MILES, MInD and YARDS slice their prototypes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels.compute.bag_sums import GaussianSums, OwnInstanceSums
from milpipe.kernels.compute.nearest_members import NearestMembers
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import BaggedPoints, WeightedBags
from milpipe.kernels.compute.tiles import reduce_tiles
from milpipe.kernels.cuda.device import gpu_seconds, on_gpu
from milpipe.kernels.cuda.host import OnHost
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD, DeviceTable
from milpipe.kernels.tables.means import MeanTable

MAX_ENTRIES = 100_000_000  # 800 MB for each layer.


class InstanceTable(DeviceTable):
    """A table with a column for each instance."""

    per_instance = True

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> BaggedPoints | OnHost:
        """Keep repeated instances, since each has its own column."""
        if self.device == "cuda":
            return OnHost.of(bags, origin)
        return BaggedPoints.with_duplicates(bags, origin, self.tolerance(bags))

    def check(self, row_sizes: np.ndarray, column_sizes: np.ndarray) -> None:
        if len(row_sizes) * column_sizes.sum() > MAX_ENTRIES:
            raise InputError(
                f"This method compares every bag with every instance, and takes at most {MAX_ENTRIES:,} such pairs; "
                f"there are {len(row_sizes):,} × {column_sizes.sum():,}. Level-2 and Pooled have no such limit."
            )


@dataclass(frozen=True)
class NearestTable(InstanceTable):
    """The squared distance from each instance to the nearest member of each bag."""

    def compute(self, rows: Any, columns: Any, gammas: Sequence[float]) -> np.ndarray:
        if self.device == "cuda":
            return on_gpu().nearest(rows, columns)[None]
        return _nearest_members(rows, columns, both_ways=False).to_row_bags[None]

    def both_ways(self, bags: Bags, other: Bags, origin: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return `bags` against `other`, and `other` against `bags`. On the CPU, one pass gives both."""
        if self.device == "cuda":
            return self.between(bags, other, origin, [0.0])[0], self.between(other, bags, origin, [0.0])[0]
        self.check(bags.sizes, other.sizes)
        self.check(other.sizes, bags.sizes)
        nearest = _nearest_members(self.prepare(bags, origin), self.prepare(other, origin), both_ways=True)
        return nearest.to_row_bags, nearest.to_column_bags

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        if self.device == "cuda":
            return gpu_seconds(row_sizes, np.ones(column_sizes.sum()), n_features, 1)
        return float(row_sizes.sum() * column_sizes.sum() * (n_features * SECONDS_PER_MULTIPLY_ADD + 1e-9))


@dataclass(frozen=True)
class MeanSimilarityTable(InstanceTable):
    """The mean of exp(−γ‖x − v‖²) over each bag's members x, for each instance v."""

    stored = False  # It has a layer for each γ, and each is as large as the data.

    def compute(self, rows: Any, columns: Any, gammas: Sequence[float]) -> np.ndarray:
        if self.device == "cuda":
            return MeanTable(device="cuda").compute(rows, OnHost.of(columns.bags.singletons(), columns.origin), gammas)
        pairs, bags = Pairwise(rows.points, columns.points), WeightedBags.evenly(rows)
        if columns is rows:
            sums: GaussianSums = OwnInstanceSums(bags, gammas)
        else:
            sums = GaussianSums(bags, WeightedBags.singly(columns.points), gammas)
        reduce_tiles(pairs.squared_distances, pairs.strips(upper_only=columns is rows), sums)
        return sums.finished()

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        return MeanTable(device=self.device).seconds(row_sizes, np.ones(column_sizes.sum()), n_features, n_layers)


def _nearest_members(rows: Any, columns: Any, both_ways: bool) -> NearestMembers:
    pairs, nearest = Pairwise(rows.points, columns.points), NearestMembers(rows, columns, both_ways)
    reduce_tiles(pairs.squared_distances, pairs.strips(upper_only=columns is rows), nearest)
    return nearest
