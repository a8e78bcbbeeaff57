"""Every registered method joins the contract suite here, with no line of its own."""

import pytest

from milpipe import make_method
from milpipe.learners import AutoMILRegressor, KernelRidge, KernelSVC, KernelSVR
from milpipe.learners.registry import METHODS
from milpipe.testing import CHECKS, check_estimator, check_labels

VARIANTS = {name: (name, {}) for name in METHODS} | {
    "NSK-linear": ("NSK", {"instance_kernel": "linear"}),
    "NSK-poly": ("NSK", {"instance_kernel": "poly", "normalization": "featurespace", "degree": 2}),
    "NSK-cvxopt": ("NSK", {"solver": "cvxopt"}),
    "MI-SVM-linear": ("MI-SVM", {"kernel": "linear"}),
    "NSK+SMILe5": ("NSK+SMILe5", {}),
    "Level-2+SMILe50%": ("Level-2+SMILe50%", {}),
    "MI-SVM_I+SMILe5": ("MI-SVM_I+SMILe5", {}),
    "MILES+SMILe5": ("MILES+SMILe5", {}),
    "NSK+Bagging3": ("NSK+Bagging3", {}),
    "SIL+Bagging3": ("SIL+Bagging3", {}),
}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("variant", VARIANTS)
def test_contract(variant, check):
    name, params = VARIANTS[variant]
    check(make_method(name, **params))


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("regressor", [KernelSVR(), KernelRidge(), KernelRidge("EMD"), AutoMILRegressor()], ids=repr)
def test_contract_of_regressors(regressor, check):
    check(regressor)


class ReturnsClassIndices(KernelSVC):
    def predict(self, bags):
        return (self.decision_function(bags) > 0).astype(int)


def test_the_suite_catches_an_estimator_that_drops_the_given_labels():
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        check_labels(ReturnsClassIndices())


def test_the_whole_suite_runs_in_one_call():
    with pytest.raises(AssertionError):
        check_estimator(ReturnsClassIndices())
