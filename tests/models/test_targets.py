"""Many classes, many labels and regression, against scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone, is_regressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

from milpipe import BagScaler, Dataset, InputError, make_method
from milpipe.data.targets import Target
from milpipe.kernels import SetKernel
from milpipe.kernels.tables.base import Table
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners import CalibratedClassifier, KernelRidge, KernelSVC, KernelSVR
from milpipe.learners.context import Context
from milpipe.learners.meta.calibration import Calibration
from milpipe.selection.folds import inner_folds
from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions, Split
from milpipe.selection.thresholds import best_thresholds
from milpipe.testing import check_estimator

SEEDS = st.integers(0, 2**32)


@settings(max_examples=10)
@given(SEEDS)
def test_metrics_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    y, scores = np.append(np.arange(3), random.integers(3, size=12)), random.normal(size=(3, 15))
    truth, top, above = y == np.arange(3)[:, None], scores.argmax(axis=0), scores.T > 0
    expected = {
        ("multiclass", "accuracy"): metrics.accuracy_score(y, top),
        ("multiclass", "balanced_accuracy"): metrics.balanced_accuracy_score(y, top),
        ("multiclass", "f1"): metrics.f1_score(y, top, average="macro"),
        ("multiclass", "mcc"): metrics.matthews_corrcoef(y, top),
        ("multiclass", "auc"): metrics.roc_auc_score(truth.T, scores.T),
        ("multilabel", "accuracy"): 1 - metrics.hamming_loss(truth.T, above),
        ("multilabel", "f1"): metrics.f1_score(truth.T, above, average="macro"),
        ("regression", "r2"): metrics.r2_score(y, scores[0]),
        ("regression", "mae"): metrics.mean_absolute_error(y, scores[0]),
        ("regression", "rmse"): metrics.root_mean_squared_error(y, scores[0]),
    }
    for (target, metric), value in expected.items():
        labels, own = (y, scores[0]) if target == "regression" else (truth, scores)
        assert_allclose(measure(metric, labels, Decisions.of(target, np.array([own, own])), target), value, atol=1e-12)


@given(SEEDS, st.sampled_from(["accuracy", "balanced_accuracy", "f1", "mcc"]))
def test_no_cut_beats_the_tuned_threshold(seed, metric):
    random = np.random.default_rng(seed)
    truth, scores = np.append([True, False], random.random(20) < 0.2), random.normal(size=(2, 22)).round(1)
    for row, cut in zip(scores, best_thresholds(metric, truth, scores), strict=True):
        every = measure(metric, truth, Decisions.at_zero(row - np.unique(row)[:-1, None]))
        assert measure(metric, truth, Decisions.at_zero(row - cut)) == pytest.approx(every.max())


@pytest.mark.parametrize("target", ["multiclass", "multilabel", "regression"])
def test_folds_are_stratified_and_keep_groups_whole(toy, target):
    truth = Target.of_dataset(toy.dataset(target)).encode(toy.labels[target], 48)
    for train, test in inner_folds(target, truth, toy.groups, np.arange(3, 48), 5, seed=0):
        assert not set(toy.groups[train]) & set(toy.groups[test]) and len(train) + len(test) == 45
    for _, test in inner_folds(target, truth, None, np.arange(48), 4, seed=0):
        assert_allclose(truth[..., test].mean(axis=-1), truth.mean(axis=-1), atol=0.25 * truth.std())


@pytest.mark.parametrize(
    ("values", "keys", "expected"),
    [
        ([0, 1], {}, "binary"),
        (["a", "b", "c"], {}, "multiclass"),
        ([0.5, 1, 2], {}, "regression"),
        ([1, 2, 3], {"target": "regression"}, "regression"),
        ([1, 2, 3], {"columns": {"label": ("Class",)}}, "multiclass"),
        ([[0, 1], [1, 1]], {}, "multilabel"),
    ],
)
def test_evident_targets(toy, values, keys, expected):
    y = np.array(values * (48 // len(values)))
    target = Target.of_dataset(Dataset(toy.bags, y, **keys))
    assert target.kind == expected
    assert_array_equal(target.decode(target.encode(y, 48)), y)


@pytest.mark.parametrize(
    ("values", "keys", "message"),
    [
        ([1, 2, 3], {}, "classes or quantities. Set target="),
        (["a", "b", "c"], {"positive": "a"}, "positive= needs two classes"),
        (["a", "b", "c"], {"target": "binary"}, "3 classes"),
        (["1.5", ">10", "3"], {"target": "regression"}, ">10"),
        ([[0.5, 1], [2, 1]], {}, "choose one column"),
        ([0, 1], {"target": "multilabel"}, "one label column"),
    ],
)
def test_unclear_targets(toy, values, keys, message):
    y = np.array(values * (48 // len(values)))
    with pytest.raises(InputError, match=message):
        Target.of_dataset(Dataset(toy.bags, y, **keys)).encode(y, 48)


@pytest.mark.parametrize("target", ["multiclass", "multilabel"])
def test_one_vs_rest_matches_scikit_learn(toy, target):
    kernel, y, options = SetKernel(0.2), toy.labels[target], {"C": 3, "tol": 1e-8, "class_weight": "balanced"}
    ours = KernelSVC(kernel, **options).fit(toy.bags[:36], y[:36])
    theirs = OneVsRestClassifier(SVC(kernel="precomputed", **options)).fit(kernel(toy.bags[:36]), y[:36])
    gram = kernel(toy.bags[36:], toy.bags[:36])
    assert_allclose(ours.decision_function(toy.bags[36:]), theirs.decision_function(gram), atol=1e-5)
    assert_array_equal(ours.predict(toy.bags[36:]), theirs.predict(gram))


@pytest.mark.parametrize("method", ["NSK", "MInD", "MI-SVM"])
def test_each_class_gets_the_model_of_a_binary_fit(toy, method):
    y = toy.labels["multiclass"]
    model = make_method(method, class_weight={"b": 4}).fit(toy.bags, y)
    for column, (name, weight) in enumerate({"b": 4, "c": 1}.items()):
        alone = make_method(method, class_weight={True: weight}).fit(toy.bags, y == name)
        assert_allclose(model.decision_function(toy.bags)[:, column], alone.decision_function(toy.bags), atol=1e-9)
        assert_array_equal(model.key_instances(toy.bags)[:, column], alone.key_instances(toy.bags))


@pytest.mark.parametrize("method", ["EMD", "MInD"])
def test_all_classes_share_one_table(toy, monkeypatch, method):
    calls, between = [], Table.between
    monkeypatch.setattr(Table, "between", lambda *arguments: calls.append(1) or between(*arguments))
    make_method(method).fit(toy.bags, toy.kinds)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("learner", "target"),
    [
        (KernelSVC(tol=1e-8), "multilabel"),
        (make_method("MInD", tol=1e-8), "multilabel"),
        (KernelSVR(tol=1e-8), "regression"),
        (KernelRidge(), "regression"),
    ],
)
def test_a_search_gives_what_single_fits_give(toy, learner, target):
    y = toy.labels[target]
    if target == "multilabel":  # with a label that only validation bags have
        y = np.column_stack([y, np.arange(48) == 35])
    kind = Target.of_dataset(Dataset(toy.bags, y))
    context = Context.of(Geometry(toy.bags, np.arange(40)), kind, kind.encode(y, 48))
    assert not np.nan_to_num(context.outputs[:, 40:]).any(), "held-out labels must be hidden"
    learner, split = learner.for_target(target), Split(np.arange(30), np.arange(30, 40))
    name = "alpha" if isinstance(learner, KernelRidge) else "C"
    candidates = learner.resolve(context, [{name: "auto*10"}, {name: "auto"}])
    for candidate, scores in zip(candidates, learner.cross_validate(context, candidates, [split]).scores, strict=True):
        model, decisions = learner._configured(candidate).train(context, split)
        assert_allclose(scores[..., split.test], decisions.scores, atol=1e-4)
        assert_allclose(model.bag_scores(toy.bags[split.test]), decisions.scores, atol=1e-8)


@pytest.mark.parametrize("solver", ["smo", "cvxopt"])
@pytest.mark.parametrize(("cost", "epsilon"), [(30, 0), (1000, 5)])
def test_svr_matches_scikit_learn(toy, solver, cost, epsilon):
    kernel, y, weights = SetKernel(0.2), toy.labels["regression"][:36], 1 + np.arange(36) % 3
    ours = KernelSVR(kernel, cost, epsilon=epsilon, tol=1e-8, solver=solver).fit(toy.bags[:36], y, weights)
    theirs = SVR(kernel="precomputed", C=cost, epsilon=epsilon, tol=1e-8).fit(kernel(toy.bags[:36]), y, weights)
    assert_allclose(ours.predict(toy.bags[36:]), theirs.predict(kernel(toy.bags[36:], toy.bags[:36])), atol=0.02)


def test_ridge_on_the_linear_set_kernel_is_ridge_on_the_means(toy):
    y, weights, means = toy.labels["regression"] + toy.kinds, 1 + np.arange(48) % 3, [b.mean(axis=0) for b in toy.list]
    ours = KernelRidge(SetKernel(instance_kernel="linear"), alpha=2).fit(toy.bags, y, weights)
    assert_allclose(ours.predict(toy.bags), Ridge(alpha=2).fit(means, y, weights).predict(means))


@pytest.mark.parametrize("regressor", [KernelSVR(), KernelRidge("EMD")], ids=["svr", "ridge"])
def test_regressors_follow_the_targets_units_and_scikit_learn(toy, regressor):
    y = toy.labels["regression"]
    estimates = clone(regressor).fit(toy.list, y).predict(toy.list)
    assert_allclose(clone(regressor).fit(toy.list, y * 1e-9).predict(toy.list), estimates * 1e-9, rtol=1e-4)
    assert_allclose(clone(regressor).fit(toy.list, np.full(48, 7.0)).predict(toy.list), 7)
    pipeline = make_pipeline(BagScaler(), regressor)
    search = GridSearchCV(
        pipeline, {f"{pipeline.steps[1][0]}__kernel__gamma": [1e3, "auto"]}, cv=3, error_score="raise"
    )
    assert is_regressor(regressor) and search.fit(toy.list, y).best_score_ > 0.4
    with pytest.raises(InputError, match="bag 3"):
        clone(regressor).fit(toy.list, np.where(np.arange(48) == 3, np.inf, y))


def test_a_classifier_refuses_real_values(toy):
    with pytest.raises(InputError, match="KernelSVR"):
        KernelSVC().fit(toy.bags, toy.labels["regression"])


def test_calibration_recovers_known_probabilities():
    random = np.random.default_rng(0)
    scores = random.normal(size=(3, 20_000))
    found = Calibration.of("binary", random.logistic(size=20_000) < 2 * scores[0] - 1, scores[0])
    assert_allclose([found.slope, found.offset], [2, -1], atol=0.08)
    winners = (2 * scores + random.gumbel(size=scores.shape)).argmax(axis=0)
    assert_allclose(Calibration.of("multiclass", winners == np.arange(3)[:, None], scores).slope, 2, atol=0.08)


def test_the_calibrated_classifier_keeps_the_contract():
    check_estimator(CalibratedClassifier())


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["ours", "pipeline"])
def test_probabilities_are_out_of_fold_and_respect_groups(toy, wrap):
    """Each bag comes three times, with a label that is noise. Only a leak between the copies could give confidence."""
    copies, groups = [bag for bag in toy.list for _ in range(3)], np.arange(144) // 3
    y = np.random.default_rng(1).permutation(48)[groups] % 2
    model = CalibratedClassifier(wrap(KernelSVC(SetKernel(50.0), C=100)))
    assert np.ptp(model.fit(copies, y).predict_proba(copies)[:, 1]) < 0.5, "identical bags share a fold"
    copies = [bag + 1e-6 * at for at, bag in enumerate(copies)]
    assert np.ptp(model.fit(copies, y).predict_proba(copies)[:, 1]) > 0.8
    model.fit(copies, y, groups=groups)
    unseen = [bag + 0.5 for bag in toy.list]
    assert np.abs(model.predict_proba(unseen) - 0.5).mean() < 0.1
    assert np.ptp(model.predict_proba(copies)[:, 1]) < 0.5


@pytest.mark.parametrize("target", ["binary", "multiclass", "multilabel"])
def test_probabilities_agree_with_predictions(toy, target):
    inner = make_method("MI-SVM", pos_label="active" if target == "binary" else None)
    model = CalibratedClassifier(inner).fit(toy.bags, toy.labels[target])
    found = model.predict_proba(toy.bags)
    assert_array_equal(
        model.predict(toy.bags), found > 0.5 if target == "multilabel" else model.classes_[found.argmax(1)]
    )
    assert model.score(toy.bags, toy.labels[target]) > 0.85
    assert target == "multilabel" or np.allclose(found.sum(axis=1), 1)


def test_class_weights_leave_held_out_bags_alone(toy):
    target = Target.of_dataset(toy.dataset("multiclass"))
    context = Context.of(Geometry(toy.bags, np.arange(4)), target, target.encode(toy.labels["multiclass"], 48))
    assert_allclose(context.weighted("balanced").sample_weight, [2 / 3, 4 / 3, 4 / 3, 2 / 3, *[1] * 44])
    labels = replace(context, target="multilabel").weighted({1: 5})
    assert_allclose(labels.output(0).sample_weight[:5], [1, 5, 1, 1, 1])
