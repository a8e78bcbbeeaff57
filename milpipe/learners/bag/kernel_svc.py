"""An SVM on a kernel between bags."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels import BagKernel, SetKernel
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Geometry, HasSpread
from milpipe.learners.base import BaseLearner
from milpipe.learners.context import Context
from milpipe.learners.meta.one_vs_rest import OneVsRest, unanimous_sign
from milpipe.learners.registry import METHODS, method_class
from milpipe.learners.svm import SOLVERS, SVMLearner
from milpipe.memory import rows_per_block
from milpipe.selection.candidates import Candidate, chains
from milpipe.selection.split import Decisions, Split
from milpipe.solvers.kernel_rows import KernelRows
from milpipe.solvers.problem import Solution, support_of, svm_problem


def solve_for_bags(
    learner: SVMLearner, context: Context, gram: np.ndarray, train: np.ndarray, costs: list[float]
) -> list[Solution]:
    """An SVM with one example per training bag, for each C, ascending. `gram` covers all the context's bags."""
    problem = svm_problem(context.signs[train], context.weights(train, learner.class_weight), points=train)
    return SOLVERS[learner.solver](KernelRows(gram), problem, costs, float(learner.tol))


@dataclass(frozen=True, eq=False)
class BagExpansion:
    """Σ coefᵢ kernel(supportᵢ, bag) + bias. For many outputs, `coef` has a row and `bias` a value for each."""

    kernel: BagKernel
    support: Any
    coef: np.ndarray
    bias: float | np.ndarray
    origin: np.ndarray | None
    converged: bool

    @classmethod
    def of(
        cls, kernel: BagKernel, geometry: Geometry, train: np.ndarray, coef: np.ndarray, bias: Any, converged: bool
    ) -> Self:
        """From a coefficient for each bag at `train`."""
        used = support_of(np.abs(np.atleast_2d(coef)).max(axis=0))
        return cls(kernel, kernel.retained(geometry, train[used]), coef[..., used], bias, geometry.origin, converged)

    def bag_scores(self, bags: Bags) -> np.ndarray:
        step = rows_per_block(len(self.support))
        batches = (bags.select(slice(start, start + step)) for start in range(0, len(bags), step))
        products = [self.kernel.between(batch, self.support, self.origin) @ self.coef.T for batch in batches]
        return (np.concatenate(products) + self.bias).T

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())


class OnBagKernel(BaseLearner):
    """The hooks of a learner with a `kernel`, whose parameters stand beside its own in a candidate."""

    kernel: Any

    along: ClassVar[str] = "C"
    """The parameter whose values are solved for in one path."""

    @property
    def _kernel(self) -> BagKernel:
        kernel = method_class(self.kernel)() if isinstance(self.kernel, str) and self.kernel in METHODS else self.kernel
        if not isinstance(kernel, BagKernel | None):
            raise InputError(f"kernel must be a BagKernel, such as SetKernel(); got {self.kernel!r}.")
        return SetKernel() if kernel is None else kernel

    @classmethod
    @cache
    def own_parameters(cls) -> tuple[str, ...]:
        return tuple(name for name in cls._get_param_names() if name != "kernel")

    @classmethod
    def route(cls, params: Candidate) -> tuple[Candidate, Candidate]:
        """Split flat parameters into the learner's and the kernel's. A `kernel__` prefix settles a clash of names."""
        own = cls.own_parameters()
        of_kernel = {name.removeprefix("kernel__"): value for name, value in params.items() if name not in own}
        return {name: value for name, value in params.items() if name in own}, of_kernel

    def configured(self, params: Candidate) -> Self:
        own, of_kernel = self.route(params)
        return super().configured(own | {"kernel": self._kernel.replaced(**of_kernel)})

    def rung_parameters(self) -> set[str]:
        name = self._kernel.instance_bandwidth
        return {name, f"kernel__{name}"} if name else set()

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        kernels = (self.configured(others)._kernel for others, _ in chains(candidates, self.along))
        return [kernel.with_instance_bandwidth(geometry).layer() for kernel in kernels]

    def resolved_bandwidths(self, context: Context) -> Candidate:
        before, after = vars(self._kernel), vars(self._kernel.resolved(context.geometry))
        return {name: after[name] for name, value in before.items() if isinstance(value, str) and value != after[name]}

    def kernel_variance(self, context: Context) -> float:
        """Of the training bags in the kernel's feature space; zero if it is lost in rounding."""
        training = context.geometry.train
        gram = self._kernel.gram(context.geometry)
        shares = np.bincount(training, minlength=len(gram)) / len(training)
        own, shared = gram.diagonal() @ shares, shares @ (gram @ shares)
        return own - shared if own - shared > 1e-14 * abs(own) else 0.0


