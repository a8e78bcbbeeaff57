"""Instance SVMs that give every instance a label, at equal cost."""

from dataclasses import dataclass

import numpy as np

from milpipe.learners.instance import examples
from milpipe.learners.instance.alternating import AlternatingSVM
from milpipe.learners.instance.base import InstanceSVM
from milpipe.learners.instance.pool import Training
from milpipe.parameters import Flag
from milpipe.solvers.problem import Problem


class BagLabelSVM(InstanceSVM):
    """Every instance takes its bag's label, and costs C / instances. "auto" makes that 1."""

    _solves_per_fit = 1.5  # most instances become support vectors

    def _suitable_cost(self, negative_sizes: np.ndarray, positive_sizes: np.ndarray) -> float:
        return negative_sizes.sum() + positive_sizes.sum()

    def _negative_examples(self, training: Training) -> Problem:
        return examples.instances(training.negative, -1, 1 / training.n_instances)

    def _positive_examples(self, training: Training) -> Problem:
        return examples.instances(training.positive, 1, 1 / training.n_instances)


@dataclass(eq=False, repr=False, kw_only=True)
class MiSVM(AlternatingSVM, BagLabelSVM):
    """mi-SVM (Andrews, Tsochantaridis and Hofmann 2003): SIL's objective, minimised over the labels as well.

    It starts as SIL. Then each instance of a positive bag takes the sign of its score, except that the best of each
    bag stays positive. An instance costs C / instances, and "auto" makes that 1. Parameters are as for
    `AlternatingSVM`.
    """

    tune_threshold: Flag = True

    def _positive_examples(self, training: Training) -> Problem:
        return self._relabelled(training, np.ones(training.positive.pool.n_distinct))

    def _relabelled(self, training: Training, scores: np.ndarray) -> Problem:
        side, cost = training.positive, 1 / training.n_instances
        # A witness that is forced to be positive is an example apart, since its duplicates are not forced.
        witnesses = side.witnesses(scores)
        is_forced = scores[witnesses] < 0
        forced = examples.one_per_bag(side, np.where(is_forced, witnesses, side.points[0]), cost * is_forced)
        taken = np.bincount(witnesses, side.weights * is_forced, len(scores))[side.points]
        rest = examples.instances(side, examples.own_signs(side, scores), cost * np.maximum(1 - taken / side.mass, 0))
        return rest.followed_by(forced)
