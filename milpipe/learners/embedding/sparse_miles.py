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
        """Each prototype's term goes to the bag's nearest instance, or is shared among equally near ones."""
        return np.concatenate([self._credits(batch) for batch in in_batches(self.embedding, bags)])

    def _credits(self, bags: Bags) -> np.ndarray:
        singletons = in_batches(self.embedding, bags.singletons())
        similarity, starts = np.concatenate([self.embedding(batch) for batch in singletons]), bags.offsets[:-1]
        is_nearest = similarity >= np.maximum.reduceat(similarity, starts)[bags.owners] * (1 - _TIE)
        return (similarity * is_nearest / np.add.reduceat(is_nearest, starts)[bags.owners]) @ self.weights


@dataclass(eq=False, repr=False)
class SparseMILES(PrototypeLearner):
    """MILES (Chen, Bi and Wang 2006): minimise ‖w‖₁ + C Σ slack, on the vectors of `MILES`.

    A bag's instance scores, plus `model_.bias`, add up to its score. `model_.embedding.prototypes` holds the training
    instances that were kept, each under its bag's id, and `model_.weights` their weights.

    Parameters
    ----------
    C : float or str, default "auto"
        "auto" is 4 / (√bags × the typical standard deviation of a similarity). Larger values keep more prototypes.
    gamma : float or str, default "auto"
        As for `SetKernel`.
    device : {"cpu", "cuda"}, default "cpu"
    class_weight, pos_label : as for `KernelSVC`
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
