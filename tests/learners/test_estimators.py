import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from milpipe import BagScaler, InputError, load_dataset, make_method
from milpipe.kernels import EMDKernel, SetKernel
from milpipe.learners import KernelSVC


@pytest.fixture(scope="module")
def musk():
    data = load_dataset("musk1")
    return BagScaler().fit_transform(data.bags), data.y


@pytest.mark.parametrize("solver", ["smo", "cvxopt"])
@pytest.mark.parametrize(("cost", "class_weight"), [(1, "balanced"), (10, None), (3, {1: 5})])
def test_kernel_svc_matches_scikit_learn(musk, solver, cost, class_weight):
    bags, y = musk
    kernel, options = SetKernel(0.01), {"C": cost, "class_weight": class_weight, "tol": 1e-7}
    weights = None if class_weight == "balanced" else 1 + np.arange(70) % 3
    ours = KernelSVC(kernel, solver=solver, **options).fit(bags[:70], y[:70], weights)
    theirs = SVC(kernel="precomputed", **options).fit(kernel(bags[:70]), y[:70], weights)
    assert_allclose(
        ours.decision_function(bags[70:]), theirs.decision_function(kernel(bags[70:], bags[:70])), atol=1e-4
    )


def test_an_instance_is_scored_as_a_bag_of_one(musk):
    bags, y = musk
    model = KernelSVC(EMDKernel(), C=10).fit(bags, y)
    assert_allclose(model.instance_scores(bags[:2])[1], model.decision_function(bags[1][:, None]), atol=1e-12)


def test_kernel_parameters_can_be_searched_in_a_pipeline():
    data = load_dataset("musk1")
    search = GridSearchCV(make_pipeline(BagScaler(), make_method("NSK")), {"kernelsvc__kernel__gamma": [1e3, "auto"]})
    assert search.fit(data.bags, data.y).best_params_ == {"kernelsvc__kernel__gamma": "auto"}


def test_predicting_one_class_is_reported(musk):
    with pytest.warns(UserWarning, match="every training bag one class"):
        make_method("NSK", C=1e-6).fit(*musk)


def test_an_asymmetric_method_asks_for_the_positive_class(musk):
    labels = np.array(["inactive", "active"])[musk[1]]
    with pytest.raises(InputError, match="Name it with pos_label"):
        make_method("MI-SVM").fit(musk[0], labels)
    assert make_method("NSK").fit(musk[0], labels).score(musk[0], labels) > 0.9


def test_make_method_routes_parameters_and_ignores_case():
    model = make_method("level-2", C=3, gamma=0.5, gamma2=2)
    assert (model.C, model.kernel.gamma, model.kernel.gamma2) == (3, 0.5, 2)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("Level2", {}, "Did you mean 'Level-2'"),
        ("mi-svm", {}, "'MI-SVM' and 'mi-SVM' are different"),
        ("migraph", {}, "'MIGraph' and 'miGraph' are different"),
        ("NSK", {"gama": 1}, "Did you mean 'gamma'"),
        ("EMD", {"class_weights": 1}, "Did you mean 'class_weight'"),
        ("nowhere.Model", {}, "Cannot load"),
        ("pathlib.Path", {}, "neither a BagKernel nor an estimator"),
    ],
)
def test_wrong_names_get_the_nearest_right_one(name, params, message):
    with pytest.raises(InputError, match=message):
        make_method(name, **params)


def test_estimators_import_neither_dask_nor_prefect():
    script = "import sys, milpipe; milpipe.make_method('NSK'); print({'dask', 'prefect', 'zarr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
