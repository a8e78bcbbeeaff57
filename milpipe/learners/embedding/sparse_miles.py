"""MILES as first published: a 1-norm SVM that keeps a few prototypes."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.embedding.base import in_batches
from milpipe.learners.embedding.prototypes import PrototypeLearner, Similarities
from milpipe.parameters import ClassWeight, Device, PositiveOrAuto, auto_window
from milpipe.solvers.one_norm import SparseSolution, one_norm_path

_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class PrototypeSum:
    """Σ weightᵥ · (the bag's similarity to prototype v) + bias, over the prototypes that were kept."""

    embedding: Similarities
    weights: np.ndarray
    bias: float
    converged: bool = True

    def bag_scores(self, bags: Bags) -> np.ndarray:
        sums = [self.embedding(batch) @ self.weights for batch in in_batches(self.embedding, bags)]
        return np.concatenate(sums) + self.bias

    def instance_scores(self, bags: Bags) -> np.ndarray:
        """Credit each prototype's term to the bag's nearest instance, or share it among equally near ones."""
        return np.concatenate([self._credits(batch) for batch in in_batches(self.embedding, bags)])

    def _credits(self, bags: Bags) -> np.ndarray:
        singletons = in_batches(self.embedding, bags.singletons())
        similarity, starts = np.concatenate([self.embedding(batch) for batch in singletons]), bags.offsets[:-1]
        is_nearest = similarity >= np.maximum.reduceat(similarity, starts)[bags.owners] * (1 - _TIE)
        return (similarity * is_nearest / np.add.reduceat(is_nearest, starts)[bags.owners]) @ self.weights


@dataclass(eq=False, repr=False)
class SparseMILES(PrototypeLearner):
    """MILES as published: a 1-norm SVM that keeps a few training instances as prototypes.

    It minimises ‖w‖₁ + C Σ slack, on the vectors of `MILES`. A bag's instance scores, plus `model_.bias`, add up to its
    score. `model_.embedding.prototypes` holds the training instances that were kept, each under its bag's id, and
    `model_.weights` their weights.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is 4 / (√bags × the typical standard deviation of a similarity). Larger values
        keep more prototypes.
    gamma : float or str, default "auto"
        The γ of the instance kernel exp(−γ‖x − y‖²). "auto" is the power of two nearest to 1 / (the sum of the
        features' variances), and "auto*4" or "auto/4" is a multiple of that.
    device : {"cpu", "cuda"}, default "cpu"
        Where the tables of distances are computed.
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The prototypes, their weights and the bias.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] Y. Chen, J. Bi and J. Z. Wang. MILES: multiple-instance learning via embedded instance selection. IEEE
       Transactions on Pattern Analysis and Machine Intelligence 28(12), 2006.

    Examples
    --------
    >>> from milpipe.learners import SparseMILES
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = SparseMILES().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    C: PositiveOrAuto = "auto"
    _: KW_ONLY
    gamma: PositiveOrAuto = "auto"
    device: Device = "cpu"
    class_weight: ClassWeight = None
    pos_label: Any = None

    def search_space(self) -> SearchSpace:
        return {"C": auto_window(range(-1, 2), base=4), "gamma": auto_window(range(-2, 5, 2))}

    def _default_costs(self, context: Context) -> dict[str, float]:
        geometry = context.geometry
        variance = self._vector_spread(geometry) / geometry.bags.sizes[geometry.train].sum()
        return {"C": 4 / math.sqrt(len(geometry.train) * variance) if variance > 1e-18 else 1.0}

    def _fit_path(self, job: Job) -> Fits:
        training, tested = (self._vectors(job.geometry, rows, job.train) for rows in (job.train, job.test))
        for solution in one_norm_path(training, job.signs, job.weights, job.values("C")):
            yield solution, tested @ solution.weights + solution.bias

    def _model_of(self, learnt: SparseSolution, job: Job) -> PrototypeSum:
        everyone = self._embedding(job.geometry, job.train)
        used = np.flatnonzero(learnt.weights) if learnt.weights.any() else np.arange(1)
        bags = everyone.prototypes
        kept = Bags(bags.instances[used], np.arange(len(used) + 1), bags.ids[bags.owners[used]])
        return PrototypeSum(replace(everyone, prototypes=kept), learnt.weights[used], learnt.bias)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 0.01 + 1e-7 * len(sizes) ** 2.7
