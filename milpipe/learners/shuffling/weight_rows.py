"""Shuffled bags under NSK, level-2 and miGraph: rows of weights over the distinct instances, in tables and models."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.kernels import BagKernel
from milpipe.kernels.compute.graph_weights import graph_weights
from milpipe.kernels.compute.points import BaggedPoints, Points, bag_runs
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.tables.base import Layer, gammas_by_table
from milpipe.kernels.tables.geometry import Geometry, Tile
from milpipe.kernels.tables.means import MeanTable, WeightedBags
from milpipe.learners.instance.pool import distinct_instances, point_counts
from milpipe.learners.shuffling.draws import AddedBags
from milpipe.learners.shuffling.weighted_sums import Distances, weighted_sums
from milpipe.memory import BLOCK_VALUES, rows_per_block
from milpipe.solvers.problem import support_of

# These choose between ways of summing, whose last bits differ. So they are fixed, and no shares of the budget.
_LARGEST_TABLE = 4 * BLOCK_VALUES  # entries of the points × bags table
_MOST_POINTS_KEPT = 3584  # their distances take 50 MiB


def is_weighted_sum(layer: Layer) -> bool:
    return isinstance(layer.table, MeanTable) and layer.table.kind == "rbf"


class Basis:
    """The distinct instances of some bags, with those bags as rows of weights over them."""

    def __init__(self, bags: Bags, origin: np.ndarray | None, graph_weighted: bool) -> None:
        matrix, self._point_of = distinct_instances(bags, origin)
        self.points, self._graph_weighted = Points(matrix), graph_weighted
        self.plain = self.weights(np.arange(bags.n_instances), bags.offsets)

    @classmethod
    def of(cls, geometry: Geometry, layer: Layer) -> "Basis":
        """Return the basis that all folds and repetitions on these bags share."""
        assert isinstance(layer.table, MeanTable)
        weighted = layer.table.graph_weighted
        return geometry.shared.get(("basis", weighted), lambda: cls(geometry.bags, geometry.origin, weighted))

    def weights(self, rows: np.ndarray, offsets: np.ndarray) -> sparse.csr_array:
        """Return, for each bag of the instances `rows`, weights that sum to 1."""
        weights = point_counts(self._point_of[rows], offsets, len(self.points))
        if self._graph_weighted:
            members = Points(self.points.matrix[weights.indices])
            weights.data = graph_weights(
                BaggedPoints(members, weights.data.astype(np.int64), weights.indptr.astype(np.int64))
            )
        weights.data /= np.repeat(np.add.reduceat(weights.data, weights.indptr[:-1]), np.diff(weights.indptr))
        return weights

    def against_bags(self, gamma: float) -> np.ndarray:
        """Return the kernel between each point and each bag."""
        table = InstanceKernel("rbf", gamma).expansion(self.points, self.points, self.plain.T.tocsr())
        return np.ascontiguousarray(table)


class DrawnRows:
    """The table rows of several draws of shuffled bags. The first that is asked for brings all draws and `layers`.

    With `many_fits`, an instance × bag table is kept, after which a draw costs the pairs of its own instances only.
    """

    def __init__(self, geometry: Geometry, draws: list[AddedBags], layers: list[Layer], many_fits: bool) -> None:
        self._geometry, self._draws, self._many_fits = geometry, draws, many_fits
        self._planned = gammas_by_table(layers)
        self._blocks: dict[Layer, list[np.ndarray]] = {}
        self._weights: dict[object, list[sparse.csr_array]] = {}

    def __call__(self, draw: int, layer: Layer) -> np.ndarray | None:
        if not is_weighted_sum(layer):
            return None
        if layer not in self._blocks:
            planned = self._planned.get(layer.table, ())
            gammas = planned if layer.gamma in planned else (layer.gamma,)
            blocks = self._computed(layer, gammas)
            for place, gamma in enumerate(gammas):
                self._blocks[Layer(layer.table, gamma)] = [block[place] for block in blocks]
        return self._blocks[layer][draw]

    def expansion(
        self, kernel: BagKernel, geometry: Geometry, positions: np.ndarray, coef: np.ndarray, bias: float, done: bool
    ) -> "WeightedExpansion":
        """Return the model with `coef` for the bags at `positions` of the first draw's extended geometry."""
        layer, used = kernel.layer(), support_of(coef)
        basis, support, coef = Basis.of(self._geometry, layer), positions[used], coef[used]
        parts = [basis.plain, self._weights[layer.table][0]]
        values, sizes = geometry.values(layer), geometry.bags.sizes
        if kernel.finish(Tile.square(values, sizes)) is values:  # the kernel is the table, so the support adds up
            by_part = np.split(np.bincount(support, coef, len(sizes)), [basis.plain.shape[0]])
            weights = np.add(*map(_combined, parts, by_part))[:, None]
            support, coef, held = support[:1], np.ones(1), support_of(weights[:, 0])
        else:
            weights = sparse.vstack(parts, format="csr")[support].T.tocsr()
            held = np.flatnonzero(np.diff(weights.indptr))
        sides = sizes[support], values.diagonal()[support]
        points = basis.points.matrix[held]
        return WeightedExpansion(kernel, points, weights[held], *sides, coef, bias, geometry.origin, done)

    def _computed(self, layer: Layer, gammas: tuple[float, ...]) -> list[np.ndarray]:
        geometry, basis = self._geometry, Basis.of(self._geometry, layer)
        draws = self._weights[layer.table] = [basis.weights(draw.rows, draw.offsets) for draw in self._draws]
        if self._many_fits and len(gammas) == 1 and np.prod(basis.plain.shape) <= _LARGEST_TABLE:
            within = weighted_sums(Distances.for_draws(basis.points, draws, to_all=False), None, draws, gammas)
            key, make = ("points against bags", layer), partial(basis.against_bags, layer.gamma)
            table = geometry.shared.get(key, make, kind="points against bags")
            return [np.hstack([draw @ table, own[0]])[None] for draw, own in zip(draws, within, strict=True)]
        # Held-out bags mean that other folds will follow. The choice never depends on what the cache holds.
        if len(geometry.train) < len(geometry.bags) and len(basis.points) <= _MOST_POINTS_KEPT:
            distances = geometry.shared.get("distances of points", partial(Distances.among_all, basis.points))
        else:
            distances = Distances.for_draws(basis.points, draws, to_all=True)
        return weighted_sums(distances, basis.plain, draws, gammas)


