"""Regression on a kernel between bags."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from milpipe.errors import unknown_name
from milpipe.kernels import BagKernel
from milpipe.learners.bag.kernel_svc import BagExpansion, OnBagKernel
from milpipe.learners.base import Regressor
from milpipe.learners.context import Context
from milpipe.learners.svm import SOLVERS
from milpipe.parameters import auto_multiple, auto_window, check_positive
from milpipe.selection.candidates import Candidate, chains
from milpipe.selection.split import Decisions, Split
from milpipe.solvers.kernel_rows import KernelRows
from milpipe.solvers.problem import svm_problem


class Fit(NamedTuple):
    """A coefficient for each training bag, and the estimate for every bag of the context."""

    coef: np.ndarray
    bias: float
    estimates: np.ndarray
    converged: bool


class KernelRegressor(OnBagKernel, Regressor):
    """A subclass solves for a path of values of its parameter `along`."""

    def defaults(self, variance: float, deviation: float) -> dict[str, float]:
        """What "auto" stands for, given the training bags' variance in feature space and their targets' deviation."""
        raise NotImplementedError

    def path(self, context: Context, gram: np.ndarray, train: np.ndarray, values: list[float]) -> Iterator[Fit]:
        """A fit for each value, ascending."""
        raise NotImplementedError

    def set_params(self, **params: Any) -> Self:
        if any(name.startswith("kernel__") for name in params):  # a default or a name has no parameters to set yet
            self.kernel = params.pop("kernel", self.kernel)
            self.kernel = self._kernel
        return super().set_params(**params)

    def check_params(self) -> None:
        self._kernel.check_params()
        auto_multiple(self.along, getattr(self, self.along))

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        resolved = list(candidates)
        deviation = _deviation(context.truth[context.geometry.train])
        for others, positions in chains(candidates, self.along):
            learner = self.configured(others)
            learner.check_params()
            others = others | learner.resolved_bandwidths(context)
            defaults = self.defaults(self.configured(others).kernel_variance(context) or 1.0, deviation)
            for position in positions:
                resolved[position] = candidate = candidates[position] | others
                for name, default in defaults.items():
                    value = candidate.get(name, getattr(self, name))
                    multiple = None if name == "epsilon" and value == 0 else auto_multiple(name, value)
                    candidate[name] = float(f"{multiple * default:.3g}") if multiple else value
        return resolved

    def train(self, context: Context, split: Split) -> tuple[BagExpansion, Decisions]:
        gram = self._kernel.gram(context.geometry)
        (fit,) = self.path(context, gram, split.train, [float(getattr(self, self.along))])
        model = BagExpansion.of(self._kernel, context.geometry, split.train, fit.coef, fit.bias, fit.converged)
        return model, Decisions.of("regression", fit.estimates[split.test])

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        estimates = np.zeros((len(candidates), len(context.signs)))
        for others, positions in chains(candidates, self.along):
            learner = self.configured(others)
            gram = learner._kernel.gram(context.geometry)
            positions.sort(key=lambda position: candidates[position][self.along])
            values = [candidates[position][self.along] for position in positions]
            for train, test in splits:
                fits = learner.path(context, gram, train, values)
                estimates[np.ix_(np.array(positions), test)] = [fit.estimates[test] for fit in fits]
        return Decisions.of("regression", estimates)


class KernelSVR(KernelRegressor):
    """ε-insensitive support vector regression with one example per bag. An instance is scored as a bag of one.

    Parameters
    ----------
    kernel : BagKernel or its method's name, default SetKernel()
    C : float or str, default "auto"
        The cost of a unit of error. "auto" is 10 × (the targets' standard deviation) / (the variance of the training
        bags in the kernel's feature space).
    epsilon : float or str, default "auto"
        Errors up to this size cost nothing. "auto" is a tenth of the targets' standard deviation.
    tol : float, default 1e-3
        The largest violation of the optimality conditions that is accepted, in standard deviations of the targets.
    solver : {"smo", "cvxopt"}, default "smo"
    """

    def __init__(
        self,
        kernel: BagKernel | str | None = None,
        C: float | str = "auto",
        *,
        epsilon: float | str = "auto",
        tol: float = 1e-3,
        solver: str = "smo",
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.epsilon = epsilon
        self.tol = tol
        self.solver = solver

    def check_params(self) -> None:
        super().check_params()
        if self.epsilon != 0:
            auto_multiple("epsilon", self.epsilon)
        check_positive("tol", self.tol)
        if self.solver not in SOLVERS:
            raise unknown_name("solver", self.solver, SOLVERS)

    def search_space(self) -> dict[str, list[Any]]:
        return {"C": auto_window(range(-2, 3), base=10), "epsilon": ["auto*4", "auto"]} | self._kernel.search_space()

    def defaults(self, variance: float, deviation: float) -> dict[str, float]:
        return {"C": 10 * deviation / variance, "epsilon": deviation / 10}

    def path(self, context: Context, gram: np.ndarray, train: np.ndarray, values: list[float]) -> Iterator[Fit]:
        """Each bag is two examples: its estimate must lie above y − ε, and below y + ε."""
        targets = context.truth[train]
        centre, unit = targets.mean(), _deviation(targets)
        signs = np.repeat([1.0, -1.0], len(train))
        margins = (signs * np.tile(targets - centre, 2) - float(self.epsilon)) / unit
        costs = np.tile(context.sample_weight[train], 2) / unit
        problem = svm_problem(signs, costs, points=np.tile(train, 2), margins=margins)
        for solution in SOLVERS[self.solver](KernelRows(gram), problem, values, float(self.tol)):
            bias = centre + unit * solution.bias
            coef = unit * solution.coef.reshape(2, -1).sum(axis=0)
            yield Fit(coef, bias, unit * solution.fitted + bias, solution.converged)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 1e-4 + 4e-8 * len(sizes) ** 2


class KernelRidge(KernelRegressor):
    """Least squares with the penalty α‖w‖² and a free intercept. An instance is scored as a bag of one.

    Where a kernel such as EMD's has negative eigenvalues, the penalty counts their sizes, so that a fit always exists.

    Parameters
    ----------
    kernel : BagKernel or its method's name, default SetKernel()
    alpha : float or str, default "auto"
        "auto" is a tenth of the variance of the training bags in the kernel's feature space.
    """

    along = "alpha"

    def __init__(self, kernel: BagKernel | str | None = None, alpha: float | str = "auto") -> None:
        self.kernel = kernel
        self.alpha = alpha

    def search_space(self) -> dict[str, list[Any]]:
        return {"alpha": auto_window(range(4, -7, -1), base=4)} | self._kernel.search_space()

    def defaults(self, variance: float, deviation: float) -> dict[str, float]:
        return {"alpha": variance / 10}

    def path(self, context: Context, gram: np.ndarray, train: np.ndarray, values: list[float]) -> Iterator[Fit]:
        """One eigendecomposition serves every α."""
        weights, targets, columns = context.sample_weight[train], context.truth[train], gram[:, train]
        shares, roots = weights / weights.sum(), np.sqrt(weights)
        means = shares @ columns[train]
        centred = columns[train] - means - means[:, None] + means @ shares
        spectrum, basis = np.linalg.eigh(roots[:, None] * centred * roots)
        along_basis = (roots * (targets - shares @ targets)) @ basis
        rounding = len(train) * np.finfo(float).eps * weights.max() * np.abs(gram.diagonal()[train]).max()
        for alpha in values:
            coef = roots * (basis @ (along_basis / (spectrum + np.where(spectrum < -rounding, -alpha, alpha))))
            coef -= shares * coef.sum()
            bias = float(shares @ targets - means @ coef)
            yield Fit(coef, bias, columns @ coef + bias, True)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 5e-5 + 1e-8 * len(sizes) ** 2 + 2e-11 * len(sizes) ** 3


def _deviation(targets: np.ndarray) -> float:
    return float(targets.std()) or 1.0
