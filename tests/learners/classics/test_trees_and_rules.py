"""Bins, MITI, RELIC, RIPPER-MI and MI-Boosting."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize_scalar
from sklearn.tree import DecisionTreeClassifier

from milpipe import load_dataset, make_method
from milpipe.errors import InputError
from milpipe.learners.classics.trees.bins import Binned, weight_below
from milpipe.learners.classics.trees.ripper import _Cover


@given(st.integers(0, 1000), st.sampled_from([2, 5, 128]), st.booleans())
def test_the_weight_below_every_cut(noise, seed, max_bins, in_csr):
    bags, is_positive, weights = noise(seed, zeros=0.5)
    x, is_positive, weights = bags.instances, is_positive[bags.owners], weights[bags.owners]
    binned = Binned.of(sparse.csr_array(x) if in_csr else x, np.arange(20), max_bins)
    rows = np.arange(5, len(x))
    passes = x[rows][:, binned.features] <= binned.thresholds
    expected = [(weights * (is_positive == side))[rows] @ passes for side in (False, True)]
    assert_allclose(weight_below(binned.codes, rows, is_positive, weights), expected, atol=1e-12)
    assert np.bincount(binned.features).max() <= max_bins


def test_wide_data_with_constant_features_passes_each_cut_as_its_values_do():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 900)) * (random.random((60, 900)) < np.linspace(0, 1, 900))
    x[:, 5], x[0, 6:] = 3, 1
    binned, rows, is_positive = Binned.of(x, np.arange(60), 128), np.arange(60), np.arange(60) % 3 == 0
    passes = x[:, binned.features] <= binned.thresholds
    assert set(binned.features) == set(np.flatnonzero(np.ptp(x, axis=0))) and passes.shape[1] > 2**14
    assert_array_equal(weight_below(binned.codes, rows, is_positive, np.ones(60))[1], passes[is_positive].sum(axis=0))
    for cut in range(0, passes.shape[1], 97):
        assert_array_equal(binned.passes(cut, rows), passes[:, cut])


def test_held_out_rows_do_not_move_the_thresholds(noise):
    x = noise().bags.instances
    assert_array_equal(Binned.of(x, np.arange(20), 8).thresholds, Binned.of(x[:20], np.arange(20), 8).thresholds)


def test_neighbouring_floats_can_be_told_apart():
    bags = [[[1.0]], [[np.nextafter(1, 2)]]] * 3
    assert make_method("MITI").fit(bags, [0, 1] * 3).predict(bags[:2]).tolist() == [0, 1]


def test_miti_stops_explaining_a_bag_once_it_is_covered():
    # 9 is in every positive bag. 5 is in some, and in no negative one, so an ordinary tree would accept it too.
    bags = [[[9.0], [5.0]]] * 2 + [[[9.0], [0.0]]] * 4 + [[[0.0], [7.0]]] * 6
    model = make_method("MITI", k=5).fit(bags, [1] * 6 + [0] * 6)
    assert model.predict([[[9.0]], [[5.0]], [[7.0]], [[0.0], [9.0]]]).tolist() == [1, 0, 0, 1]
    assert model.decision_function([[[9.0]]])[0] == pytest.approx(6 / (6 + 5))


def test_miti_fits_any_labels_of_distinct_instances(noise):
    bags, y, _ = noise()
    assert_array_equal(make_method("MITI").fit(bags, y).predict(bags), y)


def test_relic_is_an_entropy_tree_on_the_bags_extremes(noise):
    bags, y, weights = noise(n_bags=100)
    extremes = [np.append(bag.max(axis=0), bag.min(axis=0)) for bag in bags]
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=2, random_state=0).fit(extremes, y, weights)
    model = make_method("RELIC", max_depth=2, min_leaf=0.01).fit(bags, y, weights)
    assert_array_equal(model.predict(bags), tree.predict(extremes))
    leaves = [model.model_.tree.leaves(np.array(extremes)), tree.apply(extremes)]
    assert len(np.unique(leaves, axis=1).T) == tree.get_n_leaves()


@given(st.integers(0, 1000))
def test_a_rules_next_condition_has_the_best_foil_gain_in_bags(noise, seed):
    bags, is_positive, weights = noise(seed, n_bags=10, zeros=0.4)
    rows = np.arange(bags.n_instances)
    binned = Binned.of(bags.instances, rows, 128)

    def gain(cut, is_above):
        meets = (bags.instances[:, binned.features[cut]] > binned.thresholds[cut]) == is_above
        covered = weights * np.logical_or.reduceat(meets, bags.offsets[:-1])
        positive, before = covered[is_positive].sum(), weights[is_positive].sum() / weights.sum()
        return positive and positive * np.log(positive / covered.sum() / before)

    found = _Cover(binned, bags.owners, is_positive, weights).best_condition(rows)
    best = max(gain(cut, is_above) for cut in range(len(binned.features)) for is_above in (False, True))
    assert (gain(*found) if found else 0) == pytest.approx(best)


def test_one_instance_must_meet_a_whole_rule_but_not_a_whole_relic_branch():
    together, apart = [[1.0, 1.0], [0.0, 0.0]], [[1.0, 0.0], [0.0, 1.0]]
    bags, y = [together] * 6 + [[[1.0, 0.0], [0.0, 0.0]], [[0.0, 1.0], [0.0, 0.0]]] * 3, [1] * 6 + [0] * 6
    rules, tree = (make_method(name).fit(bags, y) for name in ("RIPPER-MI", "RELIC"))
    assert rules.predict([together, apart]).tolist() == [1, 0]
    assert tree.predict([together, apart]).tolist() == [1, 1]
    assert "if u > 0.5 and v > 0.5: positive  (6 positive, 0 negative)" in rules.describe(["u", "v"])
    assert "if some instance has x[0] > 0.5:\n    if some instance has x[1] > 0.5:\n" in tree.describe()


@pytest.mark.parametrize("name", ["MITI", "RELIC", "RIPPER-MI"])
def test_the_printed_model_predicts_as_the_model_does(name):
    data = load_dataset("musk1")
    model = make_method(name).fit(data.bags[::2], data.y[::2])
    text = model.describe().split("\n", 1)[1]
    text = re.sub(r"\b(positive|negative)(  \(.*\))?$", r"return '\1' == 'positive'", text, flags=re.M)
    text = re.sub(r"some instance has (.*):", r"any(\1 for x in bag):", text)
    text = re.sub(r"every instance has (.*):", r"all(\1 for x in bag):", text)
    names = {}
    exec("def ask(bag, x):\n " + text.replace("\nelse: ", "\n").replace("\n", "\n "), names)
    assert [any(names["ask"](bag, x) for x in bag) for bag in data.bags] == (model.predict(data.bags) == 1).tolist()


def test_printing_names_each_class_and_checks_the_feature_names(noise):
    model = make_method("RELIC").fit(noise(n_bags=21).bags, ["a", "b", "c"] * 7)
    assert re.findall(r"Positive is (\w)", model.describe()) == ["a", "b", "c"]
    with pytest.raises(InputError, match="each of 3 features"):
        model.describe(["u", "v"])


def test_boosting_follows_xu_and_franks_rounds(noise):
    bags, y, weights = noise(n_bags=30)
    signs, expected, bag_weights = np.where(y, 1, -1), 0, weights
    for _ in range(3):
        stump = DecisionTreeClassifier(max_depth=1, random_state=0)
        stump.fit(bags.instances, signs[bags.owners], (bag_weights / bags.sizes)[bags.owners])
        votes = np.array([stump.predict(bag).mean() for bag in bags])
        a = minimize_scalar(lambda a, w, m: w @ np.exp(-a * m), args=(bag_weights, signs * votes)).x
        expected, bag_weights = expected + a * votes, bag_weights * np.exp(-a * signs * votes)
    model = make_method("MI-Boosting", n_rounds=3, max_depth=1).fit(bags, y, weights)
    assert_allclose(model.decision_function(bags), expected, atol=1e-6)
