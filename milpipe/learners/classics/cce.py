"""CCE: a vote of SVMs, each on the clusters that a bag touches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.learners.base import Fits, Job, Model, SearchSpace
from milpipe.learners.classics.clusters import Clusters, clusters_of
from milpipe.learners.classics.learnt_vectors import LearntVectorSVC, as_singletons, embedded
from milpipe.learners.classics.trees.searches import first_least
from milpipe.learners.embedding.base import in_batches
from milpipe.parameters import Seed, auto_window, check_whole_number


class Touched(NamedTuple):
    """A bit for each cluster of each clustering: whether the bag has an instance there."""

    clusters: Clusters

    def __call__(self, bags: Bags) -> np.ndarray:
        bits = np.zeros((len(bags), len(self.clusters.centres)))
        bits[bags.owners[:, None], first_least(self.clusters.excess(bags), self.clusters.offsets)] = 1
        return bits

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return self.clusters.entries(sizes)


class Span(NamedTuple):
    """Some of the columns of bags that are one vector each."""

    start: int
    stop: int

    def __call__(self, bags: Bags) -> np.ndarray:
        return bags.instances[:, self.start : self.stop]

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return sizes * (self.stop - self.start)


def majority(scores: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mean of the members' signs. Their mean score, squashed to less than one vote, orders equal counts."""
    return (np.where(np.array(scores) > 0, 1, -1).sum(axis=0) + np.tanh(np.mean(scores, axis=0)) / 2) / len(scores)


@dataclass(frozen=True, eq=False)
class Vote:
    """Each member takes its own span of the vectors that `touched` gives."""

    touched: Touched
    members: tuple[Model, ...]
    converged: bool

    def bag_scores(self, bags: Bags) -> np.ndarray:
        batches = (as_singletons(self.touched(batch)) for batch in in_batches(self.touched, bags))
        return np.concatenate([majority([member.bag_scores(bits) for member in self.members]) for bits in batches])

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())


@dataclass(eq=False, repr=False, kw_only=True)
class CCE(LearntVectorSVC):
    """The constructive clustering ensemble: a majority vote of SVMs, one for each number of clusters.

    k-means divides the training instances, and a bag's vector has a bit for each cluster that it touches. An instance
    is scored as a bag of one.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    kernel : {"rbf", "linear"}, default "rbf"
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
    n_clusters : list of int, default (3, 5, …, 23)
        The number of clusters for each SVM.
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
        The clusterings, and the SVM of each.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] Z.-H. Zhou and M.-L. Zhang. Solving multi-instance problems with classifier ensemble based on constructive
       clustering. Knowledge and Information Systems 11, 2007.

    Examples
    --------
    >>> from milpipe.learners import CCE
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = CCE(n_clusters=[2, 3]).fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    n_clusters: Any = tuple(range(3, 24, 2))
    random_state: Seed = 0

    def check_params(self) -> None:
        super().check_params()
        if not self._counts:
            raise InputError("n_clusters needs at least one number.")
        for count in self._counts:
            check_whole_number("Each of n_clusters", count, least=2)

    def search_space(self) -> SearchSpace:
        return {"C": auto_window(range(-1, 2), base=10)}

    def _fit_path(self, job: Job) -> Fits:
        def cluster() -> tuple[Touched, Bags]:
            touched = Touched(clusters_of(job.geometry, self._counts, self.random_state))
            return touched, as_singletons(embedded(touched, job.geometry.bags))

        touched, bits = job.geometry.own.get(("CCE", *self._counts, self.random_state), cluster)
        spans = (Span(*ends) for ends in pairwise(touched.clusters.offsets.tolist()))
        for members in zip(*(self._fit_on_vectors(job, span, span(bits)) for span in spans), strict=True):
            yield (touched, members), majority([member.scores for member in members])

    def _model_of(self, learnt: Any, job: Job) -> Vote:
        touched, members = learnt
        models = tuple(member.model() for member in members)
        return Vote(touched, models, all(model.converged for model in models))

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return len(self._counts) * super().seconds_per_fit(sizes, n_features)

    @property
    def _counts(self) -> list[int]:
        counts = self.n_clusters
        return list(counts) if isinstance(counts, list | tuple | range | np.ndarray) else [counts]
