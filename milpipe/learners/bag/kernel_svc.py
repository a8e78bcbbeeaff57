"""An SVM on a kernel between bags."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from milpipe.kernels import BagKernel
from milpipe.learners.bag.base import Coefficients, OnBagKernel
from milpipe.learners.bag.kernel_cox import KernelCox
from milpipe.learners.bag.kernel_regression import KernelSVR
from milpipe.learners.base import BaseLearner, Fits, Job, Learner, Model, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.one_vs_rest import OneVsRest, Unanimous
from milpipe.learners.paths import Fit
from milpipe.learners.svm import Solver, fit_bag_svms
from milpipe.parameters import ClassWeight, Positive, PositiveOrAuto
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Split


@dataclass(eq=False, repr=False)
class KernelSVC(OnBagKernel, Learner):
    """A support vector classifier with one example per bag. An instance is scored as a bag of one.

    Parameters
    ----------
    kernel : BagKernel or str, default None
        The kernel between bags, or its method's name, such as "EMD". None stands for `SetKernel()`. Its own parameters
        are set as `kernel__name`.
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is 10 / (the variance of the training bags in the kernel's feature space).
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver, which needs a positive semidefinite kernel.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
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
    .. [1] T. Gärtner, P. A. Flach, A. Kowalczyk and A. J. Smola. Multi-instance kernels. ICML, 2002.

    Examples
    --------
    >>> from milpipe.learners import KernelSVC
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = KernelSVC("EMD").fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    kernel: BagKernel | str | None = None
    C: PositiveOrAuto = "auto"
    _: KW_ONLY
    class_weight: ClassWeight = None
    pos_label: Any = None
    tol: Positive = 1e-3
    solver: Solver = "smo"

    def for_target(self, target: str) -> BaseLearner:
        if target == "binary" or self._has_own("train"):  # a subclass's SVM is its own
            return super().for_target(target)
        if target == "regression":
            return KernelSVR(self.kernel, self.C, tol=self.tol, solver=self.solver)
        if target == "survival":
            return KernelCox(self.kernel)
        return OneVsRestOnOneKernel(self)

    def search_space(self) -> SearchSpace:
        return {"C": [10.0**power for power in range(-2, 6)]} | self._kernel.search_space()

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 3e-5 + 2e-9 * len(sizes) ** 2

    def _default_costs(self, context: Context) -> dict[str, float]:
        variance = self._kernel_variance(context.geometry)
        return {"C": 10 / variance if variance else 1.0}

    def _fit_path(self, job: Job) -> Fits:
        return fit_bag_svms(job, job.prepared)


class OneVsRestOnOneKernel(OneVsRest):
    """All outputs share one set of support bags, so that a prediction computes the kernel once."""

    _takes_covariates = True

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        return self.learner.resolve(context, candidates)  # no default depends on the labels

    def _member_of(self, fit: Fit) -> Any:
        return fit.learnt

    def _joined(self, members: list[Any], context: Context, split: Split) -> Model:
        none = np.zeros(len(split.train))
        rows = [
            (none, member.sign) if isinstance(member, Unanimous) else (member.coef, member.bias) for member in members
        ]
        coef, bias = map(np.array, zip(*rows, strict=True))
        converged = all(member.converged for member in members)
        return self.learner._expansion(context.geometry, split.train, Coefficients(coef, bias, converged))
