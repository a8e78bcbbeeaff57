"""One-dimensional problems whose answers can be worked out by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from milpipe import make_method

pytestmark = pytest.mark.filterwarnings("ignore:The model gives every training bag one class")

TOY = [[-2, -1], [0, 3], [0, 2]], [0, 1, 1]


def column(bags):
    return [np.array(bag, dtype=float)[:, None] for bag in bags]


def fitted(name, bags, y, **params):
    return make_method(name, **{"kernel": "linear", "C": 1000, "tol": 1e-9, "tune_threshold": False} | params).fit(
        column(bags), y
    )


def line(model):
    """(w, b)"""
    at_zero, at_one = model.decision_function(column([[0], [1]]))
    return at_one - at_zero, at_zero


@pytest.mark.parametrize("solver", ["smo", "cvxopt"])
@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [
        ("SIL", {}, (2, 1)),
        ("mi-SVM", {}, (2, 1)),
        ("MI-SVM", {}, (2 / 3, -1 / 3)),
        ("MI-SVM_I", {}, (2 / 3, -1 / 3)),
        ("MICA", {}, (2 / 3, -1 / 3)),
        ("sMIL", {}, (0.5, -0.5)),
        ("stMIL", {}, (1, -1)),
        ("sbMIL", {"eta": 0.5}, (1, -1)),
        ("sbMIL", {"eta": 0}, (1, -1)),
        ("sbMIL", {"eta": 1}, (2, 1)),
    ],
)
def test_toy_set(name, params, expected, solver):
    assert_allclose(line(fitted(name, *TOY, solver=solver, tol=1e-6, **params)), expected, atol=1e-5)


def test_toy_objectives():
    assert fitted("mi-SVM", *TOY).model_.objectives[-1] == pytest.approx(2, abs=1e-5)
    assert fitted("MI-SVM", *TOY).model_.objectives[-1] == pytest.approx(2 / 9, abs=1e-5)


def test_restarts_take_mi_svm_to_its_global_optimum():
    model = fitted("mi-SVM", *TOY, restarts=10)
    assert_allclose([*line(model), model.model_.objectives[-1]], (1, -1, 0.5), atol=1e-5)


def test_misssvm_has_a_fixed_point_on_the_toy_set():
    """A run ends only when its labels repeat, so a model that it returns early is a fixed point."""
    model = fitted("MissSVM", *TOY, restarts=10)
    assert len(model.model_.objectives) < model.max_rounds
    assert_allclose(line(model), (1, -1), atol=1e-5)


def test_shared_and_separate_slacks():
    bags, y = [[1], [1], [-1, -1]], [1, 1, 0]
    shared = fitted("MI-SVM", bags, y, C=0.1 * 4)
    assert_allclose([*line(shared), shared.model_.objectives[-1]], (0.2, 0.8, 0.18), atol=1e-7)
    separate = fitted("MICA", bags, y, C=0.1 * 3)  # every example costs C / bags
    assert_allclose([line(separate)[0], separate.model_.objectives[-1]], (0.4, 0.32), atol=1e-7)


def test_a_duplicate_in_a_negative_bag_leaves_mi_svm_alone():
    once = fitted("MI-SVM", [[1], [0.5, 2], [-1, 0.7]], [1, 1, 0], C=0.3 * 4)
    twice = fitted("MI-SVM", [[1], [0.5, 2], [-1, 0.7, 0.7]], [1, 1, 0], C=0.3 * 5)
    assert_allclose(line(once), line(twice), atol=1e-7)


def test_smil_poolings():
    bags, y = [[-1], [3, -1, -1, -1]], [0, 1]
    by_max, by_mean = (fitted("sMIL", bags, y, pooling=pooling) for pooling in ("max", "mean"))
    assert_allclose(line(by_max), (0.5, -0.5), atol=1e-7)
    assert_allclose([model.decision_function(column(bags))[1] for model in (by_max, by_mean)], (1, -0.5), atol=1e-7)


@pytest.mark.parametrize("name", ["I-KI-SVM", "B-KI-SVM"])
@pytest.mark.parametrize("C", [0.01, 1, 1000])
def test_ki_svm_on_two_points(name, C):
    model = fitted(name, [[1], [-1]], [1, 0], C=C)
    assert_allclose(model.model_.coef, (0.5, -0.5), atol=1e-7)
    assert_allclose(line(model), (1, 0), atol=1e-7)


def test_one_sided_stump():
    model = make_method("OneSided-stump").fit(column([[1, 2, 4], [0, 3, 5, 6]]), [0, 1])
    assert line(model) == (1, -4)
    assert [(scores > 0).tolist() for scores in model.instance_scores(column([[1, 2, 4], [0, 3, 5, 6]]))] == [
        [False, False, False],
        [False, False, True, True],
    ]


def test_sil_on_singletons_is_an_ordinary_svm(noisy_bags):
    bags, y = noisy_bags(0, n_bags=40)
    firsts = np.array([bag[0] for bag in bags])
    ours = make_method("SIL", C=2 * len(y), gamma=0.3, tol=1e-8, tune_threshold=False).fit(firsts[:, None], y)
    expected = SVC(C=2, gamma=0.3, tol=1e-8).fit(firsts, y).decision_function(firsts)
    assert_allclose(ours.decision_function(firsts[:, None]), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("MI-SVM", {}), ("MI-SVM_I", {})),  # as the negative bags are singletons
        (("sbMIL", {"eta": 1}), ("SIL", {})),
        (("stMIL", {"max_rounds": 1}), ("sMIL", {})),  # in its first round the added cost is zero
        (("mi-SVM", {"max_rounds": 1}), ("SIL", {})),
    ],
)
def test_methods_that_coincide(one, other, noisy_bags):
    bags, y = noisy_bags(1)
    bags = [bag if label else bag[:1] for bag, label in zip(bags, y, strict=True)]
    models = [
        make_method(name, C=50, gamma=0.5, tol=1e-9, tune_threshold=False, **params).fit(bags, y)
        for name, params in (one, other)
    ]
    assert_allclose(*(model.decision_function(bags) for model in models), atol=1e-6)


def test_misssvm_without_its_unlabelled_term_is_mica_up_to_costs(noisy_bags):
    class WitnessesOnly(type(make_method("MissSVM"))):
        def _unlabelled(self, training, signs):
            return super()._unlabelled(training, signs).scaled(0.0)

    bags, y = noisy_bags(2)
    ratio = sum(len(bag) for bag in bags[::2]) / y.sum()
    expected = make_method("MICA", C=20, gamma=0.5, tol=1e-9, class_weight={1: ratio}).fit(bags, y)
    found = WitnessesOnly(C=20, gamma=0.5, tol=1e-9, tune_threshold=False).fit(bags, y)
    assert_allclose(found.decision_function(bags), expected.decision_function(bags), atol=1e-6)