class KernelSVC(OnBagKernel, SVMLearner):
    """A support vector classifier with one example per bag. An instance is scored as a bag of one.

    Parameters
    ----------
    kernel : BagKernel, default SetKernel()
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is 10 / (the variance of the training bags in the kernel's feature space).
    class_weight : dict or "balanced", optional
    pos_label : label, optional
        The positive class. It only orients `instance_scores`.
    tol : float, default 1e-3
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
    """

    def __init__(
        self,
        kernel: BagKernel | None = None,
        C: float | str = "auto",
        *,
        class_weight: Any = None,
        pos_label: Any = None,
        tol: float = 1e-3,
        solver: str = "smo",
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.tol = tol
        self.solver = solver

    def for_target(self, target: str) -> BaseLearner:
        from milpipe.learners.bag.kernel_regression import KernelSVR  # which builds on this module

        if target == "binary" or type(self).train is not KernelSVC.train:  # a subclass's SVM is its own
            return super().for_target(target)
        if target == "regression":
            return KernelSVR(self.kernel, self.C, tol=self.tol, solver=self.solver)
        return OneVsRestOnOneKernel(self)

    def check_params(self) -> None:
        super().check_params()
        self._kernel.check_params()

    def search_space(self) -> dict[str, list[Any]]:
        return {"C": [10.0**power for power in range(-2, 6)]} | self._kernel.search_space()

    def default_cost(self, context: Context) -> float:
        variance = self.kernel_variance(context)
        return 10 / variance if variance else 1.0

    def train(self, context: Context, split: Split) -> tuple[BagExpansion, Decisions]:
        geometry = context.geometry
        (solution,) = solve_for_bags(self, context, self._kernel.gram(geometry), split.train, [float(self.C)])
        model = BagExpansion.of(self._kernel, geometry, split.train, solution.coef, solution.bias, solution.converged)
        return model, Decisions.at_zero(solution.fitted[split.test] + solution.bias)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), len(context.signs)))
        for learner, positions, costs in self.cost_paths(candidates):
            gram = learner._kernel.gram(context.geometry)
            for train, test in splits:
                path = solve_for_bags(learner, context, gram, train, costs)
                scores[np.ix_(np.array(positions), test)] = [solution.fitted[test] + solution.bias for solution in path]
        return Decisions.at_zero(scores)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 3e-5 + 2e-9 * len(sizes) ** 2


class OneVsRestOnOneKernel(OneVsRest):
    """All outputs share each Gram matrix and one set of support bags, so a prediction computes the kernel once."""

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        return self.member().resolve(context, candidates)  # no default depends on the labels

    def train(self, context: Context, split: Split) -> tuple[BagExpansion, Decisions]:
        svm = self.member()
        gram = svm._kernel.gram(context.geometry)
        solutions = [path[0] for path in _paths(svm, context, gram, split.train, [float(svm.C)])]
        coef, bias, fitted, *_ = map(np.array, zip(*solutions, strict=True))
        converged = all(solution.converged for solution in solutions)
        model = BagExpansion.of(svm._kernel, context.geometry, split.train, coef, bias, converged)
        return model, Decisions.of(context.target, fitted[:, split.test] + bias[:, None])

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), *context.outputs.shape))
        for svm, positions, costs in self.member().cost_paths(candidates):
            gram = svm._kernel.gram(context.geometry)
            for train, test in splits:
                for output, path in enumerate(_paths(svm, context, gram, train, costs)):
                    scores[:, output][np.ix_(positions, test)] = [found.fitted[test] + found.bias for found in path]
        return Decisions.of(context.target, scores)


def _paths(
    svm: KernelSVC, context: Context, gram: np.ndarray, train: np.ndarray, costs: list[float]
) -> Iterator[list[Solution]]:
    """`solve_for_bags` for each output."""
    for binary in map(context.output, range(len(context.outputs))):
        if (sign := unanimous_sign(binary, train)) is None:
            yield solve_for_bags(svm, binary, gram, train, costs)
        else:
            yield [Solution(np.zeros(len(train)), sign, np.zeros(len(gram)), 0.0, 0.0, 0, True)] * len(costs)
