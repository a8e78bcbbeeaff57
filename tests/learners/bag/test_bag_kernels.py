"""Kernels and tables against worked examples and their defining formulas."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import pairwise_kernels

from milpipe import Bags
from milpipe.kernels import GraphKernel, MinimaxKernel, SetKernel
from milpipe.kernels.compute.graph_edges import Edges
from milpipe.kernels.compute.points import BaggedPoints, as_dense
from milpipe.kernels.tables.per_instance import MeanSimilarityTable, NearestTable
from milpipe.learners import BagPooler

A, B, LN2 = np.array([[0.0], [1]]), np.array([[0.0], [2]]), np.log(2)
seeds = given(seed=st.integers(0, 10**6))
quick = settings(max_examples=8)


def test_set_kernel_example():
    assert_allclose(SetKernel(LN2, normalization="none")([A, B]), [[3, 33 / 16], [33 / 16, 17 / 8]])
    assert SetKernel(LN2)([A], [B]) == pytest.approx(33 / 64)
    assert SetKernel(LN2, normalization="featurespace")([A], [B]) == pytest.approx(0.816872, abs=1e-6)
    assert SetKernel(LN2 / 3, p=3)([A], [B]) == pytest.approx(33 / 64)


@pytest.mark.parametrize("kind", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_the_power_applies_to_each_pair_of_instances(random_bags, kind, p):
    bags, _ = random_bags(0, 6)
    expected = [[(pairwise_kernels(a, b, kind, filter_params=True, gamma=0.3) ** p).mean() for b in bags] for a in bags]
    assert_allclose(SetKernel(0.3, instance_kernel=kind, p=p)(bags), expected, rtol=1e-9, atol=1e-12)


def test_minimax_example():
    assert_array_equal(BagPooler(["min", "max"]).fit_transform([A, B]), [[0, 1], [0, 2]])
    assert MinimaxKernel(vector_kernel="linear")([A], [B]) == 2


@pytest.mark.parametrize("kind", ["rbf", "linear", "poly"])
def test_minimax_is_a_vector_kernel_on_extremes(random_bags, kind):
    bags, _ = random_bags(1, 9)
    vectors = [np.append(bag.min(axis=0), bag.max(axis=0)) for bag in bags]
    expected = pairwise_kernels(vectors, metric=kind, filter_params=True, gamma=0.2)
    assert_allclose(MinimaxKernel(0.2, vector_kernel=kind)(bags), expected)
    assert_allclose(MinimaxKernel(0.2, vector_kernel=kind)(bags[:2], bags), expected[:2])


@quick
@seeds
def test_pooling_counts_the_zeros_of_sparse_bags(random_bags, seed):
    bags = [bag * (np.abs(bag) > seed % 4 * 0.7) for bag in random_bags(seed, 7, largest=3)[0]]
    expected = [np.concatenate([bag.mean(axis=0), bag.min(axis=0), bag.max(axis=0)]) for bag in bags]
    assert_allclose(BagPooler().fit_transform(bags), expected)
    found = BagPooler().fit_transform([sparse.csr_array(bag) for bag in bags])
    assert sparse.issparse(found)
    assert_allclose(as_dense(found), expected)


def test_migraph_examples():
    edges = Edges.of(BaggedPoints.with_duplicates(Bags([[0.0], [1], [10]], [0, 3]), None), 500)
    assert_array_equal([edges.degrees, edges.shares], np.ones((2, 2, 1)))
    assert GraphKernel(LN2)([A], [B]) == pytest.approx(0.816872, abs=1e-6)  # two instances make no edge


def edges_by_hand(bag, max_edges):
    if len(bag) < 2:
        return np.empty((0, 4))
    distance, lengths = cdist(bag, bag), np.sort(pdist(bag))
    threshold = min(lengths.mean(), lengths[max_edges] if len(lengths) > max_edges else np.inf) * (1 - 1e-9)
    edges = [(u, v) for u, v in combinations(range(len(bag)), 2) if distance[u, v] < threshold]
    weight = {edge: 1 / (distance[edge] or 1) for edge in edges}

    def end(node, edge):
        touching = [weight[other] for other in edges if node in other]
        return [len(touching), weight[edge] / sum(touching)]

    return np.reshape([end(u, edge) + end(v, edge) for edge in edges for u, v in (edge, edge[::-1])], (-1, 4))


def migraph_by_hand(bags, gamma, edge_gamma, max_edges):
    def sums(sets, gamma):
        return np.array([[np.exp(-gamma * cdist(a, b, "sqeuclidean")).sum() for b in sets] for a in sets])

    total = sums(bags, gamma) + sums([edges_by_hand(bag, max_edges) for bag in bags], edge_gamma) / 4
    return total / np.sqrt(np.outer(total.diagonal(), total.diagonal()))


@quick
@given(
    seed=st.integers(0, 10**6),
    edge_gamma=st.sampled_from([1e-14, 0.01, 1, 4, 6, 64]),
    max_edges=st.sampled_from([0, 7, 500]),
)
def test_migraph_matches_its_definition_in_any_order(random_bags, seed, edge_gamma, max_edges):
    bags, _ = random_bags(seed, 7, largest=14)
    kernel, expected = (
        GraphKernel(0.5, edge_gamma, max_edges=max_edges),
        migraph_by_hand(bags, 0.5, edge_gamma, max_edges),
    )
    assert_allclose(kernel(bags), expected, atol=1e-9)
    assert_allclose(kernel([bag[::-1] for bag in bags[:3]], bags), expected[:3], atol=1e-9)
    assert np.linalg.eigvalsh(kernel(bags)).min() > -1e-9


def test_a_bag_of_several_tiles_keeps_its_shortest_edges():
    bags = [np.random.default_rng(size).normal(size=(size, 2)) for size in (300, 20)]
    assert_allclose(GraphKernel(50, max_edges=60)(bags), migraph_by_hand(bags, 50, 1, 60), atol=1e-9)


@quick
@seeds
def test_bag_by_instance_tables_across_tile_borders(random_bags, seed):
    listed, _ = random_bags(seed, 6, largest=330)
    bags, gammas = Bags.from_list(listed), [0.25, 0.3, 1.0]
    squared = [cdist(bag, bags.instances, "sqeuclidean") for bag in listed]
    nearest = np.array([part.min(axis=0) for part in squared])
    means = np.array([[np.exp(-gamma * part).mean(axis=0) for part in squared] for gamma in gammas])
    for rows in (bags, bags[:2]):
        assert_allclose(NearestTable().between(rows, bags, None, [0.0])[0], nearest[: len(rows)], rtol=1e-9)
        assert_allclose(MeanSimilarityTable().between(rows, bags, None, gammas), means[:, : len(rows)], rtol=1e-9)


@pytest.mark.parametrize("density", [1, 0.03])
def test_one_pass_gives_both_directions_and_both_triangles(density):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(1400, 40)) * (random.random((1400, 40)) < density)
    bags = Bags(matrix, [0, 1, 2, 300, 303, 1290, 1291, 1400])
    other = bags[[3, 0, 6]]
    forth, back = NearestTable().both_ways(bags, other, None)
    for found, rows, columns in [(forth, bags, other), (back, other, bags)]:
        assert_allclose(found, [cdist(bag, columns.instances, "sqeuclidean").min(axis=0) for bag in rows], rtol=1e-9)
    means = [np.exp(-cdist(bag, matrix, "sqeuclidean") / 16).mean(axis=0) for bag in bags]
    assert_allclose(MeanSimilarityTable().between(bags, bags, None, [1 / 16])[0], means, rtol=1e-9)


@pytest.mark.parametrize("edge_gamma", [1, 64])
def test_edges_of_many_degrees_match_the_definition(edge_gamma):
    bags = [np.random.default_rng(size).normal(size=(size, 6)) for size in (36, 1, 30, 3, 25)]
    expected, kernel = migraph_by_hand(bags, 0.5, edge_gamma, 250), GraphKernel(0.5, edge_gamma, max_edges=250)
    assert_allclose(kernel(bags), expected, atol=1e-11)
    assert_allclose(kernel(bags, bags[:2]), expected[:, :2], atol=1e-11)
