"""The bag-level learners against scikit-learn and linear programmes, on vectors made by hand."""

import numpy as np
import pytest
from cvxopt import matrix, solvers
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from milpipe import Bags, BagScaler, InputError, load_dataset, make_method
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners import BagPooler
from milpipe.learners.context import Context
from milpipe.learners.embedding import base as embedding
from milpipe.selection.candidates import candidates_from
from milpipe.selection.split import Split, inner_splits
from milpipe.solvers.one_norm import one_norm_path

NAMES = ["Minimax", "MIGraph", "MILES", "MILES-L1", "YARDS", "MInD", "Box", "Pooled"]


def similarities(bags, training, gamma, pool):
    return np.array(
        [pool(np.exp(-gamma * cdist(bag, np.concatenate(training), "sqeuclidean")), axis=0) for bag in bags]
    )


def context_of(bags, y, train):
    signs = np.where(np.isin(np.arange(len(y)), train), y, 0.0)
    return Context(Geometry(Bags.from_list(bags), train), signs, np.array([-1, 1]), np.ones(len(y)))


@pytest.mark.parametrize(("name", "vector"), [("MILES", [1, 1, 1 / 2]), ("YARDS", [3 / 4, 3 / 4, 9 / 32])])
def test_worked_examples(name, vector):
    model = make_method(name, gamma=np.log(2)).fit([[[0], [1]], [[2]]], [1, 0])
    assert_allclose(model.model_.embedding(Bags.from_list([[[0], [1]]])), [vector])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("name", "pool"), [("MILES", np.max), ("YARDS", np.mean)])
def test_prototype_methods_are_svms_on_similarities(random_bags, monkeypatch, name, pool, kernel):
    monkeypatch.setattr("milpipe.memory.BLOCK_VALUES", 200)
    monkeypatch.setattr(embedding, "BLOCK_VALUES", 200)
    (bags, y), (new, _) = random_bags(0, 24), random_bags(1, 20)
    by_hand = SVC(C=3, kernel=kernel, gamma=0.1, tol=1e-8).fit(similarities(bags, bags, 0.4, pool), y)
    model = make_method(name, C=3, kernel=kernel, gamma=0.4, gamma2=0.1, tol=1e-8).fit(bags, y)
    assert_allclose(
        model.decision_function(new), by_hand.decision_function(similarities(new, bags, 0.4, pool)), atol=1e-4
    )
    alone = by_hand.decision_function(similarities(np.concatenate(new)[:, None], bags, 0.4, pool))
    assert_allclose(np.concatenate(model.instance_scores(new)), alone, atol=1e-4)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("kind", ["meanmin", "minmin", "hausdorff"])
