"""The earth mover's distance between bags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import BaggedPoints, bag_runs
from milpipe.kernels.compute.tiles import TILE, Reducer, Strip, reduce_tiles
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD, PairTable
from milpipe.solvers.transport import Workspace, transport_costs, workspace

MAX_BAG_SIZE = 10_000  # A pair of such bags takes 2.4 GB.


@dataclass(frozen=True)
class TransportTable(PairTable):
    """The least mean Euclidean distance over which one bag's unit of mass can be moved onto the other's."""

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> BaggedPoints:
        return BaggedPoints.of(bags, origin, self.tolerance(bags))

    def compute(self, rows: BaggedPoints, columns: BaggedPoints, gammas: Sequence[float]) -> np.ndarray:
        costs = _TransportCosts(rows, columns)
        reduce_tiles(Pairwise(rows.points, columns.points).squared_distances, costs.strips(), costs)
        if not np.isfinite(costs.table).all():
            raise ArithmeticError("The transport solver failed on a pair of bags.")
        return (costs.table + costs.table.T if columns is rows else costs.table)[None]

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        return float(row_sizes.sum() * column_sizes.sum() * (n_features * SECONDS_PER_MULTIPLY_ADD + 4e-8))

    def check(self, row_sizes: np.ndarray, column_sizes: np.ndarray) -> None:
        largest = max(row_sizes.max(), column_sizes.max())
        if largest > MAX_BAG_SIZE:
            raise InputError(
                f"EMD takes bags of at most {MAX_BAG_SIZE:,} instances, and one has {largest:,}. "
                "NSK and Level-2 have no such limit."
            )


class _TransportCosts(Reducer):
    """Solves a transport problem for each pair of bags in a tile. If `columns is rows`, only above the diagonal."""

    def __init__(self, rows: BaggedPoints, columns: BaggedPoints) -> None:
        self.rows, self.columns, self.table = rows, columns, np.zeros((len(rows), len(columns)))

    def strips(self) -> list[Strip]:
        """Return tiles that hold whole bags."""
        row_spans, column_spans = (
            [slice(side.offsets[first], side.offsets[end]) for first, end in bag_runs(side.offsets, TILE)]
            for side in (self.rows, self.columns)
        )
        strips = []
        for number, rows in enumerate(row_spans):
            is_one_bag = self.rows.owners[rows.start] == self.rows.owners[rows.stop - 1]  # Its own distance is 0.
            if tiles := column_spans[number + int(is_one_bag) :] if self.columns is self.rows else column_spans:
                strips.append(Strip(rows, tiles))
        return strips

    def start(self, strip: Strip) -> Workspace:
        row_offsets, column_offsets = self.rows.offsets_at(strip.rows), self.columns.offsets_at(strip.columns)
        return workspace(int(np.diff(row_offsets).max()), int(np.diff(column_offsets).max()))

    def add(self, tile: np.ndarray, strip: Strip, columns: slice, partial: Workspace) -> None:
        row_side = self.rows.offsets_at(strip.rows), self.rows.counts[strip.rows]
        column_side = self.columns.offsets_at(columns), self.columns.counts[columns]
        is_diagonal = self.columns is self.rows and columns == strip.rows
        costs = transport_costs(tile.astype(np.float64, copy=False), *row_side, *column_side, is_diagonal, partial)
        self.table[self.rows.bags_at(strip.rows), self.columns.bags_at(columns)] = costs
