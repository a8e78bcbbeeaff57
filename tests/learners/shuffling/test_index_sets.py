"""Bags as index sets give the models that copies of them give, and hold training instances only."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from milpipe import Bags, make_method
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import refit_fold, search_fold
from milpipe.kernels.compute.points import Points
from milpipe.learners import SMILe
from milpipe.learners.instance.indexed_bags import _Lookup
from milpipe.learners.shuffling.weighted_sums import Distances, weighted_sums
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import HELD_OUT, Split, inner_splits, outer_split

EXACT = {"C": 5.0, "tol": 1e-9}
BASES = {
    "NSK": ("NSK", {"gamma": 0.25}),
    "NSK-featurespace": ("NSK", {"gamma": 0.3, "normalization": "featurespace"}),
    "NSK-unnormalised": ("NSK", {"gamma": 0.25, "normalization": "none"}),
    "NSK-linear": ("NSK", {"instance_kernel": "linear", "gamma": 1.0}),
    "Level-2": ("Level-2", {"gamma": 0.25, "gamma2": 2.0}),
    "miGraph": ("miGraph", {"gamma": 0.25}),
    "EMD": ("EMD", {"gamma": 0.5}),
    "MILES": ("MILES", {"gamma": 0.25, "gamma2": 0.1}),
    "MInD": ("MInD", {"gamma2": 0.1}),
    "MI-SVM_I": ("MI-SVM_I", {"gamma": 0.25, "C": 30.0}),
    "MI-SVM-centroid": ("MI-SVM", {"gamma": 0.25, "C": 30.0, "start": "centroid"}),
    "SIL": ("SIL", {"gamma": 0.25, "C": 30.0, "tune_threshold": False}),
    "sMIL": ("sMIL", {"gamma": 0.25, "C": 300.0, "tune_threshold": False}),
}
INNER = np.where(np.arange(24) < 18, np.arange(24) // 2 % 3, HELD_OUT)


def on_copied_bags(smile, name, params, context, train):
    bags, added = context.geometry.bags, smile.draw(context, train)
    copies = np.split(bags.instances[added.rows], added.offsets[1:-1])
    return make_method(name, **params).fit([*bags[train], *copies], np.append(context.signs[train], added.signs))


@pytest.mark.filterwarnings("ignore:The model gives")
@pytest.mark.parametrize("base", BASES)
def test_smile_equals_its_base_on_copied_bags(base, task, context_of):
    (bags, y), (name, params), split = task(), BASES[base], outer_split(INNER)
    params, context = EXACT | params, context_of(bags, y, split.train)
    smile = make_method(f"{name}+SMILe6", **params)
    explicit = on_copied_bags(smile, name, params, context, split.train)
    expected = explicit.decision_function(bags)

    assert_allclose(smile.train(context, split)[1].scores, expected[split.test], atol=1e-6)
    assert_allclose(smile.for_many_fits().train(context, split)[1].scores, expected[split.test], atol=1e-6)
    smile.fit(bags[split.train], y[split.train])
    assert_allclose(smile.decision_function(bags), expected, atol=1e-6)
    assert_allclose(*(np.concatenate(model.instance_scores(bags)) for model in (smile, explicit)), atol=1e-6)

    candidates, splits = [{"C": params["C"]}, {"C": 2 * params["C"]}], inner_splits(INNER)
    if name == "NSK":
        candidates += [{"C": 5.0, "gamma": 2.0}, {"C": 5.0, "n_positive": 2}]
    for candidate, found in zip(candidates, smile.cross_validate(context, candidates, splits).scores, strict=True):
        own, of_base = smile._route(candidate)
        for train, test in splits:
            explicit = on_copied_bags(smile._configured(own), name, params | of_base, context, train)
            assert_allclose(found[test], explicit.decision_function(bags[test]), atol=1e-6)


@pytest.mark.filterwarnings("ignore:The model gives", "error:.*did not converge")
@pytest.mark.parametrize("base", ["NSK", "MILES", "MInD", "MI-SVM_I"])
def test_ensembles_equal_their_members_on_copied_bags(base, task, context_of):
    (bags, y), (name, params), split = task(), BASES[base], outer_split(INNER)
    params, context = EXACT | params, context_of(bags, y, split.train)
    bagging = make_method(f"{name}+Bagging3", **params)
    voting = make_method("MI-Ensemble", base=name, n_members=3, **params)
    samples = bagging.samples(context, split.train)
    assert all(len(sample) == 18 > len(set(sample)) and sample.max() < 18 for sample in samples)
    scores = np.array([make_method(name, **params).fit(bags[s], y[s]).decision_function(bags) for s in samples])
    for ensemble, expected in ((bagging, scores.mean(axis=0)), (voting, (scores > 0).mean(axis=0) - 0.5)):
        assert_allclose(ensemble.fit(bags[:18], y[:18]).decision_function(bags), expected, atol=1e-6)
        assert_allclose(ensemble.train(context, split)[1].scores, expected[18:], atol=1e-6)
        searched = ensemble.cross_validate(context, [{"C": params["C"]}], [split])
        assert_allclose(searched.scores[0, 18:], expected[18:], atol=1e-6)


@settings(max_examples=25)
@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 15, 16, 17, 130, 512, 600]),
    st.sampled_from([0.02, 0.5]),
    st.booleans(),
    st.integers(0, 2),
)
def test_weighted_sums_equal_the_matrix_product(seed, n, density, is_sparse, way):
    random = np.random.default_rng(seed)
    points, gammas = random.normal(size=(n, 3)), [2.0**-9, 0.25, 0.3, 0.5, 4.0, 1024.0]

    def weights(n_bags):
        held = (random.random((n_bags, n)) < density) | (np.arange(n) == random.integers(n, size=(n_bags, 1)))
        return held * random.random((n_bags, n))

    plain, draws = weights(4), [weights(3), weights(1), weights(5)]
    held, rows = Points(sparse.csr_array(points) if is_sparse else points), [sparse.csr_array(draw) for draw in draws]
    with_plain = way > 0
    distances = Distances.among_all(held) if way == 2 else Distances.for_draws(held, rows, to_all=with_plain)
    found = weighted_sums(distances, sparse.csr_array(plain) if with_plain else None, rows, gammas)
    for draw, block in zip(draws, found, strict=True):
        columns = np.vstack([plain, draw]) if with_plain else draw
        expected = [draw @ rbf_kernel(points, gamma=gamma) @ columns.T for gamma in gammas]
        assert_allclose(block, expected, rtol=1e-9, atol=1e-12)


class Spy:
    """Instances carry their bag's number and label. It checks each fit against the bags that it then scores."""

    fits = 0

    def __init__(self, depth=0):
        self.depth = depth

    def fit(self, bags, y):
        assert sum(len(np.unique(bag[:, 0])) > 1 for bag in bags) >= 8, "there are shuffled bags"
        assert all((bag[:, 1] == label).all() for bag, label in zip(bags, y, strict=True))
        self.seen = set(np.concatenate(bags)[:, 0])
        assert max(self.seen) < 18
        Spy.fits += 1
        return self

    def predict(self, bags):
        assert self.seen.isdisjoint(np.concatenate(bags)[:, 0])
        return np.arange(len(bags)) % 2


