"""What users and sweeps rely on, beyond the contract that all estimators keep."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline

from milpipe import load_dataset, make_method
from milpipe.bags import Bags
from milpipe.data.scaling import BagScaler
from milpipe.errors import InputError
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners import SIL
from milpipe.learners.context import Context
from milpipe.selection.split import Split
from milpipe.testing import check_estimator

pytestmark = pytest.mark.filterwarnings("ignore:The model gives every training bag one class")
METHODS = [
    *("SIL", "mi-SVM", "MI-SVM", "MI-SVM_I", "MICA", "MissSVM", "sMIL", "stMIL", "sbMIL", "I-KI-SVM", "B-KI-SVM"),
    *("OneSided-SIL", "OneSided-stump"),
]
LOGISTIC = "sklearn.linear_model.LogisticRegression"


def context_of(bags, y, train):
    signs = np.where(np.isin(np.arange(len(y)), train), 2.0 * y - 1, 0)
    return Context(Geometry(Bags.from_list(bags), train), signs, np.array([0, 1]), np.ones(len(y)))


# No single feature tells musks apart, so a stump cannot.
@pytest.mark.parametrize(
    ("name", "dataset"),
    [(name, "mi-gen") for name in METHODS] + [(name, "musk1") for name in METHODS if name != "OneSided-stump"],
)
def test_defaults_clearly_beat_chance(name, dataset):
    data, folds = load_dataset(dataset), StratifiedKFold(5, shuffle=True, random_state=0)
    model = make_pipeline(BagScaler(), make_method(name))
    found = cross_validate(model, data.bags, data.y, cv=folds, scoring=["roc_auc", "balanced_accuracy"])
    assert found["test_roc_auc"].mean() > 0.75
    assert found["test_balanced_accuracy"].mean() > 0.6


@pytest.mark.parametrize("name", METHODS)
def test_held_out_bags_change_nothing(name, noisy_bags):
    bags, y = noisy_bags(0, n_bags=30)
    train, results = np.arange(30)[np.arange(30) % 5 > 0], []
    for other in (bags, [bag if place % 5 else np.vstack([bags[-1], 9 * bag]) for place, bag in enumerate(bags)]):
        context, learner = context_of(other, y, train), make_method(name)
        (candidate,) = learner.resolve(context, [{"restarts": 2} if hasattr(learner, "restarts") else {}])
        model, _ = learner._configured(candidate).train(context, Split(train, np.arange(0, 30, 5)))
        searched = learner.cross_validate(context, [candidate], [Split(train[:16], train[16:])])
        results.append(np.concatenate([model.bag_scores(Bags.from_list(bags)), searched.scores[0]]))
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("SIL", {"estimator": LOGISTIC}),
        ("SIL", {"estimator": RandomForestClassifier(5)}),
        ("OneSided-SIL", {"estimator": LOGISTIC}),
        ("mi-SVM", {"restarts": 2}),
        ("MI-SVM", {"start": "centroid"}),
        ("MICA", {"kernel": "poly", "degree": 2}),
    ],
)
def test_variants_keep_the_contract(name, params):
    check_estimator(make_method(name, **params))


def test_sil_around_a_classifier_is_that_classifier_on_instances(noisy_bags):
    bags, y = noisy_bags(0)
    instances, labels = np.concatenate(bags), np.repeat(y, [len(bag) for bag in bags])
    expected = LogisticRegression(C=0.2).fit(instances, labels).decision_function(instances)
    for model in (
        make_method("SIL", estimator=LOGISTIC, estimator__C=0.2),
        SIL(estimator=LogisticRegression(C=0.2)),
        SIL()._configured({"estimator": LOGISTIC, "estimator__C": 0.2}),
        GridSearchCV(SIL(estimator=LOGISTIC), {"estimator__C": [0.2]}, cv=2).fit(bags, y).best_estimator_,
    ):
        assert_allclose(np.concatenate(model.fit(bags, y).instance_scores(bags)) + model.threshold_, expected)


def test_a_search_may_mix_the_svm_with_other_classifiers(noisy_bags):
    bags, y = noisy_bags(0, n_bags=20)
    train, test = np.arange(14), np.arange(14, 20)
    context, learner = context_of(bags, y, train), SIL()
    candidates = learner.resolve(context, [{"estimator": None}, {"estimator": LOGISTIC, "estimator__C": 3}])
    found = learner.cross_validate(context, candidates, [Split(train, test)]).scores[:, test]
    models = (SIL(estimator=estimator, tune_threshold=False) for estimator in (None, LogisticRegression(C=3)))
    assert_allclose(found, [model.fit(bags[:14], y[:14]).decision_function(bags[14:]) for model in models])
    assert learner.estimator is None


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("SIL", {"estimator": "sklearn.nowhere.Forest"}, "Cannot make the estimator"),
        ("SIL", {"estimator": "sklearn.linear_model.Ridge"}, "must be a scikit-learn classifier"),
        ("SIL", {"estimator": LOGISTIC, "C": 3}, "set estimator__C"),
        ("SIL", {"estimator": LOGISTIC, "estimator__depth": 3}, "Invalid parameter 'depth'"),
        ("SIL", {"estimator__C": 3}, "need an estimator"),
        ("SIL", {"estimator": "sklearn.neighbors.KNeighborsClassifier", "class_weight": {1: 2}}, "takes no weights"),
        ("MI-SVM", {"start": "middle"}, "start"),
        ("sbMIL", {"eta": 1.5}, "eta must be"),
        ("sMIL", {"pooling": "sum"}, "pooling"),
        ("mi-SVM", {"restarts": -1}, "restarts must be"),
        ("MICA", {"random_state": "a"}, "random_state must be"),
        ("MICA", {"kernel": "poly", "coef0": "one"}, "coef0 must be"),
        ("B-KI-SVM", {"positive_cost": 0}, "positive_cost must be"),
    ],
)
def test_bad_parameters_are_named(name, params, message, noisy_bags):
    with pytest.raises(InputError, match=message):
        make_method(name, **params).fit(*noisy_bags(0))


@pytest.mark.parametrize("params", [{}, {"kernel": "linear"}, {"estimator": LOGISTIC}])
def test_one_sided_sil_sits_on_its_highest_negative(params, noisy_bags):
    bags, y = noisy_bags(3, n_bags=30)
    model = make_method("OneSided-SIL", **params).fit(bags, y)
    assert -1e-6 < max(model.decision_function([bag])[0] for bag in bags[::2]) < 0
    assert model.predict(bags[1::2]).any()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), form=st.sampled_from([np.asarray, sparse.csr_array]))
def test_no_stump_accepts_more(seed, form):
    random = np.random.default_rng(seed)
    negatives, positives = random.integers(-2, 3, (2, 4)), random.integers(-3, 4, (12, 4))
    bags = [form(negatives), form(positives)]
    rejected, accepted = make_method("OneSided-stump").fit(bags, [0, 1]).instance_scores(bags)
    assert (rejected <= 0).all()
    counts = [(sign * positives > (sign * negatives).max(axis=0)).sum(axis=0) for sign in (1, -1)]
    assert (accepted > 0).sum() == np.max(counts)


@pytest.mark.parametrize("name", ["MI-SVM", "MI-SVM_I", "MICA", "MissSVM"])
@pytest.mark.parametrize("most_for_means", [8000, 200])
def test_key_instances_are_the_planted_ones(name, most_for_means, monkeypatch):
    """From centroids, the witness methods would settle on background instances here."""
    monkeypatch.setattr("milpipe.learners.instance.witness_svm._MOST_FOR_MEANS", most_for_means)
    random, y = np.random.default_rng(0), np.arange(40) % 2
    bags, planted = random.normal(size=(40, 10, 10)), random.integers(0, 10, 40)
    bags[np.arange(40), planted] += 3 * y[:, None]
    assert_array_equal(make_method(name).fit(bags[:30], y[:30]).key_instances(bags[31::2]), planted[31::2])


def test_the_centroid_start_is_an_svm_on_centroids(noisy_bags):
    bags, y = noisy_bags(0)
    averaged = [bag.mean(axis=0, keepdims=True) if label else bag for bag, label in zip(bags, y, strict=True)]
    first_round = make_method("MI-SVM", gamma=0.5, tol=1e-9, start="centroid", max_rounds=1).fit(bags, y)
    expected = make_method("MI-SVM", gamma=0.5, tol=1e-9).fit(averaged, y)
    assert_allclose(first_round.decision_function(bags), expected.decision_function(bags), atol=1e-6)
