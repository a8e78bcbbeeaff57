"""Each method against its published objective, written out term by term."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.metrics.pairwise import rbf_kernel

from milpipe import make_method

pytestmark = pytest.mark.filterwarnings("ignore:The model gives every training bag one class")
quick = settings(max_examples=12, deadline=None, derandomize=True)
seeds, costs = st.integers(0, 10_000), st.sampled_from([1.0, 30.0, 1000.0])
ALTERNATING = ["mi-SVM", "MI-SVM", "MI-SVM_I", "MICA", "MissSVM", "stMIL"]


def hinge(margins):
    return np.maximum(0, 1 - margins)


def loss(name, scores, y, weights):
    """The loss at C = 1, from the scores of every bag's instances."""
    negative, positive = (
        [(f, w) for f, w, label in zip(scores, weights, y, strict=True) if label == k] for k in (0, 1)
    )
    N, N_neg, N_pos = len(y), len(negative), len(positive)
    n_neg, n_pos = (sum(len(f) for f, _ in side) for side in (negative, positive))
    negatives = sum(w * hinge(-f).sum() for f, w in negative)
    witnesses = sum(w * hinge(f.max()) for f, w in positive)
    unlabelled = sum(w * hinge(abs(f)).sum() for f, w in positive)
    forced = sum(w * (hinge(f.max()) - hinge(abs(f.max()))) for f, w in positive)
    balancing = sum(w * max(0, (2 - len(f)) / len(f) - f.mean()) for f, w in positive)
    return {
        "SIL": (negatives + sum(w * hinge(f).sum() for f, w in positive)) / (n_neg + n_pos),
        "mi-SVM": (negatives + unlabelled + forced) / (n_neg + n_pos),
        "MI-SVM": (sum(w * hinge(-f.max()) for f, w in negative) + witnesses) / (n_neg + N_pos),
        "MI-SVM_I": negatives * N_neg / (N * n_neg) + witnesses / N,
        "MICA": (negatives + witnesses) / N,
        "MissSVM": (negatives + witnesses * n_neg / N_pos + unlabelled * n_neg / n_pos) / N,
        "sMIL": negatives / n_neg + balancing / N_pos,
        "stMIL": negatives / n_neg + balancing / N_pos + unlabelled / n_pos,
    }[name]


