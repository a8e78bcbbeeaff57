"""An SVM on a kernel between bags."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels import BagKernel, SetKernel
from milpipe.kernels.geometry import HasSpread
from milpipe.kernels.tables import Layer
from milpipe.learners.context import Context
from milpipe.learners.svm import SOLVERS, SVMLearner
from milpipe.selection.candidates import Candidate, chains
from milpipe.selection.split import Decisions, Split
from milpipe.solvers.problem import Solution, support_of, svm_problem
from milpipe.solvers.rows import KernelRows

_ENTRIES_PER_BATCH = 2**23


def solve_for_bags(
    learner: SVMLearner, context: Context, gram: np.ndarray, train: np.ndarray, costs: list[float]
) -> list[Solution]:
    """An SVM with one example per training bag, for each C, ascending. `gram` covers all the context's bags."""
    problem = svm_problem(context.signs[train], context.weights(train, learner.class_weight), points=train)
    return SOLVERS[learner.solver](KernelRows(gram), problem, costs, float(learner.tol))


@dataclass(frozen=True, eq=False)
class BagExpansion:
    """Σ coefᵢ kernel(supportᵢ, bag) + bias."""

    kernel: BagKernel
    support: Bags
    coef: np.ndarray
    bias: float
    origin: np.ndarray | None
    converged: bool

    def bag_scores(self, bags: Bags) -> np.ndarray:
        step = max(1, _ENTRIES_PER_BATCH // len(self.support))
        batches = (bags[start : start + step] for start in range(0, len(bags), step))
        products = [self.kernel.between(batch, self.support, self.origin) @ self.coef for batch in batches]
        return np.concatenate(products) + self.bias

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())


class KernelSVC(SVMLearner):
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

    @property
    def _kernel(self) -> BagKernel:
        if not isinstance(self.kernel, BagKernel | None):
            raise InputError(f"kernel must be a BagKernel, such as SetKernel(); got {self.kernel!r}.")
        return SetKernel() if self.kernel is None else self.kernel

    @classmethod
    def own_parameters(cls) -> tuple[str, ...]:
        return tuple(name for name in cls._get_param_names() if name != "kernel")

    @classmethod
    def route(cls, params: Candidate) -> tuple[Candidate, Candidate]:
        """Split flat parameters into the SVM's and the kernel's. A `kernel__` prefix settles a clash of names."""
        own = cls.own_parameters()
        of_kernel = {name.removeprefix("kernel__"): value for name, value in params.items() if name not in own}
        return {name: value for name, value in params.items() if name in own}, of_kernel

    def configured(self, params: Candidate) -> Self:
        own, of_kernel = self.route(params)
        return super().configured(own | {"kernel": self._kernel.replaced(**of_kernel)})

    def check_params(self) -> None:
        super().check_params()
        self._kernel.check_params()

    def search_space(self) -> dict[str, list[Any]]:
        return {"C": [10.0**power for power in range(-2, 6)]} | self._kernel.search_space()

    def rung_parameters(self) -> set[str]:
        name = self._kernel.instance_bandwidth
        return {name, f"kernel__{name}"} if name else set()

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        kernels = (self.configured(others)._kernel for others, _ in chains(candidates, along="C"))
        return [kernel.with_instance_bandwidth(geometry).layer() for kernel in kernels]

    def resolved_bandwidths(self, context: Context) -> Candidate:
        before, after = vars(self._kernel), vars(self._kernel.resolved(context.geometry))
        return {name: after[name] for name, value in before.items() if isinstance(value, str) and value != after[name]}

    def default_cost(self, context: Context) -> float:
        training = context.geometry.reference
        gram = self._kernel.gram(context.geometry)[np.ix_(training, training)]
        variance = gram.diagonal().mean() - gram.mean()
        return 10 / variance if variance > 1e-14 * abs(gram.diagonal().mean()) else 1.0

    def train(self, context: Context, split: Split) -> tuple[BagExpansion, Decisions]:
        geometry = context.geometry
        (solution,) = solve_for_bags(self, context, self._kernel.gram(geometry), split.train, [float(self.C)])
        used = support_of(solution.coef)
        support = geometry.bags[split.train[used]].copy()
        model = BagExpansion(
            self._kernel, support, solution.coef[used], solution.bias, geometry.origin, solution.converged
        )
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
