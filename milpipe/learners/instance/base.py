"""What the instance-level SVMs share: parameters, the pool of points, and the search."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from milpipe.kernels.compute.points import Points
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.rows.pair_table import FLOAT32_ERROR, MOST_EXACT, pair_table
from milpipe.learners.base import Fits, Job, Learner, Model, Search, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.instance.indexed_bags import IndexedBags
from milpipe.learners.instance.pool import Fit, InstancePool, Summary, Training
from milpipe.learners.svm import SOLVERS, Solver
from milpipe.parameters import ClassWeight, Flag, Positive, PositiveOrAuto, auto_window, size_order
from milpipe.solvers.kernel_rows import KernelRows, fits_in_cache, row_cache_bytes
from milpipe.solvers.problem import Problem, Solution

_COPIES_OF_POINTS = 2  # the pool's, and the support vectors
_MOST_COST_ROUNDED = 1e6  # a larger C seldom bears any rounding, and would then be solved twice
_WORTH_SHARING = 0.7  # a search on this share of the instances pools them all, so that others can use its distances


class PooledSplit(NamedTuple):
    """A pool, and the positions in it of one split's bags. `test` is None if the pool lacks the test bags."""

    pool: InstancePool
    train: np.ndarray
    test: np.ndarray | None


def fit_of(problem: Problem, solution: Solution) -> Fit:
    return Fit(problem.points, solution.coef, solution.bias, solution.fitted + solution.bias, solution.converged)


