"""The points that instance-level SVMs work on, and the model they give."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.kernels.geometry import Geometry
from milpipe.kernels.instance_kernel import InstanceKernel, InstanceRows
from milpipe.kernels.points import Cloud, Points
from milpipe.solvers.problem import Solution


@dataclass(frozen=True, eq=False)
class InstanceExpansion:
    """An instance scores Σ coefᵢ k(supportᵢ, x) + bias, and a bag scores as its best instance."""

    kernel: InstanceKernel
    support: Matrix
    coef: np.ndarray
    bias: float
    origin: np.ndarray | None
    converged: bool

    def instance_scores(self, bags: Bags) -> np.ndarray:
        points = Points.of(bags.load().instances, self.origin)
        return self.kernel.expansion(points, Points(self.support), self.coef) + self.bias

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return np.maximum.reduceat(self.instance_scores(bags), bags.offsets[:-1])


class InstancePool:
    """The distinct instances of each bag, followed by each bag's centroid. Folds and rounds pick their examples here."""

    def __init__(self, geometry: Geometry, centred: bool) -> None:
        self.origin = geometry.origin if centred else None
        self.cloud = Cloud.of(geometry.bags, self.origin)
        self.n_instances = len(self.cloud.points)
        stack = sparse.vstack if self.cloud.points.is_sparse else np.concatenate
        self.points = Points(stack([self.cloud.points.matrix, self.cloud.means()]))
        self.rows = InstanceRows(self.points)

    def centroids(self, bags: np.ndarray) -> np.ndarray:
        return self.n_instances + bags

    def instances(self, bags: np.ndarray) -> np.ndarray:
        """The points of `bags`, which ascend."""
        return np.flatnonzero(np.isin(self.cloud.owners, bags))

    def bag_maxima(self, fitted: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(fitted[: self.n_instances], self.cloud.offsets[:-1])

    def best_instances(self, fitted: np.ndarray, bags: np.ndarray) -> np.ndarray:
        """Each bag's first point with its highest value."""
        winners = np.flatnonzero(fitted[: self.n_instances] == self.bag_maxima(fitted)[self.cloud.owners])
        return winners[np.searchsorted(winners, self.cloud.offsets[bags])]

    def model(self, kernel: InstanceKernel, points: np.ndarray, solution: Solution) -> InstanceExpansion:
        used = np.flatnonzero(solution.coef) if solution.coef.any() else np.arange(1)
        support = self.points.matrix[points[used]]
        return InstanceExpansion(kernel, support, solution.coef[used], solution.bias, self.origin, solution.converged)
