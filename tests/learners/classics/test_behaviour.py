"""What all the classic methods do: recover planted concepts, share searches, and take sparse or bad input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import roc_auc_score

from milpipe import Bags, load_dataset, make_method
from milpipe.errors import InputError
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.context import Context
from milpipe.learners.registry import METHODS
from milpipe.selection.candidates import candidates_from
from milpipe.selection.split import Split

NAMES = [name for name, method in METHODS.items() if ".classics." in method.path]


def generated(name, **params):
    return [load_dataset(name, n_bags=60, min_size=6, max_size=12, seed=seed, **params) for seed in (1, 2)]


@pytest.mark.parametrize("name", NAMES)
def test_a_planted_square_of_witnesses_is_recovered(name):
    train, test = generated("mi-gen", pi=0.4, empirical=True)
    model = make_method(name).fit(train.bags, train.y)
    assert model.score(test.bags, test.y) >= 0.9
    assert roc_auc_score(test.instance_y, np.concatenate(model.instance_scores(test.bags))) > 0.85


@pytest.mark.parametrize("name", ["CCE", "DD-SVM", "PPMM", "RBF-MIP", "RELIC", "OptimalBall"])
def test_bag_level_methods_learn_that_two_kinds_of_instance_must_both_occur(name):
    def task(seed):
        random, kinds = np.random.default_rng(seed), np.array([[1, 2], [1, 1], [1, 2], [2, 2]] * 20)
        centres = np.array([[0, 0], [4, 0], [0, 4]])[np.column_stack([kinds, np.zeros((80, 2), int)])]
        return list(random.normal(centres, 0.4)), np.arange(80) % 2 == 0

    params = {"n_components": 3} if name == "PPMM" else {}  # its kernel is linear, so a kind must be one component
    assert make_method(name, **params).fit(*task(0)).score(*task(1)) >= 0.9


@pytest.mark.parametrize("name", ["MITI", "RIPPER-MI", "OptimalBall"])
def test_a_disjunction_of_two_concepts_is_recovered(name):
    def task(seed):
        bags = np.random.default_rng(seed).normal(0, 0.5, (80, 4, 3))
        bags[0::4, 0, 0] += 4
        bags[2::4, 0, 0] -= 4
        return list(bags), np.arange(80) % 2 == 0

    assert make_method(name).fit(*task(0)).score(*task(1)) >= 0.95


@pytest.mark.parametrize("name", NAMES)
def test_mostly_zero_bags_give_one_model_in_either_container(name):
    random, y = np.random.default_rng(0), np.arange(30) % 2
    x = random.integers(1, 9, (90, 60)) / 8 * (random.random((90, 60)) < 0.04)
    x[np.arange(90) % 6 == 3, 7] = 2
    dense, in_csr = (Bags(matrix, np.arange(31) * 3) for matrix in (x, sparse.csr_array(x)))
    model = make_method(name).fit(in_csr, y)
    scores = model.decision_function(in_csr)
    assert roc_auc_score(y, scores) > 0.8
    assert_allclose(model.decision_function(dense), scores, atol=1e-6)
    assert_allclose(model.fit(dense, y).decision_function(dense), scores, atol=0.02 * np.ptp(scores))


@pytest.mark.parametrize("name", NAMES)
def test_a_shared_search_equals_separate_fits_and_never_sees_the_labels_that_it_scores(name):
    data = generated("mi-gen")[0]
    bags, signs = data.bags[:30], np.where(data.y[:30] > 0, 1.0, -1.0)
    splits = [Split(np.arange(20), np.arange(20, 30)), Split(np.arange(10, 30), np.arange(10))]
    learner, context = make_method(name), Context(Geometry(bags), signs, np.array([0, 1]), np.ones(30))
    candidates = learner.resolve(context, candidates_from(learner.search_space(), (), 3, 0))
    split = splits[0]
    blind = Context(Geometry(bags), signs * np.isin(np.arange(30), split.train), context.classes, np.ones(30))
    for candidate, scores in zip(candidates, learner.cross_validate(context, candidates, splits).scores, strict=True):
        model, decisions = learner._configured(candidate).train(blind, split)
        assert_allclose(scores[split.test], decisions.scores, atol=0.02 * np.ptp(decisions.scores) + 1e-9)
        assert_allclose(model.bag_scores(bags[split.test]), decisions.scores, atol=1e-6)


@pytest.mark.parametrize("name", ["MI-Boosting", "OptimalBall"])
def test_class_weight_moves_boosting_on_new_bags(name, noise):
    (bags, y, _), new = noise(n_bags=40), noise(1, n_bags=200).bags
    shy, keen = (
        make_method(name, class_weight={label: 0.01}).fit(bags, y).predict(new).mean() for label in (True, False)
    )
    assert shy + 0.1 < keen


@pytest.mark.parametrize("name", NAMES)
def test_a_bad_parameter_is_named(name, noise):
    for parameter in make_method(name).get_params().keys() - {"pos_label"}:
        for value in (-1, "many"):
            with pytest.raises(InputError, match=parameter):
                make_method(name, **{parameter: value}).fit(*noise())
