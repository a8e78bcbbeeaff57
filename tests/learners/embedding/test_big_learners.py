import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

from milpipe import make_method
from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels import SlicedWassersteinKernel, feature_maps
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.context import Context
from milpipe.learners.embedding import mean_embeddings
from milpipe.selection.split import Split
from milpipe.solvers import primal_newton

MEANS = ["NSK-Nystroem", "NSK-RFF"]


def context_of(bags, y, train):
    signs = np.where(np.isin(np.arange(len(y)), train), 2.0 * y - 1, 0)
    return Context(Geometry(bags, train), signs, np.array([0, 1]), np.ones(len(y)))


def test_nystroem_with_every_landmark_is_the_exact_svm(task):
    (bags, y), new = task([5] * 40), task([7] * 10, seed=1)[0]
    exact, found = (make_method(name, C=30, gamma=0.2, tol=1e-7).fit(bags, y) for name in ["NSK", "NSK-Nystroem"])
    assert_allclose(found.decision_function(new), exact.decision_function(new), atol=1e-4)


@pytest.mark.parametrize("name", [*MEANS, "Sliced-EMD"])
def test_bags_on_disk_are_never_read_whole_and_the_model_is_small(task, on_disk, monkeypatch, name):
    monkeypatch.setattr(feature_maps, "HELD_VALUES", 0)
    (bags, y), (new, truth) = task([1500] * 12, 16), task([1100] * 6, 16, seed=1)
    disk, new = on_disk(bags), on_disk(new)
    model = make_method(name).fit(disk, y)
    assert_array_equal(model.predict(new), truth)
    assert max(disk.instances.reads + new.instances.reads) <= 1500
    assert len(pickle.dumps(model)) < bags.instances.nbytes / 5


def test_the_sliced_kernel_streams_and_retains_only_a_vector_per_bag(task, on_disk):
    bags, new, support = task([1500] * 6, 16)[0], task([1100, 3, 1200], 16, seed=1)[0], np.array([1, 2, 5])
    geometry, kernel = Geometry(on_disk(bags)), SlicedWassersteinKernel(0.5)
    retained = kernel.retained(geometry, support)
    assert_allclose(kernel.between(new, retained, geometry.origin), kernel(new, bags)[:, support], atol=1e-9)
    assert retained.vectors.shape == (3, 128 * 32)
    assert max(geometry.bags.instances.reads) <= 1500


@pytest.mark.parametrize("name", MEANS)
def test_a_bags_score_is_the_mean_of_its_instances(task, name):
    bags, y = task([1100, 3, 20, 300, 1, 8])
    model = make_method(name, n_components=64).fit(bags, y)
    assert_allclose([part.mean() for part in model.instance_scores(bags)], model.decision_function(bags), atol=1e-5)


@pytest.mark.parametrize("name", MEANS)
def test_held_out_bags_do_not_touch_the_model(task, name):
    (bags, y), train = task([20] * 30), np.arange(20)
    scores = []
    for some in (bags, Bags.from_list([*bags[:20], *(100 + bag for bag in bags[20:])])):
        context, learner = context_of(some, y, train), make_method(name, n_components=32)
        learner = learner._configured(learner.resolve(context, [{}])[0])
        scores.append(learner.train(context, Split(train, np.arange(20, 30)))[0].bag_scores(bags))
    assert_allclose(*scores, atol=1e-9)


def test_inner_splits_use_no_landmarks_of_their_validation_bags(task):
    bags, y = task([4] * 30)
    splits = [Split(np.arange(20), np.arange(20, 30)), Split(np.arange(10, 30), np.arange(10))]
    learner, params = make_method("NSK-Nystroem", tol=1e-7), {"C": 10.0, "gamma": 0.5}
    found = learner.cross_validate(context_of(bags, y, np.arange(30)), [params], splits).scores[0]
    for train, test in splits:
        alone = learner._configured(params).fit(bags[train], y[train])
        assert_allclose(found[test], alone.decision_function(bags[test]), atol=1e-4)


@pytest.mark.parametrize("name", MEANS)
def test_a_search_reads_the_bags_once(task, on_disk, name):
    (bags, y), learner = task([1100] * 6), make_method(name, n_components=8)
    disk, candidates = on_disk(bags), [{"C": cost, "gamma": 2.0**k} for cost in (1.0, 9.0) for k in range(-4, 3)]
    splits = [Split(np.arange(4), np.arange(4, 6)), Split(np.arange(2, 6), np.arange(2))]
    learner.cross_validate(context_of(disk, y, np.arange(6)), candidates, splits)
    assert disk.instances.reads.count(1100) == 6


@pytest.mark.parametrize("seed", range(4))
def test_the_primal_solver_reaches_libsvms_optimum(seed):
    random = np.random.default_rng(seed)
    x = 5 + random.normal(size=(200, 6)) * random.uniform(0.1, 2, 6)
    signs, costs = np.where(x[:, 0] + seed * random.normal(size=200) > 5.3, 1.0, -1.0), random.uniform(0.5, 2, 200)
    factors = [1e-3, 0.1, 10]
    for factor, plane in zip(factors, primal_newton.solve_path(x, signs, costs, factors, 1e-6), strict=True):
        svc = SVC(kernel="linear", C=factor, tol=1e-6).fit(x, signs, sample_weight=costs)
        ours, theirs = (
            w @ w / 2 + factor * costs @ np.maximum(0, 1 - signs * (x @ w + bias))
            for w, bias in [plane[:2], (svc.coef_[0], svc.intercept_[0])]
        )
        assert plane.converged
        assert ours <= theirs * (1 + 1e-5)


@pytest.mark.parametrize("name", MEANS)
def test_very_many_bags_give_the_same_model_without_a_gram_matrix(task, monkeypatch, name):
    (bags, y), learner = task([3] * 300), make_method(name, n_components=40, tol=1e-5, class_weight={1: 2})
    expected = learner.fit(bags, y).decision_function(bags)
    monkeypatch.setattr(mean_embeddings, "_GRAM_BAGS", 10)
    monkeypatch.delattr(mean_embeddings, "fit_bag_svms")
    assert_allclose(learner.fit(bags, y).decision_function(bags), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("NSK-Nystroem", {"n_components": 0}),
        ("NSK-Nystroem", {"n_components": 10**6}),
        ("NSK-RFF", {"random_state": -1}),
        ("NSK-RFF", {"gamma": "wide"}),
        ("Sliced-EMD", {"n_quantiles": 2.5}),
        ("Sliced-EMD", {"n_directions": 10**6}),
        ("Sliced-EMD", {"seed": 2**40}),
    ],
)
def test_bad_parameters_are_named(task, name, params):
    with pytest.raises(InputError, match=next(iter(params))):
        make_method(name, **params).fit(*task([3] * 6))
