"""Plain estimators do the right thing by default, also inside scikit-learn's own tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline

from milpipe import make_method
from milpipe.data.scaling import BagScaler
from milpipe.errors import InputError
from milpipe.kernels import EMDKernel, SetKernel
from milpipe.learners import MISVM, SIL, BagPooler, CalibratedClassifier, KernelSVC


def task(seed=0, n_bags=40, sizes=(5, 12), shift=3.0, spread=0.3):
    """Bags of Gaussian noise. Each positive one holds two instances from a distant cluster."""
    random = np.random.default_rng(seed)
    y = np.arange(n_bags) % 2
    bags = [random.normal(size=(random.integers(*sizes), 6)) for _ in y]
    for bag in bags[1::2]:
        bag[:2] = shift + spread * random.normal(size=(2, 6))
    return bags, y


@pytest.mark.parametrize(
    "estimator",
    [make_pipeline(BagScaler(), KernelSVC()), make_pipeline(BagPooler(), LogisticRegression())],
    ids=["scaler", "pooler"],
)
def test_a_pipeline_refuses_columns_in_another_order(estimator):
    bags, y = task()
    frames = [pd.DataFrame(bag, columns=list("abcdef")) for bag in bags]
    assert estimator.fit(frames, y).feature_names_in_.tolist() == list("abcdef")
    with pytest.raises(ValueError, match="same order"):
        estimator.predict([frame[list("fedcba")] for frame in frames])


def test_feature_names_follow_scikit_learn():
    bags, y = task()
    frames = [pd.DataFrame(bag, columns=list("abcdef")) for bag in bags]
    with pytest.raises(InputError, match=r"(?s)Bag '3'.*same order"):
        KernelSVC().fit([*frames[:3], frames[3][list("fedcba")], *frames[4:]], y)
    model = KernelSVC().fit(frames, y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(bags)
    assert not hasattr(model.fit(bags, y), "feature_names_in_")


@pytest.mark.parametrize("negative, positive", [("inactive", "active"), ("a", "b"), (2, 1), (1, 2), (1, 0), (-1, 1)])
def test_naming_both_classes_survives_encoding(negative, positive):
    bags, y = task(shift=1.5)
    labels = np.array([negative, positive])[y]
    estimator = MISVM(pos_label={"positive": positive, "negative": negative})
    halves = [(np.arange(20), np.arange(20, 40)), (np.arange(20, 40), np.arange(20))]

    expected = cross_val_predict(MISVM(), bags, y, cv=halves, method="decision_function")
    found = cross_val_predict(estimator, bags, labels, cv=halves, method="decision_function")
    assert_allclose(found, expected if positive > negative else -expected)

    expected = np.array([negative, positive])[MISVM().fit(bags, y).predict(bags)]
    assert_array_equal(VotingClassifier([("only", estimator)]).fit(bags, labels).predict(bags), expected)
    assert_array_equal(estimator.fit(bags, labels).predict(bags), expected)
    assert estimator.pos_label_ == positive


def test_a_label_that_was_encoded_away_points_to_the_remedy():
    bags, y = task()
    with pytest.raises(InputError, match=r"pos_label=\{'positive': 'active', 'negative': \.\.\.\}"):
        VotingClassifier([("only", MISVM(pos_label="active"))]).fit(bags, np.array(["inactive", "active"])[y])
    with pytest.raises(InputError, match="must name a 'positive' and a 'negative' class"):
        MISVM(pos_label={"positive": 1}).fit(bags, y)
    with pytest.raises(InputError, match="There is no class 'c'"):
        MISVM(pos_label={"positive": "a", "negative": "c"}).fit(bags, np.array(["a", "b"])[y])


@pytest.mark.filterwarnings("ignore:The model gives")
@pytest.mark.parametrize("name", ["SIL", "SIL+Bagging3"])
def test_a_tuned_threshold_labels_well_where_zero_does_not(name):
    (bags, y), (new_bags, new_y) = (task(seed, n_bags=80, sizes=(15, 25), spread=0.5) for seed in (0, 1))
    tuned, plain = (make_method(name, **params).fit(bags, y) for params in ({}, {"tune_threshold": False}))
    assert tuned.score(new_bags, new_y) > 0.75 > 0.6 > plain.score(new_bags, new_y)
    assert_allclose(tuned.decision_function(new_bags) + tuned.threshold_, plain.decision_function(new_bags))


def test_each_label_has_a_threshold_that_its_instances_share():
    bags, y = task()
    model = SIL().fit(bags, np.column_stack([y, np.arange(len(y)) % 4 == 1]))
    assert model.threshold_.shape == (2,) and model.threshold_.all()
    assert_allclose([scores.max(axis=0) for scores in model.instance_scores(bags)], model.decision_function(bags))


def test_too_few_bags_to_tune_on_keep_the_threshold_at_zero():
    assert SIL().fit(*task(n_bags=3)).threshold_ == 0


def test_identical_bags_share_an_inner_fold():
    """With a copy of each bag to train on, a narrow kernel would seem to predict coin tosses."""
    random = np.random.default_rng(0)
    bags, y = [random.normal(size=(3, 6)) for _ in range(60)], random.permutation(60) % 2
    twice = bags + [bag[::-1] for bag in bags], np.tile(y, 2)
    estimator = CalibratedClassifier(KernelSVC(SetKernel(gamma=1.0)))
    found = estimator.fit(*twice).predict_proba(bags)
    assert_allclose(found, estimator.fit(*twice, groups=np.tile(np.arange(60), 2)).predict_proba(bags))
    assert np.median(found.max(axis=1)) < 0.9


def test_the_default_kernel_takes_parameters():
    assert KernelSVC().set_params(kernel__gamma=1).kernel.get_params() == SetKernel(gamma=1).get_params()
    assert isinstance(KernelSVC("EMD").set_params(kernel__gamma=1).kernel, EMDKernel)
    search = GridSearchCV(KernelSVC(), {"kernel__gamma": [0.1, 1e4]}, cv=2, scoring="roc_auc").fit(*task())
    assert search.best_params_ == {"kernel__gamma": 0.1}


def test_box_sees_a_cluster_at_the_edge_of_the_data():
    bags, y = task(1, n_bags=24)
    assert roc_auc_score(y, make_method("Box").fit(*task(0, n_bags=24)).decision_function(bags)) > 0.95
