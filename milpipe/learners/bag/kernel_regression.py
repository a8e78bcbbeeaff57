"""Regression on a kernel between bags."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import numpy as np

from milpipe.kernels import BagKernel
from milpipe.learners.bag.base import Coefficients, OnBagKernel
from milpipe.learners.base import Fits, Job, Regressor, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.svm import SOLVERS, Solver
from milpipe.parameters import POSITIVE_OR_AUTO, Positive, PositiveOrAuto, auto_window
from milpipe.solvers.kernel_rows import KernelRows
from milpipe.solvers.problem import svm_problem
from milpipe.solvers.ridge import kernel_ridge, kernel_spectrum


@dataclass(eq=False, repr=False)
class KernelSVR(OnBagKernel, Regressor):
    """ε-insensitive support vector regression with one example per bag. An instance is scored as a bag of one.

    Parameters
    ----------
    kernel : BagKernel or str, default None
        The kernel between bags, or its method's name, such as "EMD". None stands for `SetKernel()`. Its own parameters
        are set as `kernel__name`.
    C : float or str, default "auto"
        The cost of a unit of error. "auto" is 10 × (the targets' standard deviation) / (the variance of the training
        bags in the kernel's feature space).
    epsilon : float or str, default "auto"
        Errors up to this size cost nothing. "auto" is a tenth of the targets' standard deviation.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted, in standard deviations of the targets.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver, which needs a positive semidefinite kernel.

    Attributes
    ----------
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The support bags, their coefficients and the bias.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] A. J. Smola and B. Schölkopf. A tutorial on support vector regression. Statistics and Computing 14, 2004.

    Examples
    --------
    >>> from milpipe.learners import KernelSVR
    >>> bags = [[[size], [size + 1]] for size in range(10)]
    >>> model = KernelSVR().fit(bags, range(10))
    >>> model.predict([[[3], [4]], [[6], [7]]]).round().tolist()
    [3.0, 6.0]
    """

    kernel: BagKernel | str | None = None
    C: PositiveOrAuto = "auto"
    _: KW_ONLY
    epsilon: Annotated[float | str, POSITIVE_OR_AUTO.or_value(0)] = "auto"
    tol: Positive = 1e-3
    solver: Solver = "smo"

    _cost_parameters, _sharing_parameters = ("C", "epsilon"), ("epsilon",)

    def search_space(self) -> SearchSpace:
        return {"C": auto_window(range(-2, 3), base=10), "epsilon": ["auto*4", "auto"]} | self._kernel.search_space()

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 1e-4 + 4e-8 * len(sizes) ** 2

    def _default_costs(self, context: Context) -> dict[str, float]:
        deviation = _deviation(context.truth[context.geometry.train])
        return {"C": 10 * deviation / (self._kernel_variance(context.geometry) or 1.0), "epsilon": deviation / 10}

    def _fit_path(self, job: Job) -> Fits:
        """Solve with two examples for each bag: its estimate must lie above y − ε, and below y + ε."""
        targets = job.context.truth[job.train]
        centre, unit = targets.mean(), _deviation(targets)
        signs = np.repeat([1.0, -1.0], len(targets))
        margins = (signs * np.tile(targets - centre, 2) - float(self.epsilon)) / unit
        problem = svm_problem(signs, np.tile(job.weights, 2) / unit, points=np.tile(job.train, 2), margins=margins)
        for solution in SOLVERS[self.solver](KernelRows(job.prepared), problem, job.values("C"), float(self.tol)):
            coef, bias = unit * solution.coef.reshape(2, -1).sum(axis=0), centre + unit * solution.bias
            yield Coefficients(coef, bias, solution.converged), unit * solution.fitted[job.test] + bias


@dataclass(eq=False, repr=False)
class KernelRidge(OnBagKernel, Regressor):
    """Ridge regression on a kernel between bags.

    It minimises the squared error with the penalty α‖w‖² and a free intercept. An instance is scored as a bag of one.
    Where a kernel such as EMD's has negative eigenvalues, the penalty counts their sizes, so that a fit always exists.

    Parameters
    ----------
    kernel : BagKernel or str, default None
        The kernel between bags, or its method's name, such as "EMD". None stands for `SetKernel()`. Its own parameters
        are set as `kernel__name`.
    alpha : float or str, default "auto"
        The penalty α. "auto" is a tenth of the variance of the training bags in the kernel's feature space.

    Attributes
    ----------
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The training bags, their coefficients and the bias.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] C. Saunders, A. Gammerman and V. Vovk. Ridge regression learning algorithm in dual variables. ICML, 1998.

    Examples
    --------
    >>> from milpipe.learners import KernelRidge
    >>> bags = [[[size], [size + 1]] for size in range(10)]
    >>> model = KernelRidge().fit(bags, range(10))
    >>> model.predict([[[3], [4]], [[6], [7]]]).round().tolist()
    [3.0, 6.0]
    """

    kernel: BagKernel | str | None = None
    alpha: PositiveOrAuto = "auto"

    _cost_parameters = _path_parameters = ("alpha",)

    def search_space(self) -> SearchSpace:
        return {"alpha": auto_window(range(4, -7, -1), base=4)} | self._kernel.search_space()

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 5e-5 + 1e-8 * len(sizes) ** 2 + 2e-11 * len(sizes) ** 3

    def _default_costs(self, context: Context) -> dict[str, float]:
        return {"alpha": (self._kernel_variance(context.geometry) or 1.0) / 10}

    def _fit_path(self, job: Job) -> Fits:
        """Solve for every α from one eigendecomposition."""
        spectrum = kernel_spectrum(job.prepared[np.ix_(job.train, job.train)], job.weights)
        targets, tested = job.context.truth[job.train], job.prepared[np.ix_(job.test, job.train)]
        for alpha in job.values("alpha"):
            coef, bias = kernel_ridge(spectrum, targets, alpha, signed=True)
            yield Coefficients(coef, float(bias), True), tested @ coef + bias


def _deviation(targets: np.ndarray) -> float:
    return float(targets.std()) or 1.0
