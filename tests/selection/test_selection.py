import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

from milpipe import InputError
from milpipe.selection.candidates import candidates_from
from milpipe.selection.folds import nested_folds
from milpipe.selection.metrics import METRICS, measure
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import Decisions, inner_splits, outer_split
from milpipe.selection.thresholds import best_thresholds

ORACLES = {
    "accuracy": lambda y, scores: metrics.accuracy_score(y, scores > 0),
    "balanced_accuracy": lambda y, scores: metrics.balanced_accuracy_score(y, scores > 0),
    "auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "f1": lambda y, scores: metrics.f1_score(y, scores > 0),
    "mcc": lambda y, scores: metrics.matthews_corrcoef(y, scores > 0),
}


@pytest.mark.parametrize("metric", METRICS)
@given(st.integers(0, 2**32), st.integers(0, 30), st.sampled_from([0, 1, 100]))
def test_metrics_match_scikit_learn_with_ties(metric, seed, n, resolution):
    random = np.random.default_rng(seed)
    truth = np.append([True, False], random.random(n) < 0.3)
    scores = np.round(random.normal(size=(2, n + 2)) * resolution)
    expected = [ORACLES[metric](truth, row) for row in scores]
    assert_allclose(measure(metric, truth, Decisions.at_zero(scores)), expected, atol=1e-12)


@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"accuracy"}))
def test_a_metric_without_positives_is_undefined(metric):
    assert np.isnan(measure(metric, np.zeros(3, bool), Decisions.at_zero(np.array([1.0, -1, 2]))))


def folds_of(positive, groups=None, split=None, name="data", **protocol):
    return nested_folds(name, np.array(positive, bool), groups, split, Protocol.parse(protocol))


@given(st.integers(0, 1000), st.booleans())
def test_folds_partition_the_bags_and_keep_groups_whole(seed, grouped):
    random = np.random.default_rng(seed)
    positive, groups = random.permutation(80) < 30, random.integers(30, size=80) if grouped else None
    folds = folds_of(positive, groups, seed=seed, folds={"outer": 5, "inner": 3, "repeats": 2})
    tests = [outer_split(fold.inner).test for fold in folds]
    assert sorted(np.concatenate(tests[:5])) == sorted(np.concatenate(tests[5:])) == list(range(80))
    assert tests[0].tolist() != tests[5].tolist()
    for fold, test in zip(folds, tests, strict=True):
        units = groups if grouped else np.arange(80)
        assert grouped or positive[test].sum() == 6
        for train, validation in inner_splits(fold.inner):
            assert len(train) + len(validation) + len(test) == 80
            assert sum(len(set(units[part])) for part in (train, validation, test)) == len(set(units))


def test_a_users_split_is_kept():
    positive = np.arange(44) % 2
    (fold,) = folds_of(positive, split=np.array(["train"] * 40 + ["test"] * 4))
    assert outer_split(fold.inner).test.tolist() == [40, 41, 42, 43]
    numbered = folds_of(positive, split=(np.arange(44) // 4 + 1).astype(str))
    assert [outer_split(fold.inner).test[0] for fold in numbered] == list(range(0, 44, 4))


def test_leave_one_out_needs_pooling():
    assert len(folds_of(np.arange(12) % 2, aggregate="pooled", folds={"outer": 12, "inner": 11})) == 12
    with pytest.raises(InputError, match=r"Too few bags for 12 outer folds.*aggregate: pooled"):
        folds_of(np.arange(12) % 2, folds=12)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"groups": np.arange(20) // 5}, "Too few groups for 10 outer folds"),
        ({"folds": {"outer": 2, "inner": 6}}, "Too few bags for 6 inner folds"),
        ({"split": np.array(["train", "test", "valid", "train"] * 5)}, "'train' and 'test'"),
        ({"split": np.repeat(["train", "test"], 10), "groups": np.arange(20) // 3}, "Group '3' has bags on both sides"),
    ],
)
def test_impossible_folds_name_their_cause(keys, message):
    with pytest.raises(InputError, match=message):
        folds_of(np.arange(20) % 2, **keys)


def test_grids():
    def values(axis, rungs=()):
        return [candidate["x"] for candidate in candidates_from({"x": axis}, rungs, None, 0)]

    assert values({"log": [1e-3, 1e5]}) == [1e-3, 1e-2, 0.1, 1, 10, 100, 1e3, 1e4, 1e5]
    assert values({"log": [1e-6, 10]}, rungs=["x"]) == [2.0**power for power in range(-20, 4)]
    assert values({"uniform": [0, 1], "steps": 3}) == [0, 0.5, 1]
    assert values([0.3, 0.1, 0.3], rungs=["x"]) == [0.3, 0.1]
    assert values("rbf") == ["rbf"]


def test_random_search_is_seeded_distinct_and_snaps_to_rungs():
    space = {"gamma": {"log": [1e-6, 10]}, "C": {"log": [0.01, 100]}, "kind": ["a", "b"]}
    drawn = candidates_from(space, ["gamma"], 50, seed=1)
    assert drawn == candidates_from(dict(reversed(space.items())), ["gamma"], 50, seed=1)
    assert drawn != candidates_from(space, ["gamma"], 50, seed=2)
    assert all(np.log2(candidate["gamma"]) % 1 == 0 and 0.01 <= candidate["C"] <= 100 for candidate in drawn)
    assert len(candidates_from({"kind": ["a", "b"]}, [], 50, seed=1)) == 2


@pytest.mark.parametrize(
    "axis", [[], {"log": [0, 1]}, {"log": [2, 1]}, {"lgo": [1, 2]}, {"log": [1, 2], "steps": 10**9}]
)
def test_bad_ranges(axis):
    with pytest.raises(InputError):
        candidates_from({"x": axis}, [], None, 0)


def test_a_weighted_bag_counts_as_that_many_copies_for_a_threshold():
    random = np.random.default_rng(0)
    truth, counts = random.random(40) < 0.4, random.integers(1, 6, size=40)
    scores = random.normal(size=(20, 40)) + truth
    copied = best_thresholds("accuracy", truth.repeat(counts), scores.repeat(counts, axis=1))
    assert (best_thresholds("accuracy", truth, scores, counts) == copied).all()
