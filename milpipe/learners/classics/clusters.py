"""k-means on the training instances, for CCE and PPMM. It uses no labels, so all inner splits share it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.cluster import kmeans_plusplus

from milpipe.bags import Bags, Matrix, offsets_from_sizes
from milpipe.compiled import compiled
from milpipe.kernels.compute.points import Points, as_dense, sampled_instances
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.classics.frame import Affine, Frame
from milpipe.learners.classics.trees.searches import first_least

MOST_INSTANCES = 20_000  # an evenly spaced sample stands for more
ROUNDS = 15


class Clusters(NamedTuple):
    """Several clusterings. Number m has the centres from `offsets[m]` up to `offsets[m + 1]`, on `features` alone.

    `shares` has each centre's share of the instances, and `variances` each clustering's variance per feature.
    """

    features: np.ndarray
    centres: np.ndarray
    offsets: np.ndarray
    shares: np.ndarray
    variances: np.ndarray

    def excess(self, bags: Bags) -> np.ndarray:
        """Return how much larger each instance's squared distance is to each centre than to the first."""
        moves = self.centres - self.centres[0]
        return Affine(self.features, -2 * moves.T, np.vecdot(moves, self.centres + self.centres[0]))(bags)

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return sizes * sum(self.centres.shape)


def clusters_of(geometry: Geometry, counts: Sequence[int], seed: int | None) -> Clusters:
    """Cluster the instances of the geometry's training bags. Clusters that stay empty are dropped.

    All clusterings start from one run of k-means++, each from as many of its first centres as it needs.
    """
    frame = Frame.of(sampled_instances(geometry.bags, geometry.train, MOST_INSTANCES))
    matrix, norms = frame.matrix, Points(frame.matrix).squared_norms
    sizes = np.minimum(counts, len(norms))
    with config_context(assume_finite=True):
        seeds = kmeans_plusplus(matrix, sizes.max(), x_squared_norms=norms, random_state=seed)[0]
    offsets = offsets_from_sizes(sizes)
    centres, labels, excess = lloyd(matrix, np.vstack([seeds[:size] for size in sizes]), offsets)
    variances = np.maximum(excess + norms[:, None], 0).mean(axis=0) * frame.unit**2 / geometry.bags.n_features
    used, members = np.unique(labels, return_counts=True)
    centres = centres[used] * frame.unit + frame.centre
    return Clusters(frame.features, centres, used.searchsorted(offsets), members / len(norms), variances)


def lloyd(matrix: Matrix, centres: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centres, and for each row and clustering its centre c and ‖x − c‖² − ‖x‖². `centres` is written over.

    One product serves all clusterings. Only rows and centres that have moved are worked on again.
    """
    n_rows, n_centres = matrix.shape[0], len(centres)
    labels, sums = np.full((n_rows, len(offsets) - 1), n_centres), np.zeros_like(centres)
    excess, stale = np.empty((n_rows, n_centres)), np.arange(n_centres)
    for done in range(ROUNDS + 1):
        moving = centres[stale]
        _set_columns(excess, stale, np.ascontiguousarray(matrix @ moving.T), np.vecdot(moving, moving))
        before, labels = labels, first_least(excess, offsets)
        moved = labels != before
        if done == ROUNDS or not moved.any():
            break
        ends = np.column_stack([labels[moved], before[moved]]).ravel()
        signs, starts = np.tile([1.0, -1.0], len(ends) // 2), 2 * offsets_from_sizes(moved.sum(axis=1))
        moves = sparse.csc_array((signs, ends, starts), (n_centres + 1, n_rows))
        sums += as_dense(moves @ matrix)[:-1]
        sizes = np.bincount(labels.ravel(), minlength=n_centres)
        stale = np.flatnonzero(sizes * np.bincount(ends, minlength=n_centres + 1)[:-1])
        centres[stale] = sums[stale] / sizes[stale, None]
    return centres, labels, np.take_along_axis(excess, labels, axis=1)


@compiled
def _set_columns(excess: np.ndarray, columns: np.ndarray, products: np.ndarray, norms: np.ndarray) -> None:
    for i in range(len(excess)):
        for j in range(len(columns)):
            excess[i, np.uintp(columns[j])] = norms[j] - 2 * products[i, j]