def test_no_test_or_validation_instance_enters_a_shuffled_bag(context_of):
    y = np.arange(24) % 2
    bags = Bags.from_list([[[number, label, k] for k in range(4)] for number, label in enumerate(y)])
    method = StudyMethod(f"{__name__}.Spy+SMILe5", "spy", {}, {"depth": [1, 2]})
    context, Spy.fits = context_of(bags, y, outer_split(INNER).train), 0
    search = search_fold(method, "marked", Protocol(), context, INNER, seed=0)
    refit_fold(method, search.choices["auc"], context, outer_split(INNER), seed=1, score_instances=False)
    assert Spy.fits == 2 * 3 + 1


@pytest.mark.parametrize("name", ["NSK+SMILe9", "Level-2+SMILe9", "MI-SVM_I+SMILe9", "SMILeSVM", "NSK+Bagging3"])
def test_other_held_out_bags_do_not_reach_a_score(name, task, context_of):
    """The shared passes see all bags at once. Replacing held-out ones must leave the others' scores as they were."""
    (bags, y), splits = task(), inner_splits(INNER)
    watched, replaced = splits[0].test[0], np.concatenate([splits[0].test[1:], outer_split(INNER).test])
    instances = bags.instances.copy()
    instances[bags.rows_of(replaced)] = np.random.default_rng(1).normal(size=(bags.sizes[replaced].sum(), 3))
    learner = StudyMethod.parse({"name": name, "params": {"tol": 1e-9}}, Path()).learner()
    candidate = {"C": 20.0, "gamma": 0.25} | ({"gamma2": 1.0} if "Level" in name else {})
    scores = [
        learner.cross_validate(context_of(some, y, np.arange(18)), [candidate], splits).scores[0, watched]
        for some in (bags, Bags(instances, bags.offsets))
    ]
    assert_allclose(*scores, atol=1e-6)


def test_models_and_pools_hold_each_instance_once(task, context_of, monkeypatch):
    bags, y = task()
    n_distinct = len(np.unique(bags.instances, axis=0))
    assert len(SMILe("NSK", 200).fit(bags, y).model_.points) <= n_distinct
    assert len(SMILe("Level-2", 200).fit(bags, y).model_.points) <= n_distinct

    fetch, fetched = _Lookup.__getitem__, []
    monkeypatch.setattr(_Lookup, "__getitem__", lambda rows, span: fetched.append(span.stop) or fetch(rows, span))
    for base in ("NSK", "MI-SVM_I"):
        SMILe(base, 20).fit(bags, y).predict(bags)
    assert max(fetched) <= bags.n_instances, "a shuffled bag's features were fetched"


def test_what_a_process_kept_from_other_fits_changes_no_bit(task, context_of):
    (bags, y), split = task(), Split(np.arange(18), np.arange(18, 24))
    smile = make_method("NSK+SMILe6", C=5.0, gamma=0.25)
    smile.train(context_of(*task(1), split.train), split)
    cold = smile.train(context_of(bags, y, split.train), split)[1].scores
    smile.for_many_fits().train(context_of(bags, y, split.train), split)
    assert_array_equal(smile.train(context_of(bags, y, split.train), split)[1].scores, cold)
