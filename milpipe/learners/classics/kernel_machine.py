"""The parameters that the marginalized kernel and the CCCP SVM share."""

from dataclasses import dataclass

from milpipe.learners.classics.staged import StagedLearner
from milpipe.learners.context import Context
from milpipe.learners.svm import InstanceKernelSVM
from milpipe.parameters import auto_multiple
from milpipe.selection.candidates import Candidate


@dataclass(eq=False, repr=False, kw_only=True)
class KernelMachine(StagedLearner, InstanceKernelSVM):
    """An SVM on a normalised set kernel.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is 10.
    gamma : float or str, default "auto"
        As for `SetKernel`.
    class_weight, pos_label : as for `StagedLearner`
    tol, solver : as for `KernelSVC`
    """

    C: float | str = "auto"
    gamma: float | str = "auto"
    tol: float = 1e-3
    solver: str = "smo"

    def check_params(self) -> None:
        InstanceKernelSVM.check_params(self)
        auto_multiple("gamma", self.gamma)

    def default_cost(self, context: Context) -> float:
        return 10.0

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        return InstanceKernelSVM.resolve(self, context, candidates)
