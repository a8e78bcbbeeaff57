"""The SVMs of Bunescu and Mooney (2007), for positive bags that hold few positive instances."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from milpipe.learners.base import SearchSpace
from milpipe.learners.instance import examples
from milpipe.learners.instance.alternating import AlternatingSVM
from milpipe.learners.instance.base import InstanceSVM, fit_of
from milpipe.learners.instance.label_svm import BagLabelSVM
from milpipe.learners.instance.pool import Fit, Summary, Training
from milpipe.parameters import Flag, PositiveOrAuto, auto_window, number, one_of
from milpipe.solvers.kernel_rows import KernelRows
from milpipe.solvers.problem import Problem, Solution


@dataclass(eq=False, repr=False, kw_only=True)
class SparseMIL(InstanceSVM):
    """sMIL: the mean score of a positive bag B must reach (2 − |B|) / |B|, as if one instance were +1 and the rest −1.

    Negative instances share a total cost of C, and so do positive bags. "auto" is 100 for each instance of a
    positive bag.

    Parameters
    ----------
    gamma : float or str, default "auto/8"
        Wider than for other methods. With a narrow kernel the bias, which is near −1, decides most unseen bags.
    pooling : {"max", "mean"}, default "max"
        How a bag is scored from its instances. By "mean", large positive bags fall below zero by design.

    The other parameters are those of `InstanceSVM`.
    """

    gamma: PositiveOrAuto = field(default="auto/8", kw_only=False)
    pooling: Annotated[str, one_of("max", "mean")] = "max"
    tune_threshold: Flag = True

    def _summary(self) -> Summary:
        return "mean"

    def search_space(self) -> SearchSpace:
        return super().search_space() | ({} if self.kernel == "linear" else {"gamma": auto_window(range(-6, 1))})

    def _bag_pooling(self) -> str:
        return self.pooling

    def _suitable_cost(self, negative_sizes: np.ndarray, positive_sizes: np.ndarray) -> float:
        return 100 * positive_sizes.sum()

    def _negative_examples(self, training: Training) -> Problem:
        return examples.instances(training.negative, -1, 1 / training.negative.n_instances)

    def _positive_examples(self, training: Training) -> Problem:
        side = training.positive
        return examples.one_per_bag(side, side.summaries, 1 / side.n_bags, margins=(2 - side.sizes) / side.sizes)


@dataclass(eq=False, repr=False, kw_only=True)
class SparseTransductiveMIL(SparseMIL, AlternatingSVM):
    """stMIL: sMIL, with the instances of positive bags pushed out of the margin to either side, at a total cost of C.

    It starts from the sMIL model. Parameters are those of `SparseMIL` and `AlternatingSVM`.
    """

    _solves_per_fit = 5.0

    def _positive_examples(self, training: Training) -> Problem:
        return super()._positive_examples(training).followed_by(examples.instances(training.positive, 1, 0.0))

    def _relabelled(self, training: Training, scores: np.ndarray) -> Problem:
        side = training.positive
        unlabelled = examples.instances(side, examples.own_signs(side, scores), 1 / side.n_instances)
        return super()._positive_examples(training).followed_by(unlabelled)

    def _improved_start(self, training: Training, problem: Problem, start: Solution) -> Solution:
        """Raise each bag's mean and lower its instances by as much, if all of them are labelled negative.

        That leaves the scores as they are and lowers the objective. Pair steps would creep along such a flat valley.
        """
        side, coef = training.positive, start.coef.copy()
        members = slice(len(coef) - len(side.points), None)
        means, counts = slice(members.start - side.n_bags, members.start), side.pool.counts[side.bags][:, side.points]
        wanted = problem.upper[means] - coef[means]
        room, demand = (coef - problem.lower)[members] * (problem.target[members] < 0), (wanted / side.sizes) @ counts
        granted = np.divide(room, demand, out=np.ones(len(room)), where=demand > room)
        raised = wanted * np.minimum.reduceat(granted[counts.indices], counts.indptr[:-1])
        coef[means] += raised
        coef[members] -= (raised / side.sizes) @ counts
        return start._replace(coef=problem.snapped(coef))


@dataclass(eq=False, repr=False, kw_only=True)
class SparseBalancedMIL(BagLabelSVM):
    """sbMIL: rank the instances of positive bags by sMIL, label the top share positive, and fit an SVM on all.

    Parameters
    ----------
    eta : float in [0, 1], default 0.5
        That share. At least as many instances as there are positive bags are labelled positive; 1 gives SIL.

    The other parameters are those of `InstanceSVM`.
    """

    eta: Annotated[float, number(least=0, most=1)] = 0.5

    _solves_per_fit = 2.0

    def _summary(self) -> Summary:
        return "mean"

    def search_space(self) -> SearchSpace:
        return super().search_space() | {"eta": [0.0, 0.25, 0.5, 0.75]}

    def _fit_costs(self, training: Training, rows: KernelRows, costs: list[float]) -> Iterator[Fit]:
        side, negatives = training.positive, self._negative_examples(training)
        n_top = max(side.n_bags, round(self.eta * side.n_instances))
        for cost, ranking in zip(
            costs, SparseMIL(tol=self.tol, solver=self.solver)._fit_costs(training, rows, costs), strict=True
        ):
            threshold = np.partition(ranking.scores[side.instances], -n_top)[-n_top]
            signs = examples.own_signs(side, ranking.scores - threshold)
            problem = negatives.followed_by(examples.instances(side, signs, 1 / training.n_instances))
            yield fit_of(problem, *self._solve(rows, problem, [cost]))
