"""The box estimator against exact counts."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

from milpipe import Bags, make_method
from milpipe.kernels.boxes import BoxCounter
from milpipe.solvers.box_union import log_box_count

A, B = np.array([[0, 0], [2, 1]]), np.array([[1, 1], [0, 2]])


def meeting(points, top):
    """For every box of the grid, whether it holds one of the points."""
    boxes = np.array(list(product(*(combinations_with_replacement(range(last + 1), 2) for last in top))))
    return ((boxes[:, None, :, 0] <= points) & (points <= boxes[:, None, :, 1])).all(axis=2).any(axis=1)


def log_estimate(a, b, top, epsilon=0.1, delta=0.01, seed=0):
    return log_box_count(*(np.array(values, np.int16) for values in (a, b, top)), epsilon, delta, seed)


def test_worked_example():
    in_a, in_b = meeting(A, [2, 2]), meeting(B, [2, 2])
    assert [len(in_a), (in_a & in_b).sum(), in_a.sum(), in_b.sum(), (in_a | in_b).sum()] == [36, 11, 19, 21, 29]
    assert_allclose(np.exp([log_estimate([a], [b], [2, 2]) for a in A for b in B]), [4, 3, 8, 2])
    counter = BoxCounter.spanning(Bags.from_list([A, B]), 1, 0.01, 0.01, 0)
    one, other = placed = counter.place(Bags.from_list([A, B]))
    assert_allclose(np.exp([counter.log_shared(one, other), one.log_count, other.log_count]), [11, 19, 21], rtol=0.01)
    assert_allclose(np.exp(counter.log_ratios(placed, placed)), [[1, 11 / 29], [11 / 29, 1]], rtol=0.02)


@given(
    top=st.lists(st.integers(1, 5), min_size=1, max_size=3),
    sizes=st.tuples(*[st.integers(1, 25)] * 2),
    seed=st.integers(0, 10**6),
)
def test_estimates_are_within_epsilon(top, sizes, seed):
    random = np.random.default_rng(seed)
    a, b = (random.integers(0, np.add(top, 1), (size, len(top))) for size in sizes)
    in_a, in_b = meeting(a, top), meeting(b, top)
    assert np.exp(log_estimate(a, b, top, 0.03, 1e-4, seed)) == pytest.approx((in_a & in_b).sum(), rel=0.03)
    assert np.exp(log_estimate(a, b[:0], top, 0.03, 1e-4, seed)) == pytest.approx(in_a.sum(), rel=0.03)


@pytest.mark.parametrize("sizes", [(2, 3), (1, 30), (30, 30)])
def test_the_guarantee_holds_over_many_seeds_with_little_bias(sizes):
    random, top = np.random.default_rng(0), [7, 7, 7]
    a, b = (random.integers(0, 8, (size, 3)) for size in sizes)
    exact = (meeting(a, top) & meeting(b, top)).sum()
    errors = np.exp([log_estimate(a, b, top, 0.1, 0.01, seed) for seed in range(1000)]) / exact - 1
    assert np.mean(np.abs(errors) > 0.1) <= 0.01
    assert abs(errors.mean()) < 0.005


def test_counts_beyond_the_range_of_doubles():
    a, b = np.random.default_rng(0).integers(0, 30_001, (2, 2, 500))
    top = np.full(500, 30_000)

    def log_holding(*points):
        return np.log((np.min(points, axis=0) + 1.0) * (top - np.max(points, axis=0) + 1)).sum()

    # In so many dimensions, a box that holds two of these points all but never holds a third.
    assert log_estimate(a, b, top) == pytest.approx(np.logaddexp.reduce([log_holding(x, y) for x in a for y in b]))


def test_coordinates_on_which_all_points_agree_are_counted_exactly():
    extra, top = np.array([[1, 3], [1, 3]]), [2, 2, 3, 3]
    a, b = np.hstack([A, extra]), np.hstack([B, extra])
    shared = (meeting(a, top) & meeting(b, top)).sum()
    assert log_estimate(a, b, top) - log_estimate(A, B, top[:2]) == pytest.approx(np.log(shared / 11))
    assert np.exp(log_estimate(a[:1], a[:1], top)) == pytest.approx(meeting(a[:1], top).sum())
    zeros = np.zeros((2, 3000))
    assert log_estimate(zeros, zeros, np.full(3000, 30_000)) == pytest.approx(3000 * np.log(30_001))


def test_a_value_depends_on_its_two_bags_alone(random_bags):
    listed, _ = random_bags(0, 8)
    counter = BoxCounter.spanning(Bags.from_list(listed), None, 0.1, 0.01, 0)
    placed = counter.place(Bags.from_list(listed))
    whole = counter.log_ratios(placed, placed)
    shuffled = counter.place(Bags.from_list([np.repeat(bag[::-1], 2, axis=0) for bag in listed[5:2:-1]]))
    assert_array_equal(counter.log_ratios(shuffled, placed[1:]), whole[5:2:-1, 1:])
    assert_array_equal(whole, whole.T)
    assert_allclose(whole.diagonal(), 0, atol=1e-12)


@pytest.mark.parametrize("padding, extra", [(0, 0), (0.25, 1)])
def test_the_classifier_is_an_svm_on_the_exact_empirical_kernel(padding, extra):
    random, top = np.random.default_rng(0), [4 + 2 * extra] * 2
    bags = [np.array([[0, 0], [4, 4]]), *(random.integers(0, 5, (random.integers(1, 4), 2)) for _ in range(11))]
    new = [random.integers(-3, 9, (2, 2)) for _ in range(5)]
    y = np.array([bag[:, 0].max() > 2 for bag in bags])
    met = [meeting((bag + extra).clip(0, top), top) for bag in bags + new]
    vectors = np.array([[(one & other).sum() / (one | other).sum() for other in met[:12]] for one in met]) ** (1 / 5)
    gram = vectors @ vectors[:12].T
    gram /= gram[:12].max()
    expected = SVC(kernel="precomputed", C=30, tol=1e-8).fit(gram[:12], y).decision_function(gram[12:])
    model = make_method("Box", C=30, root=5, step=1, padding=padding, epsilon=0.01, tol=1e-8).fit(bags, y)
    assert_allclose(model.decision_function(new), expected, atol=0.02)