@pytest.mark.parametrize("name", ALTERNATING)
@quick
@given(seed=seeds, C=costs)
def test_the_true_objective_is_reported_and_never_rises(name, noisy_bags, seed, C):
    bags, y = noisy_bags(seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    model = make_method(name, C=C, gamma=0.25, tol=1e-9, tune_threshold=False).fit(bags, y, sample_weight=weights)
    found = model.model_
    squared_norm = found.coef @ rbf_kernel(found.support, gamma=0.25) @ found.coef
    expected = squared_norm / 2 + C * loss(name, model.instance_scores(bags), y, weights)
    assert found.objectives[-1] == pytest.approx(expected, rel=1e-6)
    assert (np.diff(found.objectives) <= 1e-6 * expected).all()
    assert len(found.objectives) < model.max_rounds


@pytest.mark.parametrize("name", ["SIL", "sMIL", *ALTERNATING])
@quick
@given(seed=seeds, C=costs)
def test_no_small_step_improves_a_linear_model(name, noisy_bags, seed, C):
    bags, y = noisy_bags(seed)
    model = make_method(name, C=C, kernel="linear", tol=1e-9, tune_threshold=False).fit(bags, y)
    bias, *weights = model.decision_function(np.eye(4, 3, -1)[:, None])
    point = np.append(np.subtract(weights, bias), bias)

    def objective(at):
        return at[:-1] @ at[:-1] / 2 + C * loss(name, [bag @ at[:-1] + at[-1] for bag in bags], y, np.ones(len(y)))

    if np.abs(point[:-1]).max() > 1e-4 or name in ("SIL", "sMIL"):  # at w = 0 all witnesses tie
        steps = 1e-5 * np.random.default_rng(seed).normal(size=(20, 4))
        assert min(objective(point + step) for step in steps) >= objective(point) * (1 - 1e-7)


@pytest.mark.parametrize("name", ALTERNATING)
def test_restarts_never_raise_the_objective_and_sometimes_lower_it(name, noisy_bags):
    gains = []
    for seed in range(4):
        bags, y = noisy_bags(seed)
        plain, restarted = (make_method(name, C=1000, gamma=0.05, restarts=n).fit(bags, y).model_ for n in (0, 8))
        gains.append(plain.objectives[-1] - restarted.objectives[-1])
    assert min(gains) >= 0
    assert max(gains) > 0.01


def test_a_cycle_ends_the_rounds(noisy_bags):
    class Undecided(type(make_method("MICA"))):
        calls = 0

        def _relabelled(self, training, scores):
            self.calls += 1
            return super()._relabelled(training, np.arange(len(scores)) * (-1.0) ** self.calls)

    assert len(Undecided().fit(*noisy_bags(0)).model_.objectives) == 3


@pytest.mark.parametrize("name", [*ALTERNATING, "sbMIL", "B-KI-SVM"])
def test_warm_smo_agrees_with_cold_cvxopt(name, noisy_bags):
    bags, y = noisy_bags(5)
    ours, theirs = (
        make_method(name, C=100, gamma=0.3, tol=1e-7, solver=s, tune_threshold=False).fit(bags, y)
        for s in ("smo", "cvxopt")
    )
    assert_allclose(ours.decision_function(bags), theirs.decision_function(bags), atol=1e-4)


def exact_key_instance_value(bags, y, negatives, C, ratio):
    """min over α of max over every selection, which equals the max-min."""
    positives, forms = [bag for bag, label in zip(bags, y, strict=True) if label], []
    signs = np.repeat([1, -1], [len(positives), len(negatives)])
    ridge = np.diag(np.where(signs > 0, 1 / (ratio * C), 1 / C))
    for keys in product(*positives):
        groups = [key[None] for key in keys] + negatives
        gram = np.array([[rbf_kernel(a, b, gamma=0.5).mean() for a in groups] for b in groups])
        forms.append(gram * np.outer(signs, signs) + ridge)
    n, forms = len(signs), np.array(forms)
    return minimize(
        lambda x: x[-1],
        np.append(np.full(n, 1 / n), 10),
        bounds=[(0, None)] * (n + 1),
        constraints=[
            {"type": "eq", "fun": lambda x: x[:-1].sum() - 1},
            {"type": "ineq", "fun": lambda x: x[-1] - forms @ x[:-1] @ x[:-1] / 2},
        ],
        method="SLSQP",
        options={"ftol": 1e-12},
    ).fun


@pytest.mark.parametrize("name", ["I-KI-SVM", "B-KI-SVM"])
@pytest.mark.parametrize("seed", range(3))
def test_ki_svm_comes_close_to_the_optimum_over_all_selections(name, seed):
    random, y = np.random.default_rng(seed), [1, 1, 1, 0, 0]
    bags = [random.normal(size=(2, 2)) + label for label in y]
    negatives = bags[3:] if name == "B-KI-SVM" else list(np.concatenate(bags[3:])[:, None])
    exact = exact_key_instance_value(bags, y, negatives, C=5, ratio=2)
    bound = make_method(name, C=5, gamma=0.5, positive_cost=2, tol=1e-8).fit(bags, y).model_.objectives[-1]
    assert 0.98 * exact <= bound <= exact * (1 + 1e-6)


@pytest.mark.parametrize("name", ["I-KI-SVM", "B-KI-SVM"])
@quick
@given(seed=seeds, C=costs, kernel=st.sampled_from(["rbf", "linear", "poly"]))
def test_the_ki_svm_bound_never_falls(name, noisy_bags, seed, C, kernel):
    bounds = make_method(name, C=C, kernel=kernel).fit(*noisy_bags(seed)).model_.objectives
    assert 5 <= len(bounds) <= 20
    assert (np.diff(bounds) >= 0).all()
    assert bounds[-1] > bounds[0]
