"""Cox regression on a kernel between bags."""

from dataclasses import dataclass

import numpy as np

from milpipe.data.survival import times_and_events
from milpipe.kernels import BagKernel
from milpipe.learners.bag.base import Coefficients, OnBagKernel
from milpipe.learners.base import Fits, Job, SearchSpace, SurvivalLearner
from milpipe.learners.context import Context
from milpipe.parameters import PositiveOrAuto, auto_window
from milpipe.solvers.cox import PartialLikelihood, kernel_cox
from milpipe.solvers.ridge import kernel_spectrum


@dataclass(eq=False, repr=False)
class KernelCox(OnBagKernel, SurvivalLearner):
    """Cox's proportional hazards model on a kernel between bags.

    It minimises the negative log partial likelihood, with Breslow's treatment of ties, plus the penalty α‖w‖² / 2. Its
    risks are log hazard ratios against the average training bag. An instance is scored as a bag of one.

    Parameters
    ----------
    kernel : BagKernel or str, default None
        The kernel between bags, or its method's name, such as "EMD". None stands for `SetKernel()`. Its own parameters
        are set as `kernel__name`.
    alpha : float or str, default "auto"
        The penalty α. "auto" is the variance of the training bags in the kernel's feature space, with which the log
        hazard ratios are expected to have a standard deviation of 1.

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
    .. [1] H. Li and Y. Luan. Kernel Cox regression models for linking gene expression profiles to censored survival
       data. Pacific Symposium on Biocomputing, 2003.

    Examples
    --------
    >>> from milpipe import survival_outcomes
    >>> from milpipe.learners import KernelCox
    >>> bags = [[[size], [size + 1]] for size in range(8)]
    >>> y = survival_outcomes(time=[90, 80, 75, 60, 42, 30, 21, 9], event=[0, 1, 0, 1, 1, 0, 1, 1])
    >>> small, large = KernelCox().fit(bags, y).predict([[[1], [2]], [[6], [7]]])
    >>> bool(small < 0 < large)
    True
    """

    kernel: BagKernel | str | None = None
    alpha: PositiveOrAuto = "auto"

    _cost_parameters = _path_parameters = ("alpha",)

    def search_space(self) -> SearchSpace:
        return {"alpha": auto_window(range(3, -4, -1), base=4)} | self._kernel.search_space()

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 2e-3 + 3e-8 * len(sizes) ** 2 + 3e-11 * len(sizes) ** 3

    def _default_costs(self, context: Context) -> dict[str, float]:
        return {"alpha": self._kernel_variance(context.geometry) or 1.0}

    def _fit_path(self, job: Job) -> Fits:
        """Solve from the largest α down, each time from the last solution, in the basis of one eigendecomposition."""
        spectrum = kernel_spectrum(job.prepared[np.ix_(job.train, job.train)], job.weights)
        likelihood = PartialLikelihood(*times_and_events(job.context.truth[job.train]), job.weights)
        tested = job.prepared[np.ix_(job.test, job.train)]
        for (coef, bias), converged in list(kernel_cox(spectrum, likelihood, job.values("alpha")[::-1]))[::-1]:
            yield Coefficients(coef, float(bias), converged), tested @ coef + bias
