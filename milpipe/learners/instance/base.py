"""What the instance-level SVMs share: parameters, the pool of points, and the search."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.learners.base import Model
from milpipe.learners.context import Context
from milpipe.learners.instance.pool import Fit, InstancePool, Summary, Training
from milpipe.learners.shuffling.indexed_bags import IndexedBags
from milpipe.learners.svm import SOLVERS, InstanceKernelSVM
from milpipe.parameters import auto_multiple, auto_window
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split
from milpipe.solvers.kernel_rows import KernelRows, row_cache_bytes, rows_in_cache
from milpipe.solvers.problem import Problem, Solution

_COPIES_OF_POINTS = 2  # the pool's, and the support vectors


def fit_of(problem: Problem, solution: Solution) -> Fit:
    return Fit(problem.points, solution.coef, solution.bias, solution.fitted + solution.bias, solution.converged)


@dataclass(eq=False, repr=False)
class InstanceSVM(InstanceKernelSVM):
    """An SVM that scores instances; a bag scores as its best instance. A subclass states its examples and costs.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of slack, which each method divides among its examples. "auto" suits that division, and for the
        linear kernel is divided by the sum of the features' variances.
    gamma : float or str, default "auto"
        As for `SetKernel`.
    kernel : {"rbf", "linear", "poly"}, default "rbf"
    degree, coef0 : the polynomial kernel's, default 3 and 1.0
    class_weight : dict or "balanced", optional
        Multiplies the cost of all examples from a class's bags.
    pos_label : label, optional
        The positive class. Needed unless the labels make it obvious.
    tol : float, default 1e-3
    solver : {"smo", "cvxopt"}, default "smo"
    """

    C: float | str = "auto"
    gamma: float | str = "auto"
    _: KW_ONLY
    kernel: str = "rbf"
    degree: int = 3
    coef0: float = 1.0
    class_weight: Any = None
    pos_label: Any = None
    tol: float = 1e-3
    solver: str = "smo"

    needs_positive: ClassVar[bool] = True
    solves_per_fit: ClassVar[float] = 1.0
    starts_from_summaries: ClassVar[bool] = False
    """Whether it needs the summaries of all positive bags, and of no others."""

    # What a method states.

    def summary(self) -> Summary:
        """The point that stands for a whole bag, if the examples need one."""
        return None

    def negative_examples(self, training: Training) -> Problem:
        """The examples from negative bags, with their costs at C = 1."""
        raise NotImplementedError

    def positive_examples(self, training: Training) -> Problem:
        """The examples from positive bags, with their costs at C = 1. Of an alternating method, the first ones."""
        raise NotImplementedError

    def suitable_cost(self, negative_sizes: np.ndarray, positive_sizes: np.ndarray) -> float:
        """The default C for training bags of these sizes, with kernel values of about 1."""
        raise NotImplementedError

    def fits(self, training: Training, rows: KernelRows, costs: list[float]) -> Iterator[Fit]:
        """A model for each C, ascending."""
        problem = self.negative_examples(training).followed_by(self.positive_examples(training))
        return (fit_of(problem, solution) for solution in self.solve(rows, problem, costs))

    def solve(
        self, rows: KernelRows, problem: Problem, costs: list[float], start: Solution | None = None
    ) -> list[Solution]:
        return SOLVERS[self.solver](rows, problem, costs, float(self.tol), start)

    def instance_kernel(self) -> InstanceKernel:
        gamma = 1.0 if self.kernel == "linear" else float(self.gamma)
        return InstanceKernel(self.kernel, gamma, self.degree, float(self.coef0))

    def bag_pooling(self) -> str:
        return "max"

    # The method interface.

    def check_params(self) -> None:
        super().check_params()
        auto_multiple("gamma", self.gamma)
        InstanceKernel(self.kernel, degree=self.degree, coef0=self.coef0)

    def search_space(self) -> dict[str, list[Any]]:
        bandwidths = {} if self.kernel == "linear" else {"gamma": auto_window(range(-4, 3))}
        return {"C": auto_window(range(-2, 3), base=10)} | bandwidths

    def default_cost(self, context: Context) -> float:
        geometry = context.geometry
        sizes, signs = geometry.bags.sizes[geometry.train], context.signs[geometry.train]
        kernel_scale = (geometry.spread or 1.0) if self.kernel == "linear" else 1.0
        return float(self.suitable_cost(sizes[signs < 0], sizes[signs > 0])) / kernel_scale

    def train(self, context: Context, split: Split) -> tuple[Model, Decisions]:
        kernel, pooling = self.instance_kernel(), self.bag_pooling()
        pool = self._pool(context, split.train, reused=False)
        training = self._training(context, pool, np.arange(len(split.train)), split.train)
        (fit,) = self.fits(training, pool.rows.of(kernel), [float(self.C)])
        model = pool.model(kernel, fit, pooling)
        if np.array_equal(split.train, split.test):
            return model, Decisions.at_zero(pool.bag_scores(fit, pooling))
        return model, Decisions.at_zero(model.bag_scores(context.geometry.bags[split.test]))

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), len(context.signs)))
        bags = np.unique(np.concatenate([part for split in splits for part in split]))
        # In this order, each pool and each kernel's rows are made once.
        paths = sorted(self.cost_paths(candidates), key=lambda path: (path[0]._pool_kind(), path[0].gamma))
        pool = kind = None
        for learner, positions, costs in paths:
            kernel = learner.instance_kernel()
            if pool is None or learner._pool_kind() != kind:
                pool, kind = learner._pool(context, bags, reused=len(paths) > 1), learner._pool_kind()
            for train, test in splits:
                training = learner._training(context, pool, np.searchsorted(bags, train), train)
                tested = np.searchsorted(bags, test)
                for position, fit in zip(positions, learner.fits(training, pool.rows.of(kernel), costs), strict=True):
                    scores[position, test] = pool.bag_scores(fit, learner.bag_pooling())[tested]
        return Decisions.at_zero(scores)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n = float(sizes.sum())
        recomputing = 1.0 if n < 10_000 else 4 + n_features / 20  # once the rows outgrow the cache
        return self.solves_per_fit * (2e-4 + 1e-6 * n + 1e-9 * n * n * recomputing)

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n_points = int(sizes.sum()) + len(sizes)
        n_caches = 2 if rows_in_cache(n_points) == n_points else 1  # a search then keeps the distances too
        return n_caches * row_cache_bytes(n_points) + 8 * _COPIES_OF_POINTS * n_points * n_features

    def _pool_kind(self) -> tuple[bool, str]:
        return self.instance_kernel().uses_distances, str(self.summary())

    def _pool(self, context: Context, positions: np.ndarray, reused: bool) -> InstancePool:
        geometry = context.geometry
        origin = geometry.origin if self.instance_kernel().uses_distances else None
        bags = geometry.bags.subset(positions) if isinstance(geometry.bags, IndexedBags) else geometry.bags[positions]
        summarised = context.signs[positions] > 0 if self.starts_from_summaries else None
        return InstancePool(bags, origin, self.summary(), reused, summarised)

    def _training(self, context: Context, pool: InstancePool, in_pool: np.ndarray, train: np.ndarray) -> Training:
        return Training.of(pool, in_pool, context.signs[train], context.weights(train, self.class_weight))