def test_mind_is_an_svm_on_dissimilarities(random_bags, kind, squared):
    def between(a, b):
        distances = cdist(a, b) ** (1 + squared)
        forth, back = distances.min(axis=0), distances.min(axis=1)
        return {"meanmin": (forth.mean() + back.mean()) / 2, "minmin": forth.min(), "hausdorff": max(*forth, *back)}[
            kind
        ]

    (bags, y), (new, _) = random_bags(0, 24), random_bags(1, 8)
    vectors = np.array([[between(a, b) for b in bags] for a in bags + new])
    expected = SVC(C=0.02, kernel="linear", tol=1e-8).fit(vectors[:24], y).decision_function(vectors[24:])
    model = make_method("MInD", C=0.02, dissimilarity=kind, squared=squared, tol=1e-8).fit(bags, y)
    assert_allclose(model.decision_function(new), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_one_norm_path_reaches_the_optimum_of_the_whole_programme(random_bags, seed):
    bags, y = random_bags(seed, 30)
    features, costs = similarities(bags, bags, 0.5, np.max), np.random.default_rng(seed).uniform(0.5, 2, 30)
    n, width = features.shape
    signed, factors = features * y[:, None], [1e-3, 0.5, 3, 100]
    bounds = np.vstack(
        [np.hstack([-signed, signed, -np.eye(n), -y[:, None]]), -np.eye(2 * width + n, 2 * width + n + 1)]
    )
    limits = np.append(-np.ones(n), np.zeros(2 * width + n))
    for factor, (weights, bias) in zip(factors, one_norm_path(features, 1.0 * y, costs, factors), strict=True):
        prices = np.concatenate([np.ones(2 * width), factor * costs, [0]])
        optimum = solvers.lp(*map(matrix, (prices, bounds, limits)), options={"show_progress": False})
        reached = np.abs(weights).sum() + factor * costs @ np.maximum(0, 1 - y * (features @ weights + bias))
        assert reached == pytest.approx(optimum["primal objective"], rel=1e-4)
        assert np.count_nonzero(weights) <= n


def test_credits_and_the_bias_add_up_to_the_score(random_bags):
    (bags, y), (new, _) = random_bags(0, 30), random_bags(1, 9)
    model = make_method("MILES-L1", gamma=0.5).fit(bags, y)
    kept, weights, bias = model.model_.embedding.prototypes, model.model_.weights, model.model_.bias
    assert all((bags[owner] == row).all(axis=1).any() for owner, row in zip(kept.ids, kept.instances, strict=True))
    assert_allclose(model.decision_function(new), similarities(new, [kept.instances], 0.5, np.max) @ weights + bias)
    assert_allclose([credits.sum() + bias for credits in model.instance_scores(new)], model.decision_function(new))
    single, doubled = model.instance_scores([bags[1], np.repeat(bags[1], 2, axis=0)])
    assert_allclose(doubled, np.repeat(single, 2) / 2)


@pytest.mark.parametrize(
    ("params", "estimator"),
    [
        ({"C": 60, "gamma": 0.1, "tol": 1e-8}, SVC(C=2, gamma=0.1, tol=1e-8)),
        ({"estimator": "sklearn.linear_model.LogisticRegression", "estimator__C": 0.3}, LogisticRegression(C=0.3)),
    ],
)
def test_pooled_is_a_pipeline(random_bags, params, estimator):
    (bags, y), (new, _) = random_bags(0, 30), random_bags(1, 9)
    expected = make_pipeline(BagPooler(["mean", "max"]), estimator).fit(bags, y).decision_function(new)
    model = make_method("Pooled", statistics=["mean", "max"], **params).fit(bags, y)
    assert_allclose(model.decision_function(new), expected, atol=1e-4)


def test_pooled_seeds_a_forest(random_bags):
    bags, y = random_bags(0, 30)
    first, second = (make_method("Pooled", estimator=ExtraTreesClassifier(5)).fit(bags[:20], y[:20]) for _ in range(2))
    assert_array_equal(first.decision_function(bags), second.decision_function(bags))


@pytest.mark.parametrize("name", NAMES)
def test_held_out_bags_never_influence_the_model(random_bags, name):
    (bags, y), (new, _) = random_bags(0, 24), random_bags(1, 6)
    train = np.flatnonzero(np.arange(24) % 3)
    spoiled = [bag if at in train else 50 + 9 * np.tile(bag, (2, 1)) for at, bag in enumerate(bags)]
    learner = make_method(name, **({} if name == "MILES-L1" else {"tol": 1e-9}))
    alone = learner.fit([bags[at] for at in train], y[train])
    for context in (context_of(bags, y, train), context_of(spoiled, y, train)):
        (params,) = learner.resolve(context, [{}])
        model, _ = learner._configured(params).train(context, Split(train, np.flatnonzero(context.signs == 0)))
        assert params == alone.params_
        assert_allclose(model.bag_scores(Bags.from_list(new)), alone.decision_function(new), atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_each_inner_split_sees_its_own_training_bags_alone(random_bags, name):
    bags, y = random_bags(2, 24)
    context, splits = context_of(bags, y, np.arange(21)), inner_splits(np.append(np.arange(21) % 3, [-1] * 3))
    learner = make_method(name, **({} if name == "MILES-L1" else {"tol": 1e-9}))
    space = {key: values[len(values) // 2 - 1 :][:2] for key, values in learner.search_space().items()}
    candidates = learner.resolve(context, candidates_from(space, (), None, 0))
    for params, scores in zip(candidates, learner.cross_validate(context, candidates, splits).scores, strict=True):
        for train, test in splits:
            model, _ = learner._configured(params).train(*everything(context.geometry.bags[train], y[train]))
            assert_allclose(scores[test], model.bag_scores(context.geometry.bags[test]), atol=1e-5)


def everything(bags, y):
    positions = np.arange(len(y))
    return context_of(list(bags), y, positions), Split(positions, positions)


@pytest.mark.parametrize("dataset", ["musk1", "mi-gen"])
@pytest.mark.parametrize("name", NAMES)
def test_defaults_clearly_beat_chance(name, dataset):
    data, folds = load_dataset(dataset), StratifiedKFold(2, shuffle=True, random_state=0)
    pipeline = make_pipeline(BagScaler(), make_method(name))
    assert cross_val_score(pipeline, data.bags, data.y, cv=folds, error_score="raise").mean() > 0.68


@pytest.mark.parametrize(
    ("name", "params", "sizes", "message"),
    [
        *(
            (name, {}, [10] * 4000, "100,000,000 such pairs.*Level-2")
            for name in ("MILES", "MILES-L1", "YARDS", "MInD")
        ),
        ("MIGraph", {}, [50] * 2100, "1,000,000 edges.*miGraph"),
        ("Box", {}, [1] * 5002, "5,000 bags.*Level-2"),
        ("Box", {}, [3, 5001], "5,000 instances.*bag '1'.*Level-2"),
        ("Box", {"step": 1e-9}, [3, 3], "32,766 steps"),
        ("Box", {"epsilon": 1e-9}, [3, 3], "epsilon must be a number that is at least"),
        ("Box", {"delta": 1}, [3, 3], "delta must be"),
        ("NSK", {"p": 0.5}, [3, 3], "p must be a whole number"),
        ("MIGraph", {"edge_gamma": "auto"}, [3, 3], "edge_gamma must be"),
        ("MInD", {"dissimilarity": "haussdorf"}, [3, 3], "Did you mean 'hausdorff'"),
        ("MILES", {"kernel": "poly"}, [3, 3], "Unknown kernel"),
        ("YARDS", {"gamma": -1}, [3, 3], "gamma must be"),
        ("Pooled", {"statistics": ["median"]}, [3, 3], "Unknown statistic"),
        ("Pooled", {"estimator": "sklearn.svm.Nothing"}, [3, 3], "sklearn.svm.Nothing"),
    ],
)
def test_refusals(name, params, sizes, message):
    bags = Bags(np.random.default_rng(0).normal(size=(sum(sizes), 1)), np.cumsum([0, *sizes]))
    with pytest.raises(InputError, match=message):
        make_method(name, **params).fit(bags, np.arange(len(sizes)) % 2)
