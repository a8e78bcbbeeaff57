"""MILES as first published: a 1-norm SVM that keeps a few prototypes."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.learners.context import Context
from milpipe.learners.embedding.base import in_batches
from milpipe.learners.embedding.prototypes import PrototypeLearner, Similarities
from milpipe.parameters import auto_window
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split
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

    C: float | str = "auto"
    _: KW_ONLY
    gamma: float | str = "auto"
    device: str = "cpu"
    class_weight: Any = None
    pos_label: Any = None

    tol, solver = 1e-3, "smo"  # not parameters: only the checks that all SVMs share read them

    def search_space(self) -> dict[str, list[Any]]:
        return {"C": auto_window(range(-1, 2), base=4), "gamma": auto_window(range(-2, 5, 2))}

    def resolved_bandwidths(self, context: Context) -> Candidate:
        return {}

    def default_cost(self, context: Context) -> float:
        geometry = context.geometry
        variance = self.spread(geometry) / geometry.bags.sizes[geometry.train].sum()
        return 4 / math.sqrt(len(geometry.train) * variance) if variance > 1e-18 else 1.0

    def train(self, context: Context, split: Split) -> tuple[PrototypeSum, Decisions]:
        ((solution, scores),) = self._path(context, split, [float(self.C)])
        everyone = self.embedding(context.geometry, split.train)
        used = np.flatnonzero(solution.weights) if solution.weights.any() else np.arange(1)
        bags = everyone.prototypes
        kept = Bags(bags.instances[used], np.arange(len(used) + 1), bags.ids[bags.owners[used]])
        model = PrototypeSum(replace(everyone, prototypes=kept), solution.weights[used], solution.bias)
        return model, Decisions.at_zero(scores)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), len(context.signs)))
        for learner, positions, costs in self.cost_paths(candidates):
            for split in splits:
                scores[np.ix_(np.array(positions), split.test)] = [
                    found for _, found in learner._path(context, split, costs)
                ]
        return Decisions.at_zero(scores)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 0.01 + 1e-7 * len(sizes) ** 2.7

    def _path(self, context: Context, split: Split, costs: list[float]) -> Iterator[tuple[SparseSolution, np.ndarray]]:
        """For each C, the solution and its scores on the test bags."""
        training, tested = (self.vectors(context.geometry, rows, split.train) for rows in split)
        weights = context.weights(split.train, self.class_weight)
        for solution in one_norm_path(training, context.signs[split.train], weights, costs):
            yield solution, tested @ solution.weights + solution.bias
