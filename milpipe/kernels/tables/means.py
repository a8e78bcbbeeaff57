"""Weighted means of an instance kernel over pairs of bags: the table behind NSK, level-2 and miGraph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.compute.bag_sums import add_bag_sums
from milpipe.kernels.compute.gaussian import CHAIN, NEGLIGIBLE, ladder_for
from milpipe.kernels.compute.graph_weights import graph_weights
from milpipe.kernels.compute.pairwise import TILE, Pairwise
from milpipe.kernels.compute.points import Cloud, Points
from milpipe.kernels.cuda.device import OnHost, gpu_seconds, on_gpu
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD, DeviceTable
from milpipe.threads import map_tiles


class Weighted(NamedTuple):
    cloud: Cloud
    weights: np.ndarray

    @classmethod
    def evenly(cls, cloud: Cloud) -> "Weighted":
        """Each bag's instances share a weight of 1."""
        return cls(cloud, cloud.normalised(cloud.counts))

    @classmethod
    def singly(cls, points: Points) -> "Weighted":
        """Each point as a bag of its own."""
        n = len(points)
        return cls(Cloud(points, np.ones(n, np.int64), np.arange(n + 1)), np.ones(n))


@dataclass(frozen=True)
class MeanTable(DeviceTable):
    """Σₐ Σ_b uₐ u_b k(a, b), where the weights u sum to 1 in each bag: equal ones, or miGraph's."""

    kind: str = "rbf"
    degree: int = 3
    coef0: float = 1.0
    graph_weighted: bool = False

    @property
    def is_mean(self) -> bool:
        return not self.graph_weighted

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> Weighted | OnHost:
        origin = origin if self.kind == "rbf" else None
        if self.device == "cuda":
            gpu = on_gpu()
            if self.kind != "linear":  # which is one product per pair of bags, and not worth sending
                return OnHost.of(bags, origin, gpu.neighbour_weights(bags, origin) if self.graph_weighted else None)
        cloud = Cloud.of(bags, origin)
        if self.kind == "linear":  # the mean of products is the product of means
            return Weighted.singly(Points.of(cloud.means(), None))
        return Weighted(cloud, cloud.normalised(graph_weights(cloud) if self.graph_weighted else cloud.counts))

    def compute(self, rows: Any, columns: Any, gammas: Sequence[float]) -> np.ndarray:
        if isinstance(rows, OnHost):
            table = on_gpu().weighted_sums(rows, columns, gammas, self.degree * (self.kind == "poly"), self.coef0)
        else:
            table = self._sums(rows, columns, gammas)
        for layer in table:
            if columns is rows:
                layer += layer.T.copy()
            if self.kind == "rbf":
                layer[layer < NEGLIGIBLE] = 0.0
        return table

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        if self.device == "cuda" and self.kind != "linear":
            return gpu_seconds(row_sizes, column_sizes, n_features, n_layers)
        n_pairs = len(row_sizes) * len(column_sizes) if self.kind == "linear" else row_sizes.sum() * column_sizes.sum()
        return float(n_pairs * (n_features * SECONDS_PER_MULTIPLY_ADD + 2e-9 * (1 + 2 * n_layers / CHAIN)))

    def _sums(self, rows: Weighted, columns: Weighted, gammas: Sequence[float]) -> np.ndarray:
        """The table or, if `columns is rows`, the half that its mirror completes."""
        symmetric = columns is rows
        pairs, ladder = Pairwise(rows.cloud.points, columns.cloud.points), ladder_for(gammas)
        kernels = [InstanceKernel(self.kind, gamma, self.degree, self.coef0) for gamma in gammas]
        width = 2 * TILE if rows.cloud.points.single and not symmetric else TILE  # float32 tiles of as many bytes

        def strip(top: int) -> np.ndarray:
            span = slice(top, top + TILE)
            row_bags = rows.cloud.owners[span] - rows.cloud.owners[top]
            sums = np.zeros((len(gammas), row_bags[-1] + 1, len(columns.cloud)))
            for across, share in pairs.spans(top, symmetric, width):
                raw = kernels[0].raw(pairs, span, across)
                sides = (rows.weights[span] * share, row_bags, columns.weights[across], columns.cloud.owners[across])
                if self.kind == "rbf":
                    add_bag_sums(raw, *sides, ladder, sums)
                else:
                    for layer, kernel in zip(sums, kernels, strict=True):
                        _add_bag_means(kernel.from_raw(raw), *sides, layer)
            return sums

        table = np.zeros((len(gammas), len(rows.cloud), len(columns.cloud)))
        tops = range(0, len(rows.weights), TILE)
        for top, sums in zip(tops, map_tiles(strip, tops), strict=True):
            first = rows.cloud.owners[top]
            table[:, first : first + sums.shape[1]] += sums
        return table


def _add_bag_means(
    values: np.ndarray,
    row_weights: np.ndarray,
    row_bags: np.ndarray,
    column_weights: np.ndarray,
    column_bags: np.ndarray,
    out: np.ndarray,
) -> None:
    row_starts, column_starts = (np.flatnonzero(np.diff(bags, prepend=-1)) for bags in (row_bags, column_bags))
    by_row_bag = np.add.reduceat(values * row_weights[:, None], row_starts, axis=0)
    out[:, column_bags[0] : column_bags[-1] + 1] += np.add.reduceat(by_row_bag * column_weights, column_starts, axis=1)
