"""k-means on the training instances, for CCE and PPMM. It uses no labels, so all inner splits share it."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from milpipe.bags import Bags, Matrix
from milpipe.kernels.geometry import Geometry
from milpipe.kernels.pairwise import Pairwise
from milpipe.kernels.points import Points, evenly_spaced

MOST_INSTANCES = 20_000  # an evenly spaced sample stands for more
_ROUNDS = 15


class Clusters(NamedTuple):
    """The centres, each one's share of the instances, and the variance per feature within a cluster."""

    centres: np.ndarray
    shares: np.ndarray
    variance: float

    def distances(self, bags: Bags) -> np.ndarray:
        """Squared, of shape (instances, clusters)."""
        origin = None if bags.is_sparse else self.centres[0]
        pairs = Pairwise(Points.of(bags.load().instances, origin), Points.of(self.centres, origin))
        return pairs.squared_distances(slice(None), slice(None))

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return sizes * sum(self.centres.shape)


def clusters_of(geometry: Geometry, n_clusters: int, seed: int | None) -> Clusters:
    """Among the instances of the geometry's reference bags. Clusters that stay empty are dropped."""
    matrix = geometry.remembered("instances to cluster", lambda: _sample(geometry))
    search = KMeans(min(n_clusters, matrix.shape[0]), n_init=1, max_iter=_ROUNDS, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct points than clusters
        search.fit(matrix)
    used, counts = np.unique(search.labels_, return_counts=True)
    variance = search.inertia_ / matrix.shape[0] / matrix.shape[1]
    return Clusters(search.cluster_centers_[used], counts / counts.sum(), float(variance))


def _sample(geometry: Geometry) -> Matrix:
    instances = geometry.bags[geometry.reference].instances
    matrix = Points.of(instances[evenly_spaced(instances.shape[0], MOST_INSTANCES)], None).matrix
    if sparse.issparse(matrix):  # scikit-learn wants 32 bits
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix
