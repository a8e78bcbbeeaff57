"""MI-SVM: an instance SVM that lets one witness stand for each positive bag."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.learners.context import Context
from milpipe.learners.instance_pool import InstanceExpansion, InstancePool
from milpipe.learners.svm import SOLVERS, SVMLearner
from milpipe.parameters import auto_multiple, auto_window, bandwidth_for, check_whole_number
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split
from milpipe.solvers.problem import NO_GROUP, Problem, Solution, svm_problem
from milpipe.solvers.rows import KernelRows
from milpipe.solvers.smo import moved


class MISVM(SVMLearner):
    """MI-SVM (Andrews, Tsochantaridis and Hofmann 2003): minimise ½‖w‖² + c Σ_bags max(0, 1 − y · max f(x)).

    The instances of a negative bag share one slack. A positive bag is represented first by its centroid and then by
    its highest-scoring instance, until these witnesses repeat. A bag scores as its best instance.

    Parameters
    ----------
    C : float or str, default "auto"
        c is C / (negative instances + positive bags). "auto" makes c = 10, and for the linear kernel
        10 / (the sum of the features' variances).
    gamma : float or str, default "auto"
        As for `SetKernel`.
    kernel : {"rbf", "linear", "poly"}, default "rbf"
    degree, coef0 : the polynomial kernel's, default 3 and 1.0
    max_rounds : int, default 50
    class_weight : dict or "balanced", optional
    pos_label : label, optional
        The positive class. Needed unless the labels make it obvious.
    tol : float, default 1e-3
    solver : {"smo", "cvxopt"}, default "smo"
    """

    needs_positive = True

    def __init__(
        self,
        C: float | str = "auto",
        gamma: float | str = "auto",
        *,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 1.0,
        max_rounds: int = 50,
        class_weight: Any = None,
        pos_label: Any = None,
        tol: float = 1e-3,
        solver: str = "smo",
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.max_rounds = max_rounds
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.tol = tol
        self.solver = solver

    def check_params(self) -> None:
        super().check_params()
        auto_multiple("gamma", self.gamma)
        check_whole_number("max_rounds", self.max_rounds, least=1)
        InstanceKernel(self.kernel, degree=self.degree, coef0=self.coef0)

    def search_space(self) -> dict[str, list[Any]]:
        bandwidths = {} if self.kernel == "linear" else {"gamma": auto_window(range(-4, 3))}
        return {"C": auto_window(range(-2, 3), base=10)} | bandwidths

    def rung_parameters(self) -> set[str]:
        return {"gamma"}

    def resolved_bandwidths(self, context: Context) -> Candidate:
        multiple = auto_multiple("gamma", self.gamma)
        return {"gamma": multiple * bandwidth_for(context.geometry.spread)} if multiple else {}

    def default_cost(self, context: Context) -> float:
        kernel_scale = (context.geometry.spread or 1.0) if self.kernel == "linear" else 1.0
        return 10 * _n_examples(context, context.geometry.reference) / kernel_scale

    def train(self, context: Context, split: Split) -> tuple[InstanceExpansion, Decisions]:
        kernel = self._instance_kernel()
        pool = InstancePool(context.geometry, kernel.uses_distances)
        ((points, solution),) = self._solve(
            context, pool, pool.rows.of(kernel, reused=False), split.train, [float(self.C)]
        )
        scores = pool.bag_maxima(solution.fitted)[split.test] + solution.bias
        return pool.model(kernel, points, solution), Decisions.at_zero(scores)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), len(context.signs)))
        pool_for = cache(partial(InstancePool, context.geometry))
        for learner, positions, costs in self.cost_paths(candidates):
            kernel = learner._instance_kernel()
            pool = pool_for(kernel.uses_distances)
            rows = pool.rows.of(kernel, reused=True)
            for train, test in splits:
                for position, (_, solution) in zip(
                    positions, learner._solve(context, pool, rows, train, costs), strict=True
                ):
                    scores[position, test] = pool.bag_maxima(solution.fitted)[test] + solution.bias
        return Decisions.at_zero(scores)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 1e-3 + 5e-6 * float(sizes.sum())

    def _instance_kernel(self) -> InstanceKernel:
        return InstanceKernel(self.kernel, float(self.gamma), self.degree, self.coef0)

    def _solve(
        self, context: Context, pool: InstancePool, rows: KernelRows, train: np.ndarray, costs: list[float]
    ) -> Iterator[tuple[np.ndarray, Solution]]:
        """The last examples and solution for each C. Each starts from the centroids, so that only speed is shared."""
        weights = np.zeros(len(context.signs))
        weights[train] = context.weights(train, self.class_weight) / _n_examples(context, train)
        positive_bags = train[context.signs[train] > 0]
        negatives = pool.instances(train[context.signs[train] < 0])
        owners = np.concatenate([pool.cloud.owners[negatives], positive_bags])
        problem = svm_problem(
            context.signs[owners],
            weights[owners],
            points=np.concatenate([negatives, pool.centroids(positive_bags)]),
            group=np.where(context.signs[owners] < 0, owners, NO_GROUP),
            group_costs=weights,
        )
        for cost, first in zip(costs, SOLVERS[self.solver](rows, problem, costs, float(self.tol)), strict=True):
            yield self._alternate(pool, rows, problem, cost, first, positive_bags)

    def _alternate(
        self, pool: InstancePool, rows: KernelRows, problem: Problem, cost: float, solution: Solution, bags: np.ndarray
    ) -> tuple[np.ndarray, Solution]:
        seen = set()
        for _ in range(self.max_rounds - 1):
            witnesses = pool.best_instances(solution.fitted, bags)
            if witnesses.tobytes() in seen:
                break
            seen.add(witnesses.tobytes())
            points = np.concatenate([problem.points[: -len(bags)], witnesses])
            start = moved(rows, solution, problem.points, points)
            problem = problem._replace(points=points)
            (solution,) = SOLVERS[self.solver](rows, problem, [cost], float(self.tol), start)
        return problem.points, solution


def _n_examples(context: Context, train: np.ndarray) -> int:
    return int(np.where(context.signs[train] > 0, 1, context.geometry.bags.sizes[train]).sum())
