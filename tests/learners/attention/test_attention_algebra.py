"""The network, its gradient, the draws and the projection, against independent answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from milpipe import Bags
from milpipe.learners.attention.exemplars import Exemplars
from milpipe.learners.attention.losses import LogisticLoss, SquaredError
from milpipe.learners.attention.network import GatedNetwork, pool
from milpipe.learners.attention.projection import Projection
from milpipe.learners.attention.training import Settings, draw_instances, fit_ensembles
from milpipe.selection.split import Split

SIZES = np.array([1, 4, 7, 2, 5])


def random_network(random):
    network = GatedNetwork.zeros(6, 3, np.float64)
    network.parameters[:] = random.normal(0, 0.7, len(network.parameters))
    return network


def test_a_bags_output_is_that_of_the_papers_formula():
    random = np.random.default_rng(0)
    network, points = random_network(random), random.normal(size=(SIZES.sum(), 6))
    layers = network.layers
    (v, u), (b, c), (w, q) = np.split(layers.hidden, 2), np.split(layers.hidden_bias[:, 0], 2), layers.heads
    expected = []
    for bag in np.split(points, SIZES.cumsum()[:-1]):
        hidden = np.tanh(bag @ v.T + b) * expit(2 * (bag @ u.T + c))
        embedding = softmax(hidden @ w) @ np.hstack([bag, hidden])
        expected.append(embedding @ np.r_[layers.linear, q] + layers.bias[0])
    assert_allclose(pool(*network.logits_and_values(points), SIZES).outputs, expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [LogisticLoss, SquaredError])
def test_the_gradient_matches_finite_differences(kind, seed):
    random = np.random.default_rng(seed)
    network, points = random_network(random), random.normal(size=(SIZES.sum(), 6))
    targets, log_weights = random.normal(size=len(SIZES)), random.random(len(points))
    loss = kind(targets > 0 if kind is LogisticLoss else 7 * targets, random.random(len(SIZES)) + 0.5)

    def pooled(parameters):
        active = GatedNetwork(parameters, 6, 3).forward(points)
        return pool(active.logits + log_weights, active.values, SIZES)

    here = pooled(network.parameters)
    found = network.backward(points, network.forward(points), here, loss.slopes(here.outputs, np.arange(len(SIZES))))
    expected = [
        (loss.value(pooled(network.parameters + step).outputs) - loss.value(pooled(network.parameters - step).outputs))
        / 2e-6
        for step in 1e-6 * np.eye(len(found))
    ]
    assert_allclose(found, expected, atol=1e-7)


def test_a_draw_is_small_keeps_what_holds_attention_and_is_unbiased():
    random, sizes = np.random.default_rng(0), np.array([3000, 20])
    logits = random.normal(size=sizes.sum()).astype(np.float32)
    logits[7] = 8
    pooled = pool(logits, logits, sizes)
    draws = [draw_instances(pooled, random) for _ in range(400)]
    assert all(7 in draw.rows and draw.offsets[1] < 80 and draw.offsets[2] - draw.offsets[1] == 20 for draw in draws)
    totals = [pooled.attention[draw.rows] @ np.exp(draw.log_weights) for draw in draws]
    assert np.mean(totals) == pytest.approx(2, abs=0.03)


def test_the_projection_keeps_the_principal_components():
    random = np.random.default_rng(0)
    rows = random.normal(size=(500, 8)) @ random.normal(size=(8, 8)) * 10.0 ** np.arange(8) + 5
    bags = Bags(np.c_[rows, np.ones(500)], np.arange(0, 501, 10))
    points = Projection.fit(bags, 3)(bags).instances
    assert_allclose(np.linalg.norm(points, axis=1), 3**0.5, rtol=1e-5)
    correlations = np.corrcoef((points[:, :3] / points[:, 3:]).T, PCA(3).fit_transform(scale(rows)).T)
    assert_allclose(np.abs(correlations[:3, 3:]), np.eye(3), atol=1e-4)


def test_the_sample_of_very_many_instances_leaves_most_of_them_unread():
    rows, n_read = np.random.default_rng(0).standard_normal((4_000_000, 2), np.float32) * [1, 50], []

    class OnDisk:
        shape, dtype = rows.shape, rows.dtype

        def __getitem__(self, span):
            n_read.append(len(rows[span]))
            return rows[span]

    projection = Projection.fit(Bags(OnDisk(), np.arange(0, len(rows) + 1, 10_000)), 2)
    assert sum(n_read) < 0.1 * len(rows)
    assert_allclose((rows[:50_000] @ projection.directions).std(axis=0), 1, atol=0.05)


@pytest.mark.parametrize("n_features", [40, 2500])
def test_the_projection_of_mostly_zero_bags_does_not_depend_on_their_storage(n_features):
    rows = sparse.random_array((300, n_features), density=0.05, format="csr", rng=0)
    both = [Bags(matrix, np.arange(0, 301, 10)) for matrix in (rows, rows.toarray())]
    assert_allclose(*(Projection.fit(bags, 8)(bags).instances for bags in both), atol=1e-4)


def test_exemplars_are_judged_by_rank_correlation_with_their_best_matches():
    random = np.random.default_rng(0)
    bags = Bags(random.normal(size=(6000, 4)).astype(np.float32), np.arange(0, 6001, 300))
    exemplars, y = Exemplars.drawn(bags, random), np.arange(20) % 2 == 1
    expected = np.array([(bag @ exemplars.points.T).max(axis=0) for bag in bags])
    is_other = np.arange(20)[:, None] != exemplars.owners
    assert_allclose(exemplars.matches[is_other], expected[is_other], rtol=1e-5)
    loss = LogisticLoss(y, np.ones(20))
    found = exemplars.correlations(loss, np.arange(20))
    assert_allclose(found[:9], [spearmanr(column, y)[0] for column in exemplars.matches.T[:9]], atol=1e-6)
    assert not exemplars.correlations(loss, np.arange(10))[exemplars.owners >= 10].any()


def test_a_bags_label_does_not_reach_the_network_that_leaves_it_out():
    random = np.random.default_rng(0)
    bags = Bags(random.normal(size=(2400, 5)).astype(np.float32), np.arange(0, 2401, 100))
    first, second = np.arange(12), np.arange(12, 24)
    splits, y = [Split(first, second), Split(second, first)], np.arange(24) % 2 == 1
    one, other = (
        fit_ensembles(bags, [LogisticLoss(labels, np.ones(24))], splits, Settings(max_rounds=1), 0)[0].left_out
        for labels in (y, np.r_[y[first], ~y[second]])
    )
    assert_allclose(one[second], other[second])
    assert not np.allclose(one[first], other[first])
