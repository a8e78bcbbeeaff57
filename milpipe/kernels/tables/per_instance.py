"""Tables with a row per bag and a column per instance: what MILES, MInD and YARDS slice their prototypes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels.compute.bag_sums import add_similarities
from milpipe.kernels.compute.gaussian import NEGLIGIBLE, ladder_for
from milpipe.kernels.compute.pairwise import TILE, Pairwise
from milpipe.kernels.compute.points import Cloud
from milpipe.kernels.cuda.device import OnHost, gpu_seconds, on_gpu
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD, DeviceTable
from milpipe.kernels.tables.comparison import compare
from milpipe.kernels.tables.means import MeanTable, Weighted
from milpipe.threads import map_tiles

MAX_ENTRIES = 100_000_000  # 800 MB a layer


class InstanceTable(DeviceTable):
    per_instance = True

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> Cloud | OnHost:
        """Duplicates stay, since each has its column."""
        return OnHost.of(bags, origin) if self.device == "cuda" else Cloud.with_duplicates(bags, origin)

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
        down = Weighted.evenly(rows)
        return compare(down, down if columns is rows else Weighted.evenly(columns), [], False).to_row_bags[None]

    def both_ways(self, bags: Bags, other: Bags, origin: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """`bags` against `other`, and `other` against `bags`. On the CPU, one pass gives both."""
        if self.device == "cuda":
            return self.between(bags, other, origin, [0.0])[0], self.between(other, bags, origin, [0.0])[0]
        self.check(bags.sizes, other.sizes)
        self.check(other.sizes, bags.sizes)
        rows, columns = (Weighted.evenly(Cloud.with_duplicates(side, origin)) for side in (bags, other))
        return compare(rows, columns, [])[1:]

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        if self.device == "cuda":
            return gpu_seconds(row_sizes, np.ones(column_sizes.sum()), n_features, 1)
        return float(row_sizes.sum() * column_sizes.sum() * (n_features * SECONDS_PER_MULTIPLY_ADD + 1e-9))


@dataclass(frozen=True)
class MeanSimilarityTable(InstanceTable):
    """The mean of exp(−γ‖x − v‖²) over each bag's members x, for each instance v."""

    stored = False  # a layer per γ, each as large as the data

    def compute(self, rows: Any, columns: Any, gammas: Sequence[float]) -> np.ndarray:
        if self.device == "cuda":
            return MeanTable(device="cuda").compute(rows, OnHost.of(columns.bags.singletons(), columns.origin), gammas)
        if columns is rows:
            return _mean_similarities(Weighted.evenly(rows), gammas)
        return MeanTable().compute(Weighted.evenly(rows), Weighted.singly(columns.points), gammas)

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        return MeanTable(device=self.device).seconds(row_sizes, np.ones(column_sizes.sum()), n_features, n_layers)


def _mean_similarities(side: Weighted, gammas: Sequence[float]) -> np.ndarray:
    """Some bags against their own instances, from one triangle of the distances."""
    (cloud, weights), ladder = side, ladder_for(gammas)
    pairs, width = Pairwise(cloud.points, cloud.points), len(weights)

    def strip(top: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(top, top + TILE)
        bags = cloud.owners[span] - cloud.owners[top]
        sums = np.zeros((len(gammas), bags[-1] + 1, width - top)), np.zeros((len(gammas), len(bags), len(cloud)))
        for some, share in pairs.spans(top, symmetric=True):
            sides = weights[span] * share, bags, weights[some] * share, cloud.owners[some]
            add_similarities(pairs.squared_distances(span, some), *sides, some.start - top, ladder, *sums)
        return sums

    table, tops = np.zeros((len(gammas), len(cloud), width)), range(0, width, TILE)
    for top, (down, across) in zip(tops, map_tiles(strip, tops), strict=True):
        first = cloud.owners[top]
        table[:, first : first + down.shape[1], top:] += down
        table[:, first:, top : top + TILE] += across[:, :, first:].transpose(0, 2, 1)
    for layer in table:
        layer[layer < NEGLIGIBLE] = 0.0
    return table
