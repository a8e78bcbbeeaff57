"""The other methods, each against its definition."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC

from milpipe import make_method
from milpipe.errors import InputError
from milpipe.learners.classics import rectangle
from milpipe.learners.classics.backfitting import grow
from milpipe.learners.classics.balls import boost
from milpipe.learners.classics.bp_mip import Layers, loss_and_gradient
from milpipe.learners.classics.clusters import ROUNDS, lloyd
from milpipe.learners.classics.logistic import penalised_loss


def least_distances(bags, other):
    return np.array([[cdist(a, b).min() for b in other] for a in bags])


@given(st.integers(0, 1000))
def test_no_single_swap_shrinks_a_grown_rectangle(noise, seed):
    bags = noise(seed, n_bags=8, zeros=seed % 2 * 0.6).bags
    x = bags.instances
    for picks in grow(x, bags.offsets, np.array([0])):
        assert sorted(bags.owners[picks]) == list(range(8))
        size = np.ptp(x[picks], axis=0).sum()
        for row in range(len(x)):
            swapped = np.where(bags.owners[picks] == bags.owners[row], row, picks)
            assert np.ptp(x[swapped], axis=0).sum() >= size - 1e-8


def test_a_feature_excludes_by_the_margin_or_by_being_farthest():
    outside = np.array([[2, 3, -1, 0], [2, -1, 3, 0], [0.1, -1, -1, 0.2], [-1, -1, -1, -1]])
    assert rectangle.discriminating(outside, np.ones(4), 1.0).tolist() == [0, 3]


def test_apr_expands_to_the_tails_of_the_density_estimate():
    positives = np.array([0.0, 0.2, 1.0])
    model = make_method("APR", tau=0.9, epsilon=0.1).fit([[[v]] for v in (*positives, -9, 9)], [1, 1, 1, 0, 0]).model_
    width = 0.5 / norm.ppf(0.95)
    masses = [norm.cdf(edge[0], positives, width).mean() for edge in (model.lower, model.upper)]
    assert_allclose(masses, [0.05, 0.95], atol=1e-4)


def test_apr_refuses_what_it_cannot_hold(noise, monkeypatch):
    monkeypatch.setattr(rectangle, "MAX_VALUES", 10)
    with pytest.raises(InputError, match="RIPPER-MI"):
        make_method("APR").fit(*noise())


@pytest.mark.filterwarnings("ignore:The model gives every")
@pytest.mark.parametrize(("references", "citers"), [(2, 4), (1, 0), (3, 1), (50, 50)])
def test_citation_knn_counts_references_and_citers(noise, references, citers):
    (bags, y, weights), queries = noise(), noise(1).bags
    among, expected = least_distances(bags, bags), []
    for distances in least_distances(queries, bags):
        citing = [i for i in range(len(bags)) if (np.delete(among[i], i) < distances[i]).sum() < citers]
        voters = [*np.argsort(distances)[:references], *citing]
        expected.append(np.average(2 * y[voters] - 1, weights=weights[voters]))
    model = make_method("Citation-kNN", references=references, citers=citers, dissimilarity="minmin")
    assert_allclose(model.fit(bags, y, weights).decision_function(queries), expected, atol=1e-9)


def test_a_tied_vote_is_negative():
    model = make_method("Citation-kNN", references=2, citers=0).fit([[[0.0]], [[1.0]], [[5.0]], [[6.0]]], [0, 1, 1, 1])
    assert model.predict([[[0.9]]]).tolist() == [0]


def test_roi_points_to_the_best_instance_of_positive_bags_only():
    bags = [[[0.1 * i], [9 + 0.1 * i]] for i in range(5)] + [[[0.1 * i], [1 + 0.1 * i]] for i in range(5)]
    model = make_method("CkNN-ROI").fit(bags, [1] * 5 + [0] * 5)
    assert model.regions([[[0.2], [9.2], [8.0]], [[9.1], [0.3]], [[0.2], [1.1]]]).tolist() == [1, 0, -1]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_clusterings_that_run_together_end_as_scikit_learns_do_alone(noise, container):
    x, offsets = noise(n_bags=200).bags.instances, np.array([0, 2, 7, 19])
    centres, labels, excess = lloyd(container(x), x[:19].copy(), offsets)
    for own, (start, stop) in enumerate(pairwise(offsets)):
        expected = KMeans(stop - start, init=x[start:stop], max_iter=ROUNDS, tol=0).fit(x)
        assert_allclose(centres[start:stop], expected.cluster_centers_, atol=1e-12)
        assert_array_equal(labels[:, own] - start, expected.labels_)
        assert excess[:, own].sum() + np.vdot(x, x) == pytest.approx(expected.inertia_)


def test_a_few_positive_instances_give_the_balls_of_the_whole_table(noise):
    bags, _, weights = noise(n_bags=30)
    y = np.arange(30) % 6 == 0
    distances = np.array([cdist(bags[y].instances, bag).min(axis=1) for bag in bags]).T
    expected = boost(distances, 2.0 * y - 1, weights, 5)
    model = make_method("OptimalBall", n_rounds=5).fit(bags, y, weights)
    assert_allclose(model.decision_function(bags), expected.scores(distances[expected.rows].T ** 2))


def test_cce_is_the_majority_of_svms_on_cluster_bits(noise):
    bags, y, _ = noise()
    model, votes = make_method("CCE", n_clusters=[4, 7, 9], C=2, gamma2=0.5, tol=1e-8).fit(bags, y), 0
    for centres in np.split(model.model_.touched.clusters.centres, [4, 11]):
        bits = [np.isin(range(len(centres)), cdist(bag, centres).argmin(axis=1)) for bag in bags]
        votes += np.sign(SVC(C=2, gamma=0.5, tol=1e-8).fit(bits, y).decision_function(bits))
    assert_array_equal(np.round(3 * model.decision_function(bags)), votes)


def test_damaged_clusterings_read_nothing_past_their_centres(noise):
    touched = make_method("CCE", n_clusters=[2, 3]).fit(*noise()).model_.touched
    touched.clusters.offsets[-1] = 10**9
    with pytest.raises(IndexError):
        touched(noise().bags)


def test_ppmm_takes_the_best_aligned_power_of_the_mean_posteriors(noise):
    bags, y, _ = noise()
    model, signs = make_method("PPMM", n_components=5, C=2, tol=1e-8).fit(bags, y), 2 * y - 1
    _, centres, _, shares, (variance,) = model.model_.embedding.clusters
    joint = [shares * np.exp(-cdist(bag, centres, "sqeuclidean") / (2 * variance)) for bag in bags]
    means = np.array([(each / each.sum(axis=1, keepdims=True)).mean(axis=0) for each in joint])
    grams = [means**p @ (means**p).T for p in np.linspace(0.05, 3, 60)]
    gram = max(grams, key=lambda gram: signs @ gram @ signs / np.linalg.norm(gram))
    expected = SVC(C=2, kernel="precomputed", tol=1e-8).fit(gram, y).decision_function(gram)
    assert_allclose(model.decision_function(bags), expected, atol=1e-4)


def test_rbf_mip_is_least_squares_on_units_centred_in_each_class(noise):
    bags, y, weights = noise()
    model = make_method("RBF-MIP", dissimilarity="minmin", share=0.3, ridge=0.1).fit(bags, y, weights)
    used = model.model_.bag_rule.used
    assert y[used].tolist() == [False] * 3 + [True] * 3
    distances = least_distances(bags, bags[used])
    hidden = np.exp(-((distances / (0.6 * distances[used][np.triu_indices(6, 1)].mean())) ** 2) / 2)
    assert_allclose(model.decision_function(bags), Ridge(0.1).fit(hidden, 2 * y - 1, weights).predict(hidden))


@given(st.integers(0, 1000))
def test_each_ball_is_optimal_under_adaboosts_weights(noise, seed):
    _, y, weights = noise(seed)
    distances, signs = np.random.default_rng(seed).integers(0, 12, (4, len(y))).astype(float), 2.0 * y - 1
    for row, radius, strength in zip(*boost(distances, signs, weights, 4), strict=True):
        weights = weights / weights.sum()
        least = min(weights @ ((own <= reach) != y) for own, reach in product(distances, range(-1, 12)))
        assert weights @ ((distances[row] <= radius) != y) == pytest.approx(least)
        assert strength == pytest.approx(np.log((1 - least) / least) / 2, abs=1e-8)
        weights = weights * np.exp(-strength * signs * np.where(distances[row] <= radius, 1, -1))


def test_mi_lr_on_singletons_is_logistic_regression(noise):
    bags, y, weights = noise()
    x = bags.instances[: len(y)]
    expected = LogisticRegression(C=1 / (2 * x.var(axis=0).mean()), tol=1e-10).fit(x, y, weights).decision_function(x)
    model = make_method("MI-LR", ridge=2).fit(list(x[:, None]), y, weights)
    assert_allclose(model.decision_function(list(x[:, None])), expected, atol=3e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("a", [0, 3])
def test_mi_lr_loss_and_gradient(noise, a, container):
    training, point = noise(), np.array([0.5, -1, 2, 0.3])
    bags, y, weights = training

    def by_formula(point):
        each = [1 / (1 + np.exp(-bag @ point[:3] - point[3])) for bag in bags]
        chance = np.array([np.average(p, weights=np.exp(a * p)) for p in each])
        return point[:3] @ point[:3] - weights @ np.log(np.where(y, chance, 1 - chance))

    matrix = container(bags.instances)
    (loss,), (gradient,) = penalised_loss(matrix, training, a, np.array([2.0]), point[None], np.array([0]))
    assert loss == pytest.approx(by_formula(point))
    assert_allclose(gradient, approx_fprime(point, by_formula), atol=1e-5)


@pytest.mark.parametrize("margin", [0, 0.4])
def test_bp_mip_learns_from_the_top_instance_of_bags_that_fall_short(noise, margin):
    training, flat = noise(), np.random.default_rng(1).normal(size=5 * 2 + 1)
    bags, y, weights = training

    def by_formula(flat):
        inner, inner_bias, outer, outer_bias = Layers.of(flat, 2)
        tops = np.array(
            [(1 / (1 + np.exp(-np.tanh(bag @ inner + inner_bias) @ outer - outer_bias))).max() for bag in bags]
        )
        return np.average(np.where(y, 0.5 + margin - tops, tops - 0.5 + margin).clip(0) ** 2 / 2, weights=weights)

    loss, gradient = loss_and_gradient(Layers.of(flat, 2), bags.instances, training, margin)
    assert loss == pytest.approx(by_formula(flat))
    assert_allclose(gradient, approx_fprime(flat, by_formula), atol=1e-7)


def test_cccp_without_agreement_is_the_set_kernel_svm(noise):
    bags, y, _ = noise()
    plain = make_method("NSK", normalization="featurespace", C=3, gamma=0.3, tol=1e-8).fit(bags, y)
    model = make_method("CCCP-SVM", agreement=0, C=3, gamma=0.3, tol=1e-8).fit(bags, y)
    assert_allclose(model.decision_function(bags), plain.decision_function(bags), atol=1e-6)


def test_cccp_descends_to_a_local_optimum_of_its_objective(noise):
    bags, y, _ = noise(n_bags=8)
    signs, x = 2 * y - 1, bags.instances
    models = [make_method("CCCP-SVM", agreement=value, C=3, gamma=0.3, tol=1e-6).fit(bags, y) for value in (0, 0.5)]

    def objective(model):
        function, scores = model.model_.function, model.decision_function(bags)
        norm = function.coef @ np.exp(-0.3 * cdist(function.support, function.support, "sqeuclidean")) @ function.coef
        gaps = np.abs(scores - [own.max() for own in model.instance_scores(bags)])
        return norm / 2 + 3 * (1 - signs * scores).clip(0).sum() + 1.5 * gaps.sum()

    history = models[1].model_.function.objectives
    assert history[-1] == pytest.approx(objective(models[1]))
    assert history[-1] < 0.9 * objective(models[0]) and (np.diff(history) < 1e-6).all()

    # The convex problem at the last witnesses, over (w, b, hinge slacks, gap slacks), by a general solver.
    values, vectors = np.linalg.eigh(np.exp(-0.3 * cdist(x, x, "sqeuclidean")))
    phi, n = vectors * np.sqrt(values.clip(0)), len(x)
    nu = np.add.reduceat(phi, bags.offsets[:-1])
    nu /= np.linalg.norm(nu, axis=1, keepdims=True)
    witnesses = bags.offsets[:-1] + models[1].key_instances(bags)

    def slack(v):
        w, b, hinge, gap = v[:n], v[n], v[n + 1 : n + 9], v[n + 9 :]
        above = phi @ w - (nu @ w)[bags.owners]
        return np.concatenate(
            [signs * (nu @ w + b) - 1 + hinge, hinge, gap[bags.owners] - above, gap + above[witnesses]]
        )

    costs = np.repeat([0, 3, 1.5], [n + 1, 8, 8])
    best = minimize(
        lambda v: v[:n] @ v[:n] / 2 + costs @ v, np.zeros(n + 17), constraints={"type": "ineq", "fun": slack}
    )
    assert history[-1] == pytest.approx(best.fun, rel=0.01)
