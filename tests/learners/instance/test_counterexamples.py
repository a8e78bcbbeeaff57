"""Where methods are unsound or incomplete, as in Figures 7.2, 7.4 and 7.5 of Doran (2015)."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from milpipe import make_method

HARD = {"kernel": "linear", "C": 1e5, "tol": 1e-9, "tune_threshold": False}


def balancing_slack(model, bag):
    return (2 - len(bag)) / len(bag) - model.instance_scores([bag])[0].mean()


def test_smil_misclassifies_bags_without_loss_where_stmil_does_not():
    """Figure 7.2, left: a bag of four needs a mean score of only −½."""
    close = [np.array([[-0.3, 1], [-0.3, -1], [-0.4, 2], [-0.4, -2]]) * [1, k] for k in (1, 2, 3)]
    negatives = [np.array([[-1.0, 1], [-1, -1]])]
    bags, y = [*negatives, np.array([[1.0, 0]]), *close], [0, 1, 1, 1, 1]
    model = make_method("sMIL", **HARD).fit(bags, y)
    assert max(balancing_slack(model, bag) for bag in bags[1:]) < 1e-6
    assert model.decision_function(negatives)[0] < -1 + 1e-6
    assert not model.predict(close).any()

    sound = make_method("stMIL", restarts=10, **HARD).fit(bags, y)
    assert sound.predict(bags).tolist() == y


@pytest.mark.filterwarnings("ignore:The model gives every training bag one class")
@pytest.mark.parametrize("name", ["sMIL", "stMIL"])
def test_a_consistent_separator_can_have_loss(name):
    """Figure 7.2, right: f(x) = x is consistent, but the large bag's mean lies beyond the negatives."""
    bags, y = [np.array([[-1.0], [-2]]), np.array([[1.0]]), np.array([[1.0], [-4], [-4], [-4]])], [0, 1, 1]
    complete = make_method("MI-SVM", **HARD, restarts=10).fit(bags, y)
    assert complete.model_.objectives[-1] == pytest.approx(0.5, abs=1e-3)  # ½w², and no loss
    assert complete.predict(bags).tolist() == y
    assert balancing_slack(complete, bags[2]) > 2

    model = make_method(name, **HARD).fit(bags, y)
    slacks = [1 + model.decision_function(bags)[0], *(balancing_slack(model, bag) for bag in bags[1:])]
    assert max(slacks) > 0.1


@pytest.mark.filterwarnings("ignore:The model gives every training bag one class")
def test_the_squared_set_kernel_separates_bags_of_inseparable_instances():
    """Figure 7.4: every bag of up to five corners of XOR."""
    corners = np.array([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
    picks = [list(pick) for size in range(1, 6) for pick in combinations_with_replacement(range(4), size)]
    bags, y = [corners[pick] for pick in picks], [min(pick) < 2 for pick in picks]
    squared = {"instance_kernel": "poly", "degree": 2, "gamma": 1, "coef0": 0, "normalization": "none"}
    assert make_method("NSK", C=1000, **squared).fit(bags, y).score(bags, y) == 1
    for name in ("SIL", "MI-SVM", "mi-SVM"):
        assert make_method(name, kernel="linear", C=1e4).fit(bags, y).score(bags, y) < 1


@pytest.mark.filterwarnings("ignore:The model gives every training bag one class")
@pytest.mark.parametrize("normalization", ["none", "featurespace", "averaging"])
def test_set_kernels_can_learn_bag_size(normalization):
    """Figure 7.5: pure noise, in positive bags of 10. A wide kernel's mean embedding says nothing of size."""

    def auc(negative_size, seed):
        random = np.random.default_rng(seed)
        bags = [random.normal(size=(size, 25)) for size in [10] * 50 + [negative_size] * 50]
        model = make_method("NSK", C=1, gamma=1 / 25, normalization=normalization)
        return cross_val_score(model, bags, [1] * 50 + [0] * 50, cv=3, scoring="roc_auc").mean()

    equal, unequal = (np.mean([auc(size, seed) for seed in range(3)]) for size in (10, 3))
    assert abs(equal - 0.5) < 0.12
    assert abs(unequal - 0.5) < 0.12 if normalization == "averaging" else unequal > 0.9
