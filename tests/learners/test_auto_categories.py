"""`auto` on instances that have a category."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from milpipe import Bags, make_method
from milpipe.learners.auto.loss import SquaredLoss
from milpipe.learners.auto.views.categories import CategoryMeans, SelectionView, category_columns
from milpipe.models.explanation.features import feature_importances
from milpipe.models.explanation.probe import Probe


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_categories_are_found_among_other_features(form):
    random = np.random.default_rng(0)
    flags, kinds = random.integers(2, size=(200, 3)), np.eye(4)[random.choice([0, 1, 3], 200)]
    assert category_columns(form(np.c_[random.normal(size=200), flags, kinds, np.zeros(200)])).tolist() == [4, 5, 7]
    assert not len(category_columns(form(np.c_[flags, random.normal(size=200)])))


def test_the_tables_hold_shares_and_means():
    bags = Bags.from_list([[[2, 1, 0], [4, 1, 0], [9, 0, 1]], [[6, 1, 0]]])
    tables = CategoryMeans.fit(bags, None, 0, ())[1]
    np.testing.assert_allclose(np.exp(tables["shares"]) - 0.005, [[2 / 3, 1 / 3], [1, 0]], atol=1e-12)
    np.testing.assert_allclose(tables["means"][:, [0, 3]], [[(2 + 4 + 4) / 3 - 4, 0], [(6 + 4) / 2 - 4, 0]])


def test_selection_does_not_flatter_noise():
    table, signs = np.random.default_rng(0).normal(size=(60, 3000)), np.resize([1.0, -1.0], (60, 1))
    left_out = SelectionView("", "means").fit(table, SquaredLoss(signs, np.ones(60), np.arange(60)))[1]
    assert roc_auc_score(signs, left_out) < 0.7


def test_auto_and_explain_find_a_few_features_of_one_category():
    random, y, bags = np.random.default_rng(0), np.arange(80) % 2, []
    for label in y:
        kinds = np.arange(20) % 4
        features = random.normal(size=(20, 300))
        features[kinds == 2, :5] += 1.2 * label
        bags.append(np.c_[features, np.eye(4)[kinds]])
    model = make_method("auto", budget=1).fit(bags[:40], y[:40])
    assert roc_auc_score(y[40:], model.decision_function(bags[40:])) > 0.95
    importances = feature_importances(Probe(model.decision_function, Bags.from_list(bags[40:]), effort=10, seed=0))[0]
    assert len(set(np.argsort(-importances[:300])[:8]) & set(range(5))) >= 4
