"""Tables with a row per bag and a column per instance: what MILES, MInD and YARDS slice their prototypes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.compiled import compiled
from milpipe.errors import InputError
from milpipe.kernels.cuda import OnHost, gpu_seconds, on_gpu
from milpipe.kernels.mean_tables import MeanTable, Weighted
from milpipe.kernels.pairwise import TILE, Pairwise
from milpipe.kernels.points import Cloud
from milpipe.kernels.tables import SECONDS_PER_MULTIPLY_ADD, DeviceTable
from milpipe.kernels.threads import map_tiles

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
        symmetric = columns is rows
        pairs, width = Pairwise(rows.points, columns.points), len(columns.points)

        def strip(top: int) -> tuple[np.ndarray, np.ndarray]:
            row_bags = rows.owners[top : top + TILE] - rows.owners[top]
            down = np.full((row_bags[-1] + 1, width), np.inf)
            mirrored = np.full((len(rows) if symmetric else 0, len(row_bags)), np.inf)
            for left in range(top if symmetric else 0, width, TILE):
                squared = pairs.squared_distances(slice(top, top + TILE), slice(left, left + TILE))
                lower_to_nearest(squared, row_bags, columns.owners, left, down, mirrored)
            return down, mirrored

        table = np.full((len(rows), width), np.inf)
        tops = range(0, len(rows.points), TILE)
        for top, (down, mirrored) in zip(tops, map_tiles(strip, tops), strict=True):
            part = table[rows.owners[top] :][: len(down)]
            np.minimum(part, down, out=part)
            if symmetric:
                part = table[:, top : top + TILE]
                np.minimum(part, mirrored, out=part)
        return table[None]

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
        alone = Weighted.singly(columns.points)
        return MeanTable().compute(Weighted(rows, rows.normalised(rows.counts)), alone, gammas)

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        return MeanTable(device=self.device).seconds(row_sizes, np.ones(column_sizes.sum()), n_features, n_layers)


@compiled
def lower_to_nearest(
    squared: np.ndarray,
    row_bags: np.ndarray,
    column_bags: np.ndarray,
    left: int,
    down: np.ndarray,
    mirrored: np.ndarray,
) -> None:
    """Lower `down[row bag, column]` and, unless it is empty, `mirrored[column bag, row]` to a tile's distances."""
    height, width = squared.shape
    for i in range(height):
        row, nearest = squared[i], down[row_bags[i], left:]
        for j in range(width):
            nearest[j] = min(nearest[j], row[j])
    if len(mirrored):
        for top in range(0, height, 8):  # eight rows of the tile stay in the first cache
            for j in range(width):
                nearest = mirrored[column_bags[left + j]]
                for k in range(np.uintp(top), np.uintp(min(top + 8, height))):
                    nearest[k] = min(nearest[k], squared[k, j])
