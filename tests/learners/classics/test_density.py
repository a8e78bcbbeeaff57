"""L-BFGS, Diverse Density, EM-DD and the two SVMs built on their optima."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import approx_fprime, rosen, rosen_der
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from milpipe import make_method
from milpipe.kernels import SetKernel
from milpipe.learners.classics.density.concepts import Concepts, start_rows
from milpipe.learners.classics.density.dd_svm import prototypes
from milpipe.learners.classics.density.diverse_density import best_threshold
from milpipe.learners.classics.density.loss import CEILING, DensityLoss
from milpipe.learners.classics.density.marginalized import Agreement
from milpipe.solvers.quasi_newton import minimise


def rosenbrock(points, _):
    return np.array([rosen(point) for point in points]), np.array([rosen_der(point) for point in points])


def test_lbfgs_solves_each_problem_as_it_would_alone():
    starts = np.array([[-1.2, 1.0], [3.0, -2.0], [1.0, 1.0], [0.0, 0.0]])
    found = minimise(rosenbrock, starts, 200, 1e-14)
    assert found.converged.all()
    assert_allclose(found.points, 1, atol=1e-4)
    assert_array_equal(minimise(rosenbrock, starts[1:2], 200, 1e-14).points[0], found.points[1])


def test_lbfgs_says_when_its_steps_ran_out():
    found = minimise(rosenbrock, np.array([[-1.2, 1.0]]), 3, 1e-14)
    assert not found.converged[0]
    assert 0.1 < found.values[0] == rosen(found.points[0]) < rosen([-1.2, 1.0])


def by_formula(concept, bags, is_positive, weights):
    target, scales = np.split(concept, 2)
    none = np.array([np.prod(1 - CEILING * np.exp(-(((bag - target) * scales) ** 2).sum(axis=1))) for bag in bags])
    return -weights / weights.mean() @ np.log(np.where(is_positive, 1 - none, none))


@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_loss_and_gradient_match_the_formula(noise, seed, in_csr, chosen_only):
    (bags, *labels), random = noise(seed, n_bags=8, zeros=0.3), np.random.default_rng(seed)
    concepts = np.hstack([random.normal(size=(2, 3)), random.uniform(0.3, 0.7, (2, 3))])
    loss = DensityLoss(sparse.csr_array(bags.instances) if in_csr else bags.instances, bags.offsets, *labels)
    chosen = loss.nearest(concepts)
    found = loss.of_chosen(concepts, chosen) if chosen_only else loss.of_bags(concepts)
    for concept, value, gradient in zip(concepts, *found, strict=True):
        nearest = [bag[[(((bag - concept[:3]) * concept[3:]) ** 2).sum(axis=1).argmin()]] for bag in bags]
        arguments = (nearest if chosen_only else list(bags), *labels)
        assert value == pytest.approx(by_formula(concept, *arguments), rel=1e-4)
        expected = approx_fprime(concept, by_formula, 1e-7, *arguments)
        assert_allclose(gradient, expected, atol=1e-3 * np.abs(expected).max())


def test_a_huge_negative_bag_on_the_target_does_not_underflow():
    loss = DensityLoss(np.zeros((2001, 1)), np.array([0, 1, 2001]), np.array([True, False]), np.ones(2))
    assert loss.of_bags(np.array([[0.0, 1.0]]))[0][0] == pytest.approx(-2000 * np.log(1 - CEILING))


def test_starts_are_whole_positive_bags(noise):
    training = noise()
    owners = training.bags.owners[start_rows(training, 7)]
    assert len(owners) >= 7 and training.is_positive[owners].all()
    assert_array_equal(np.bincount(owners)[np.unique(owners)], training.bags.sizes[np.unique(owners)])
    assert len(start_rows(training, None)) == training.bags.sizes[training.is_positive].sum()


@given(st.integers(0, 1000))
def test_the_threshold_has_the_least_weighted_error(noise, seed):
    _, is_positive, weights = noise(seed)
    logs = -np.random.default_rng(seed).integers(1, 9, len(weights)).astype(float)
    errors = [
        weights @ ((logs > cut) != is_positive) for cut in (best_threshold(logs, is_positive, weights), -9, *logs)
    ]
    assert errors[0] == pytest.approx(min(errors))


@pytest.mark.parametrize("name", ["DD", "EM-DD"])
def test_the_target_and_the_relevant_features_are_found_in_the_units_of_the_data(name):
    random, y = np.random.default_rng(0), np.arange(80) % 2
    bags = random.uniform(0, 100, (80, 6, 4))
    bags[y == 1, 0, :2] = random.normal([70, 20], 2, (40, 2))
    concepts = make_method(name, n_concepts=1).fit(list(bags + 1e6), y).model_.concepts
    assert_allclose(concepts.targets[0, :2] - 1e6, [70, 20], atol=2)
    assert concepts.scales[0, :2].min() > 5 * concepts.scales[0, 2:].max()


@pytest.mark.parametrize(("name", "rises"), [("DD", True), ("EM-DD", False)])
def test_only_the_noisy_or_counts_a_second_instance(noise, name, rises):
    bags, y, _ = noise()
    once, twice = make_method(name).fit(bags, y).decision_function([bags[0], np.vstack([bags[0]] * 2)])
    assert (twice > once + 1e-6) == rises


def test_prototypes_are_distinct_and_dense():
    targets = np.array([[1.0], [1.01], [-1.0], [5.0]])
    kept = prototypes(Concepts(np.arange(1), targets, np.ones((4, 1)), np.array([1.0, 2, 3, 9])), np.zeros(1))
    assert kept.targets.ravel().tolist() == [1, -1]


def test_dd_svm_is_an_svm_on_the_distances_to_both_classes_prototypes(noise):
    bags, y, _ = noise()
    model = make_method("DD-SVM", C=3, gamma2=0.1, tol=1e-8).fit(bags, y)
    found = [pair for side in model.model_.svm.embedding for pair in zip(side.targets, side.scales, strict=True)]
    vectors = [[np.linalg.norm((bag - target) * scales, axis=1).min() for target, scales in found] for bag in bags]
    expected = SVC(C=3, gamma=0.1, tol=1e-8).fit(vectors, y).decision_function(vectors)
    assert_allclose(model.decision_function(bags), expected, atol=1e-4)


@pytest.mark.parametrize(("probability", "factor"), [(1.0, 1.0), (0.5, 0.5)])
def test_constant_probabilities_give_a_multiple_of_the_set_kernel(noise, monkeypatch, probability, factor):
    bags = noise().bags
    monkeypatch.setattr(Agreement, "probabilities", lambda _, bags: np.full(bags.n_instances, probability))
    assert_allclose(Agreement(None, None).between(bags, bags, [0.3])[0], factor * SetKernel(0.3)(bags))


def test_marginalized_is_an_svm_on_the_normalised_agreement_kernel(noise):
    bags, y, _ = noise()
    model = make_method("Marginalized", C=3, gamma=0.3, tol=1e-8).fit(bags, y)
    concepts, x = model.model_.kernel.concepts, bags.instances
    each = np.exp(-(((x[:, None] - concepts.targets) * concepts.scales) ** 2).sum(axis=2))
    p = np.average(each, axis=1, weights=np.exp(-concepts.losses))
    pairs = np.exp(-0.3 * cdist(x, x, "sqeuclidean")) * (np.outer(p, p) + np.outer(1 - p, 1 - p))
    members = np.eye(len(bags))[bags.owners]
    gram = members.T @ pairs @ members
    gram /= np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
    expected = SVC(C=3, kernel="precomputed", tol=1e-8).fit(gram, y).decision_function(gram)
    assert_allclose(model.decision_function(bags), expected, atol=1e-4)