def _combined(rows: sparse.csr_array, coef: np.ndarray) -> np.ndarray:
    """Return `coef @ rows`, without SciPy's overhead."""
    return np.bincount(rows.indices, rows.data * np.repeat(coef, np.diff(rows.indptr)), rows.shape[1])


@dataclass(frozen=True, eq=False)
class WeightedExpansion:
    """Σ coefᵢ kernel(supportᵢ, bag) + bias, where support bag `i` is column `i` of `weights` over `points`.

    `sizes` and `diagonal`, the table's value for a bag against itself, are the support bags'.
    """

    kernel: BagKernel
    points: Matrix
    weights: Matrix
    sizes: np.ndarray
    diagonal: np.ndarray
    coef: np.ndarray
    bias: float
    origin: np.ndarray | None
    converged: bool

    def bag_scores(self, bags: Bags) -> np.ndarray:
        runs = bag_runs(bags.offsets, rows_per_block(max(len(self.coef), bags.n_features)))
        return np.concatenate([self._scores(bags[start:stop]) for start, stop in runs]) + self.bias

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())

    def _scores(self, bags: Bags) -> np.ndarray:
        table, gamma = self.kernel.layer()
        assert isinstance(table, MeanTable)
        table = replace(table, device="cpu")
        bagged, shares = cast(WeightedBags, table.prepare(bags, self.origin))
        by_point = InstanceKernel("rbf", gamma).expansion(bagged.points, Points(self.points), self.weights)
        values = np.add.reduceat(by_point * shares[:, None], bagged.offsets[:-1], axis=0)
        own_diagonal = partial(table.diagonal, bags, self.origin, gamma)
        return self.kernel.finish(Tile(values, bags.sizes, self.sizes, own_diagonal, lambda: self.diagonal)) @ self.coef
