"""The earth mover's distance between bags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels.compute.pairwise import TILE, Pairwise
from milpipe.kernels.compute.points import Cloud, bag_runs
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD, Table
from milpipe.solvers.transport import transport_costs, workspace
from milpipe.threads import map_tiles

MAX_BAG_SIZE = 10_000  # a pair of such bags takes 2.4 GB


@dataclass(frozen=True)
class TransportTable(Table):
    """The least mean Euclidean distance over which one bag's unit of mass can be moved onto the other's."""

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> Cloud:
        return Cloud.of(bags, origin)

    def compute(self, rows: Cloud, columns: Cloud, gammas: Sequence[float]) -> np.ndarray:
        symmetric = columns is rows
        pairs = Pairwise(rows.points, columns.points)
        column_runs = bag_runs(columns.offsets, TILE)
        widest = int(np.diff(columns.offsets).max())
        table = np.zeros((len(rows), len(columns)))

        def fill(run: tuple[int, int]) -> None:
            top, bottom = run
            down = rows.offsets[top : bottom + 1]
            work = workspace(int(np.diff(down).max()), widest)
            for left, right in column_runs:
                on_diagonal = symmetric and left == top
                if (symmetric and left < top) or (on_diagonal and bottom == top + 1):
                    continue
                across = columns.offsets[left : right + 1]
                squared = pairs.squared_distances(slice(down[0], down[-1]), slice(across[0], across[-1]))
                row_side = (down - down[0], rows.counts[down[0] :])
                column_side = (across - across[0], columns.counts[across[0] :])
                table[top:bottom, left:right] = transport_costs(squared, *row_side, *column_side, on_diagonal, work)

        list(map_tiles(fill, bag_runs(rows.offsets, TILE)))
        if not np.isfinite(table).all():
            raise ArithmeticError("The transport solver failed on a pair of bags.")
        return (table + table.T if symmetric else table)[None]

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        return float(row_sizes.sum() * column_sizes.sum() * (n_features * SECONDS_PER_MULTIPLY_ADD + 4e-8))

    def check(self, row_sizes: np.ndarray, column_sizes: np.ndarray) -> None:
        largest = max(row_sizes.max(), column_sizes.max())
        if largest > MAX_BAG_SIZE:
            raise InputError(
                f"EMD takes bags of at most {MAX_BAG_SIZE:,} instances, and one has {largest:,}. "
                "NSK and Level-2 have no such limit."
            )
