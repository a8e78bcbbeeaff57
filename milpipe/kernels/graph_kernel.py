"""MIGraph (Zhou, Sun and Li 2009): a set kernel over a bag's instances, plus one over the edges of its graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels.base import BuiltInKernel, check_positive
from milpipe.kernels.geometry import Tile
from milpipe.kernels.graph_weights import TIE
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.mean_tables import MeanTable, Weighted
from milpipe.kernels.pairwise import TILE, Pairwise
from milpipe.kernels.points import Cloud, Points
from milpipe.kernels.tables import Layer, Table
from milpipe.parameters import check_whole_number

MAX_EDGES = 1_000_000  # of all bags; comparing so many takes hours
_NO_EDGES = np.empty((0, 4))


def edge_features(pairs: Pairwise, start: int, stop: int, max_edges: int) -> np.ndarray:
    """(dᵤ, pᵤ, dᵥ, pᵥ) for each edge, in both directions, of the graph of the points `start:stop`.

    d is a node's degree, and p the edge's share of the reciprocal lengths at that node.
    """
    size = stop - start
    if size < 3:  # a lone distance is not below the mean
        return _NO_EDGES
    total, threshold = 0.0, np.inf
    lengths, ends = np.empty(0), np.empty((2, 0), np.int64)
    for top in range(start, stop, TILE):
        distances = np.sqrt(pairs.squared_distances(slice(top, min(top + TILE, stop)), slice(top, stop)))
        is_pair = ~np.tri(*distances.shape, dtype=bool)
        total += distances.sum(where=is_pair)
        found = np.nonzero(is_pair & (distances < threshold))
        lengths, ends = np.append(lengths, distances[found]), np.hstack([ends, np.array(found) + top - start])
        if len(lengths) > max_edges:
            threshold = np.partition(lengths, max_edges)[max_edges]
            lengths, ends = lengths[lengths < threshold], ends[:, lengths < threshold]
    kept = lengths < min(threshold, total / (size * (size - 1) / 2)) * (1 - TIE)
    weights = np.tile(1 / np.where(lengths[kept] > 0, lengths[kept], 1.0), 2)
    nodes = ends[:, kept].ravel()
    at_node = np.column_stack([np.bincount(nodes)[nodes], weights / np.bincount(nodes, weights)[nodes]])
    return np.hstack([at_node, np.roll(at_node, kept.sum(), axis=0)])


@dataclass(frozen=True)
class GraphTable(Table):
    """The sum of the RBF kernel over pairs of nodes, with a layer per γ, plus its sum over pairs of edges."""

    edge_gamma: float
    max_edges: int

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> tuple[Weighted, Weighted]:
        nodes, points = Cloud.of(bags, origin), Points.of(bags.load().instances, origin)
        pairs = Pairwise(points, points)
        found = [edge_features(pairs, start, stop, self.max_edges) for start, stop in pairwise(bags.offsets.tolist())]
        # A bag cannot be empty, so one without edges gets an edge of no weight.
        edges = Cloud.of(Bags.from_list([rows if len(rows) else np.ones((1, 4)) for rows in found]), None)
        halves = np.array([0.5 * bool(len(rows)) for rows in found])
        return Weighted(nodes, nodes.counts.astype(np.float64)), Weighted(edges, edges.counts * halves[edges.owners])

    def compute(
        self, rows: tuple[Weighted, Weighted], columns: tuple[Weighted, Weighted], gammas: Sequence[float]
    ) -> np.ndarray:
        sums = MeanTable().compute(rows[0], columns[0], gammas)
        if rows[1].weights.any() and columns[1].weights.any():
            sums += MeanTable().compute(rows[1], columns[1], [self.edge_gamma])
        return sums

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        of_edges = MeanTable().seconds(2 * self._edges(row_sizes), 2 * self._edges(column_sizes), 4, 1)
        return MeanTable().seconds(row_sizes, column_sizes, n_features, n_layers) + of_edges

    def check(self, row_sizes: np.ndarray, column_sizes: np.ndarray) -> None:
        n_edges = int(self._edges(column_sizes).sum())  # the training side: any number of bags may be scored
        if n_edges > MAX_EDGES:
            raise InputError(
                f"MIGraph takes at most {MAX_EDGES:,} edges, and these bags have about {n_edges:,}. "
                "Lower max_edges, or use miGraph, which has no such limit."
            )

    def _edges(self, sizes: np.ndarray) -> np.ndarray:
        """About half of a bag's distances are below their mean."""
        return np.minimum(sizes * (sizes - 1) // 4, self.max_edges)


class GraphKernel(BuiltInKernel):
    """MIGraph (Zhou, Sun and Li 2009): RBF set kernels over nodes and over edges, added and normalised.

    A bag's graph joins the instances that are closer than the bag's mean distance. An edge is described by the degree
    of each end, and by its share of the reciprocal edge lengths there. It counts half in each direction.

    Parameters
    ----------
    gamma : float or str, default "auto"
        The γ between instances, as for `SetKernel`.
    edge_gamma : float, default 1.0
        The γ between edges.
    max_edges : int, default 500
        A bag with more edges keeps its shortest. Time grows with the square of this.
    """

    instance_bandwidth = "gamma"

    def __init__(self, gamma: float | str = "auto", edge_gamma: float = 1.0, *, max_edges: int = 500) -> None:
        self.gamma = gamma
        self.edge_gamma = edge_gamma
        self.max_edges = max_edges

    def search_space(self) -> dict[str, list[Any]]:
        return InstanceKernel("rbf").search_space() | {"edge_gamma": [1.0, 64.0]}

    def layer(self) -> Layer:
        check_positive("edge_gamma", self.edge_gamma)
        check_whole_number("max_edges", self.max_edges, least=0)
        return Layer(GraphTable(float(self.edge_gamma), int(self.max_edges)), float(self.gamma))

    def finish(self, tile: Tile) -> np.ndarray:
        return tile.cosines()
