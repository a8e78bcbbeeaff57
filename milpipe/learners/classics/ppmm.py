"""The p-posterior mixture-model kernel."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import softmax

from milpipe.bags import Bags
from milpipe.kernels.compute.gaussian import gaussian
from milpipe.learners.base import Job, SearchSpace
from milpipe.learners.classics.clusters import Clusters, clusters_of
from milpipe.learners.classics.learnt_vectors import LearntVectorSVC, embedded
from milpipe.learners.embedding.base import VectorKernel
from milpipe.parameters import POSITIVE, Seed, whole

POWERS = np.arange(1, 61) / 20


class Posteriors(NamedTuple):
    """A bag's mean posterior over the components, to the power `p`."""

    clusters: Clusters
    p: float = 1.0

    def __call__(self, bags: Bags) -> np.ndarray:
        excess, (variance,) = self.clusters.excess(bags), self.clusters.variances
        excess -= excess.min(axis=1, keepdims=True)
        posteriors = softmax(np.log(self.clusters.shares) - excess / (2 * variance or 1e-30), axis=1)
        return (np.add.reduceat(posteriors, bags.offsets[:-1]) / bags.sizes[:, None]) ** self.p

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return self.clusters.entries(sizes)


def alignment(vectors: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> float:
    """yᵀKy / (N ‖K‖_F) for K = vectors · vectorsᵀ, where a bag counts as often as its weight."""
    weighted = vectors * weights[:, None]
    return float(((signs @ weighted) ** 2).sum() / (weights.sum() * np.linalg.norm(weighted.T @ vectors)))


@dataclass(eq=False, repr=False, kw_only=True)
class PPMM(LearntVectorSVC):
    """The PPMM kernel (Wang, Yang and Zha 2008) in an SVM: Σ (ψ(A) ψ(B))^p over a bag's mean posteriors ψ.

    The mixture has spherical Gaussians of one variance, fitted by k-means. An instance is scored as a bag of one.

    Parameters
    ----------
    n_components : int, default 30
    p : float or "auto", default "auto"
        "auto" is the one of 0.05, 0.1, …, 3 that aligns the kernel best with the training labels. A small p asks
        whether a component occurs, and a large one whether it dominates. It is in `model_.embedding.p`.
    random_state : int or None, default 0
        Seeds k-means.

    The other parameters are those of `EmbeddingSVC`.
    """

    kernel: VectorKernel = "linear"
    n_components: Annotated[int, whole(2)] = 30
    p: Annotated[float | str, POSITIVE.or_value("auto")] = "auto"
    random_state: Seed = 0

    def search_space(self) -> SearchSpace:
        return super().search_space() | {"n_components": [30, 60]}

    def _learn(self, job: Job) -> tuple[Posteriors, np.ndarray]:
        geometry = job.geometry

        def make() -> tuple[Posteriors, np.ndarray]:
            plain = Posteriors(clusters_of(geometry, [self.n_components], self.random_state))
            return plain, embedded(plain, geometry.bags)

        plain, means = geometry.own.get(("PPMM", self.n_components, self.random_state), make)
        powers = POWERS if self.p == "auto" else np.array([float(self.p)])
        signs, weights = job.signs, job.weights
        with np.errstate(divide="ignore"):
            surprises = -np.log(means[job.train])  # an exponential of these is far faster than a power
        p = float(max(powers, key=lambda power: alignment(gaussian(surprises, power), signs, weights)))
        return plain._replace(p=p), means**p
