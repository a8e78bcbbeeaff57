"""SMILeSVM: MI-SVM_I with infinitely many shuffled bags."""

from dataclasses import dataclass

import numpy as np

from milpipe.learners.instance import examples
from milpipe.learners.instance.alternating import AlternatingSVM
from milpipe.learners.instance.pool import Training
from milpipe.learners.shuffling.draws import ShuffledSize
from milpipe.solvers.problem import Problem

_NEGLIGIBLE = 1e-9  # of the largest weight. The solver skips examples that cost nothing


def rank_weights(masses: np.ndarray, size: int) -> np.ndarray:
    """For instances in order of rising score, about how often each is the best of a shuffled bag. They sum to 1.

    The j-th of n gets (j / n)^(size − 1). An instance of mass 2 counts as two.
    """
    ranks = masses.cumsum()
    weights = masses * (ranks / ranks[-1]) ** (size - 1)
    weights[weights < _NEGLIGIBLE * weights.max()] = 0.0
    return weights / weights.sum()


@dataclass(eq=False, repr=False, kw_only=True)
class SMILeSVM(ShuffledSize, AlternatingSVM):
    """SMILeSVM (Doran 2015, section 8.5.3): the expected loss of MI-SVM_I on shuffled bags, none of which is drawn.

    Every instance keeps its bag's label. Those of positive bags first share their class's cost evenly, and then by
    `rank_weights`. A class costs C times its share of the bags, and "auto" makes that 1 for each bag.

    Parameters
    ----------
    noise, positive_share, label_noise
        Set the size of the shuffled bags, as for `SMILe`.
    size : int, optional
        That size, outright. With 1 it is a class-weighted SIL; the larger it is, the fewer instances count.

    The other parameters are those of `AlternatingSVM`.
    """

    def _suitable_cost(self, negative_sizes: np.ndarray, positive_sizes: np.ndarray) -> float:
        return len(negative_sizes) + len(positive_sizes)

    def _negative_examples(self, training: Training) -> Problem:
        return examples.instances_at_bag_cost(training, training.negative, -1)

    def _positive_examples(self, training: Training) -> Problem:
        return examples.instances_at_bag_cost(training, training.positive, 1)

    def _relabelled(self, training: Training, scores: np.ndarray) -> Problem:
        side = training.positive
        order = np.argsort(self._tied_on_margin(scores)[side.instances], kind="stable")
        weights = rank_weights(np.repeat(side.weights, side.sizes)[order], self._size_for(side.sizes))
        shares = np.bincount(side.instances[order], weights)[side.points]
        even = self._positive_examples(training)
        return even._replace(upper=shares * even.upper.sum())

    def _has_settled(self, objectives: list[float]) -> bool:
        """Instances of next to no weight keep changing places, so that an order seldom comes up again."""
        return len(objectives) > 1 and objectives[-2] - objectives[-1] <= self.tol / 10 * objectives[-1]