@dataclass(eq=False, repr=False)
class InstanceSVM(Learner):
    """The base class of the SVMs that score instances, in which a bag scores as its best instance.

    A subclass states its examples and their costs.
    """

    C: PositiveOrAuto = "auto"
    gamma: PositiveOrAuto = "auto"
    _: KW_ONLY
    kernel: str = "rbf"
    degree: int = 3
    coef0: float = 1.0
    class_weight: ClassWeight = None
    pos_label: Any = None
    tol: Positive = 1e-3
    solver: Solver = "smo"
    tune_threshold: Flag = False

    needs_positive = True
    _bandwidth_parameters = ("gamma",)
    _cost_parameters = _path_parameters = ("C",)
    _solves_per_fit = 1.0
    """The time of a fit in a search, as a multiple of SIL's."""
    _starts_from_summaries = False
    """Whether it needs the summaries of all positive bags, and of no others."""

    # What a method states.

    def _summary(self) -> Summary:
        """Return the point that stands for a whole bag, if the examples need one."""
        return None

    def _negative_examples(self, training: Training) -> Problem:
        """Return the examples from negative bags, with their costs at C = 1."""
        raise NotImplementedError

    def _positive_examples(self, training: Training) -> Problem:
        """Return the examples from positive bags, with their costs at C = 1. An alternating method starts from them."""
        raise NotImplementedError

    def _suitable_cost(self, negative_sizes: np.ndarray, positive_sizes: np.ndarray) -> float:
        """Return the default C for training bags of these sizes, with kernel values of about 1."""
        raise NotImplementedError

    def _fit_costs(self, training: Training, rows: KernelRows, costs: list[float]) -> Iterator[Fit]:
        """Return a model for each C, ascending."""
        problem = self._negative_examples(training).followed_by(self._positive_examples(training))
        return (fit_of(problem, solution) for solution in self._solve(rows, problem, costs))

    def _solve(
        self, rows: KernelRows, problem: Problem, costs: list[float], start: Solution | None = None
    ) -> list[Solution]:
        return SOLVERS[self.solver](rows, problem, costs, float(self.tol), start)

    def _instance_kernel(self) -> InstanceKernel:
        gamma = 1.0 if self.kernel == "linear" else float(self.gamma)
        return InstanceKernel(self.kernel, gamma, self.degree, float(self.coef0))

    def _margin(self, fit: Fit) -> float:
        """Return the score that a positive example should reach, to which `tol` is relative."""
        return 1.0

    def _bag_pooling(self) -> str:
        return "max"

    # The hooks of `BaseLearner`.

    def check_params(self) -> None:
        super().check_params()
        InstanceKernel(self.kernel, degree=self.degree, coef0=self.coef0)

    def search_space(self) -> SearchSpace:
        bandwidths = {} if self.kernel == "linear" else {"gamma": auto_window(range(-4, 3))}
        return {"C": auto_window(range(-2, 3), base=10)} | bandwidths

    def _default_costs(self, context: Context) -> dict[str, float]:
        geometry = context.geometry
        sizes, signs = geometry.bags.sizes[geometry.train], context.signs[geometry.train]
        kernel_scale = (geometry.spread or 1.0) if self.kernel == "linear" else 1.0
        return {"C": float(self._suitable_cost(sizes[signs < 0], sizes[signs > 0])) / kernel_scale}

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n = float(sizes.sum())
        recomputing = 1.0 if fits_in_cache(int(n), np.float32) else 10 + n_features / 8
        return self._solves_per_fit * (2e-4 + 1e-6 * n + 4e-10 * n * n * recomputing)

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n_points = int(sizes.sum()) + len(sizes)
        n_caches = 2 if fits_in_cache(n_points, np.float32) else 1  # a search then keeps the distances too
        return n_caches * row_cache_bytes(n_points) + 8 * _COPIES_OF_POINTS * n_points * n_features

    def _prepare(self, search: Search) -> Iterable[Any]:
        """Return each split's place in one pool, which all bandwidths share.

        A single fit pools its training bags alone.
        """
        if search.is_single_fit:
            ((train, test),) = search.splits
            places = np.arange(len(train))
            pool = self._pool(search.context, train, reused=False)
            return [PooledSplit(pool, places, places if np.array_equal(train, test) else None)]
        return search.reuse(self._pool_kind(), partial(self._pooled_splits, search))

    def _pooled_splits(self, search: Search) -> list[PooledSplit]:
        context = search.context
        bags = np.unique(np.concatenate([part for split in search.splits for part in split]))
        sizes, reused = context.geometry.bags.sizes, len(search.learners) > 1
        is_most = bool(sizes[bags].sum() >= max(MOST_EXACT, _WORTH_SHARING * sizes.sum()))
        if reused and is_most and fits_in_cache(int(sizes.sum()) + len(sizes), np.float32):
            bags = np.arange(len(sizes))
        pool = self._pool(context, bags, reused)
        return [PooledSplit(pool, bags.searchsorted(train), bags.searchsorted(test)) for train, test in search.splits]

    def _fit_path(self, job: Job) -> Fits:
        pool, train, test = job.prepared
        training = Training.of(pool, train, job.signs, job.weights)
        kernel, pooling = self._instance_kernel(), self._bag_pooling()
        for fit in self._fits_within_tolerance(training, job.values("C")):
            if test is None:
                yield fit, pool.model(kernel, fit, pooling).bag_scores(job.test_bags())
            else:
                yield fit, pool.bag_scores(fit, pooling)[test]

    def _fits_within_tolerance(self, training: Training, costs: list[float]) -> list[Fit]:
        """Return a model for each C. A search's rows may be rounded, unless that moves scores by half the tolerance."""
        source, kernel = training.positive.pool.rows, self._instance_kernel()
        takes_float32 = self.solver == "smo" and costs[-1] <= _MOST_COST_ROUNDED
        allowed_error = FLOAT32_ERROR if takes_float32 else 0.0
        fits = list(self._fit_costs(training, source.of(kernel, allowed_error), costs))
        if not source.error or source.error <= (bearable := min(map(self._bearable_error, fits))):
            return fits
        return list(self._fit_costs(training, source.of(kernel, bearable), costs))

    def _bearable_error(self, fit: Fit) -> float:
        """Return the error of the kernel's entries that would move the scores by half the tolerance."""
        size = float(np.linalg.norm(np.bincount(fit.points, fit.coef)))
        return self.tol * self._margin(fit) / 2 / size if size else np.inf

    def _model_of(self, learnt: Any, job: Job) -> Model:
        return job.prepared.pool.model(self._instance_kernel(), learnt, self._bag_pooling())

    def _search_order(self) -> tuple:
        """Return a key in whose order each pool and each kernel's rows are made once."""
        return self._pool_kind(), size_order(self.gamma)

    @property
    def _tunes_threshold(self) -> bool:  # type: ignore[override]
        return self.tune_threshold

    def _pool_kind(self) -> tuple:
        """Return what the pool depends on."""
        return self.kernel == "rbf", str(self._summary())

    def _pool(self, context: Context, positions: np.ndarray, reused: bool) -> InstancePool:
        geometry = context.geometry
        origin = geometry.origin if self._instance_kernel().uses_distances else None
        bags = geometry.bags.subset(positions) if isinstance(geometry.bags, IndexedBags) else geometry.bags[positions]
        summarised = context.outputs[:, positions].max(axis=0) > 0 if self._starts_from_summaries else None
        tabulate = partial(self._pair_table, context, len(positions) == len(geometry.bags)) if reused else None
        return InstancePool(bags, origin, self._summary(), tabulate, summarised)

    def _pair_table(self, context: Context, has_all_bags: bool, points: Points) -> np.ndarray | None:
        """Return the table of a pool's points. That of all the bags serves every fold, method and set of labels."""
        kernel = self._instance_kernel()
        make, key = partial(pair_table, points, kernel), ("pair table", kernel.uses_distances, len(points))
        return context.geometry.shared.get(key, make) if has_all_bags else make()
