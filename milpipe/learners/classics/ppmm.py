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
    """Return yᵀKy / (N ‖K‖_F) for K = vectors · vectorsᵀ, where a bag counts as often as its weight."""
    weighted = vectors * weights[:, None]
    return float(((signs @ weighted) ** 2).sum() / (weights.sum() * np.linalg.norm(weighted.T @ vectors)))


@dataclass(eq=False, repr=False, kw_only=True)
class PPMM(LearntVectorSVC):
    """An SVM on the p-posterior mixture-model kernel.

    The kernel is Σ (ψ(A) ψ(B))^p over a bag's mean posteriors ψ. The mixture has spherical Gaussians of one variance,
    fitted by k-means. An instance is scored as a bag of one.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    kernel : {"rbf", "linear"}, default "linear"
        The kernel between two bags' vectors.
    gamma2 : float or str, default "auto"
        That RBF kernel's γ. "auto" is the power of two nearest to 1 / (the mean squared distance between vectors).
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver for small problems.
    n_components : int, default 30
        The number of Gaussians in the mixture.
    p : float or "auto", default "auto"
        "auto" is the one of 0.05, 0.1, …, 3 that aligns the kernel best with the training labels. A small p asks
        whether a component occurs, and a large one whether it dominates. It is in `model_.embedding.p`.
    random_state : int or None, default 0
        Seeds k-means.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The map from bags to vectors, and the SVM on those.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] H.-Y. Wang, Q. Yang and H. Zha. Adaptive p-posterior mixture-model kernels for multiple instance learning.
       ICML, 2008.

    Examples
    --------
    >>> from milpipe.learners import PPMM
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = PPMM().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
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
