"""MIGraph (Zhou, Sun and Li 2009): a set kernel over a bag's instances, plus one over the edges of its graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels.base import BuiltInKernel
from milpipe.kernels.compute.edge_sums import edge_sums
from milpipe.kernels.compute.graph_edges import Edges
from milpipe.kernels.compute.points import BaggedPoints
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.tables.base import Layer, PairTable
from milpipe.kernels.tables.geometry import Tile
from milpipe.kernels.tables.means import MeanTable, WeightedBags
from milpipe.parameters import check_positive, check_whole_number

MAX_EDGES = 1_000_000  # In all training bags together.


@dataclass(frozen=True)
class GraphTable(PairTable):
    """The sum of the RBF kernel over pairs of nodes, with a layer per γ, plus its sum over pairs of edges."""

    edge_gamma: float
    max_edges: int

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> tuple[WeightedBags, Edges]:
        nodes = BaggedPoints.with_duplicates(bags, origin, self.tolerance(bags))
        distinct = nodes.distinct()
        return WeightedBags(distinct, distinct.counts.astype(np.float64)), Edges.of(nodes, self.max_edges)

    def compute(
        self, rows: tuple[WeightedBags, Edges], columns: tuple[WeightedBags, Edges], gammas: Sequence[float]
    ) -> np.ndarray:
        return MeanTable().compute(rows[0], columns[0], gammas) + edge_sums(rows[1], columns[1], self.edge_gamma)

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        of_edges = len(column_sizes) * (3e-8 * self._edges(row_sizes).sum() + 1e-3)
        return MeanTable().seconds(row_sizes, column_sizes, n_features, n_layers) + float(of_edges)

    def check(self, row_sizes: np.ndarray, column_sizes: np.ndarray) -> None:
        n_edges = int(self._edges(column_sizes).sum())  # Only training is limited: any number of bags may be scored.
        if n_edges > MAX_EDGES:
            raise InputError(
                f"MIGraph takes at most {MAX_EDGES:,} edges, and these bags have about {n_edges:,}. "
                "Lower max_edges, or use miGraph, which has no such limit."
            )

    def _edges(self, sizes: np.ndarray) -> np.ndarray:
        """Estimate each bag's edges: about half of its distances are below their mean."""
        return np.minimum(sizes * (sizes - 1) // 4, self.max_edges)


class GraphKernel(BuiltInKernel):
    """The MIGraph kernel: RBF set kernels over the nodes and over the edges of two graphs, added and normalised.

    A bag's graph joins the instances that are closer than the bag's mean distance [1]_. An edge is described by the
    degree of each end, and by its share of the reciprocal edge lengths there. It counts half in each direction.

    Parameters
    ----------
    gamma : float or str, default "auto"
        The γ of the instance kernel. "auto" is the power of two nearest to 1 / (the sum of the features' variances
        over the training instances), and "auto*4" and "auto/4" are multiples of it.
    edge_gamma : float, default 1.0
        The γ of the RBF kernel between edges.
    max_edges : int, default 500
        A bag with more edges keeps only its shortest.
    dtype : {"auto", "float64"}, default "auto"
        With "auto", the CPU multiplies dense float32 and float16 bags in float32, which is up to twice as fast and
        agrees with float64 to within 1e-5. The kernel's values are float64 in any case.

    References
    ----------
    .. [1] Z.-H. Zhou, Y.-Y. Sun and Y.-F. Li. Multi-instance learning by treating instances as non-i.i.d. samples.
       ICML, 2009.

    Examples
    --------
    >>> from milpipe.kernels import GraphKernel
    >>> bags = [[[0], [1], [10]], [[0], [2], [3]]]
    >>> GraphKernel(gamma=0.5)(bags).round(3)
    array([[1.   , 0.652],
           [0.652, 1.   ]])
    """

    instance_bandwidth = "gamma"
    needs_diagonal = True
    dtype = "float64"  # For models that were saved without this parameter.

    def __init__(
        self, gamma: float | str = "auto", edge_gamma: float = 1.0, *, max_edges: int = 500, dtype: str = "auto"
    ) -> None:
        self.gamma = gamma
        self.edge_gamma = edge_gamma
        self.max_edges = max_edges
        self.dtype = dtype

    def search_space(self) -> dict[str, list[Any]]:
        return InstanceKernel("rbf").search_space() | {"edge_gamma": [1.0, 64.0]}

    def layer(self) -> Layer:
        check_positive("edge_gamma", self.edge_gamma)
        check_whole_number("max_edges", self.max_edges, least=0)
        return Layer(GraphTable(float(self.edge_gamma), int(self.max_edges), dtype=self.dtype), float(self.gamma))

    def finish(self, tile: Tile) -> np.ndarray:
        return tile.cosines()
