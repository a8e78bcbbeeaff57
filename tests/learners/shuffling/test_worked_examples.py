"""Sizes, noise, SMILeSVM, CC-NSK and the MMD test against answers that were worked out without them."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import chisquare, hypergeom
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from milpipe import Bags, InputError, load_dataset
from milpipe.experiments.shuffle_test import advice, compare_shuffled, mmd_test
from milpipe.kernels import SetKernel
from milpipe.learners import CCNSK, SMILe, SMILeSVM
from milpipe.learners.shuffling.draws import shuffled_size
from milpipe.learners.shuffling.smile_svm import rank_weights

TOY = [[[-2.0], [-1.0]], [[0.0], [3.0]], [[0.0], [2.0]]], [0, 1, 1]
TABLE_8_3 = {"musk1": 9, "musk2": 59, "elephant": 17, "tiger": 12, "fox": 14, "newsgroups01": 122, "newsgroups02": 71}


def line_of(model):
    at_zero, at_one = model.decision_function([[[0.0]], [[1.0]]])
    return at_one - at_zero, at_zero


def test_sizes_of_the_worked_example():
    pools = [(207, 47), (1017, 39), (762, 100), (544, 100), (647, 100)]
    assert [shuffled_size(*pool) for pool in pools] == [9, 59, 17, 12, 14]
    assert shuffled_size(30, 30) == 1
    assert shuffled_size(20, 1) == 20, "no larger than the pool"
    assert shuffled_size(1000, 10, noise=0.25, positive_share=0.5) == 2
    assert shuffled_size(1000, 10, noise=0.5, positive_share=0.5, label_noise=0.2) == 4  # 0.6⁴ ≤ 0.2 < 0.6³


@pytest.mark.parametrize("name", TABLE_8_3)
def test_sizes_match_table_8_3(name, context_of):
    if not name.startswith("musk") and not os.environ.get("MILPIPE_DATA"):
        pytest.skip("needs the public datasets: set MILPIPE_DATA")
    data = load_dataset(name)
    y = (data.y == np.max(data.y)).astype(int)
    assert set(SMILe().draw(context_of(data.bags, y), np.arange(len(y))).sizes) == {TABLE_8_3[name]}


@given(st.integers(1, 200), st.integers(1, 80), st.floats(0.001, 0.9))
def test_the_size_bounds_the_exact_noise(n_bags, bag_size, noise):
    n = n_bags * bag_size
    size = shuffled_size(n, n_bags, noise)
    assert hypergeom.pmf(0, n, n_bags, size) <= noise * (1 + 1e-6)
    assert size == 1 or (1 - n_bags / n) ** (size - 1) > noise, "it is the least that the bound allows"


@pytest.mark.parametrize(
    ("witnesses", "mislabelled", "params", "bound"),
    [
        (1, 0, {}, 0.1),
        (1, 0, {"noise": 0.3}, 0.3),
        (4, 0, {"positive_share": 0.2}, 0.1),
        (1, 2, {"noise": 0.3, "label_noise": 0.2}, 0.2),
    ],
)
def test_measured_noise_is_at_most_epsilon(witnesses, mislabelled, params, bound, context_of):
    y, is_positive = np.arange(20) % 2, np.zeros((20, 20))
    is_positive[1 + 2 * mislabelled :: 2, :witnesses] = 1
    context = context_of(Bags.from_list(is_positive[:, :, None]), y)
    added = SMILe("NSK", 10_000, 100, **params).draw(context, np.arange(20))
    has_positive = np.add.reduceat(is_positive.ravel()[added.rows], added.offsets[:-1]) > 0
    assert bound / 3 < 1 - has_positive[added.signs > 0].mean() <= bound
    assert not has_positive[added.signs < 0].any()


def test_draws_are_uniform_and_without_replacement(context_of):
    context = context_of(Bags.from_list(np.arange(12.0).reshape(4, 3, 1)), np.array([1, 1, 0, 0]))
    pairs = np.sort(SMILe("NSK", 6000, 0, size=2).draw(context, np.arange(4)).rows.reshape(-1, 2))
    distinct, counts = np.unique(pairs, axis=0, return_counts=True)
    assert distinct.tolist() == [[i, j] for i in range(6) for j in range(i + 1, 6)]
    assert chisquare(counts).pvalue > 0.001


def test_smilesvm_on_the_toy_set():
    assert_allclose(rank_weights(np.ones(4), 3), np.array([1, 4, 9, 16]) / 30)
    assert rank_weights(np.ones(2650), 122).sum() == pytest.approx(1)
    for size, line in ((1, (2, 1)), (50, (0.5, -0.5))):
        assert_allclose(line_of(SMILeSVM(1000, kernel="linear", size=size, tol=1e-8).fit(*TOY)), line, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_smilesvm_follows_algorithm_2(seed, task):
    bags, y = task(seed)
    model = SMILeSVM(60.0, 0.25, tol=1e-9, max_rounds=200).fit(bags, y)
    objectives = model.model_.objectives
    assert len(objectives) > 1
    assert (np.diff(objectives) <= 1e-7).all()

    positive = y[bags.owners] == 1
    n, power = positive.sum(), shuffled_size(positive.sum(), y.sum()) - 1
    rho, scores = np.arange(1.0, n + 1) ** power, np.concatenate(model.instance_scores(bags))
    costs = np.full(bags.n_instances, 30.0 / (~positive).sum())
    costs[positive] = 30.0 / n
    first = SVC(gamma=0.25, tol=1e-9).fit(bags.instances, positive, sample_weight=costs)
    one_round = SMILeSVM(60.0, 0.25, tol=1e-9, max_rounds=1).fit(bags, y)
    assert_allclose(np.concatenate(one_round.instance_scores(bags)), first.decision_function(bags.instances), atol=1e-4)

    costs[np.flatnonzero(positive)[np.argsort(scores[positive])]] = 30.0 * rho / rho.sum()
    fitted = model.model_
    norm = fitted.coef @ rbf_kernel(fitted.support, gamma=0.25) @ fitted.coef
    loss = costs @ np.maximum(0, 1 - np.where(positive, scores, -scores))
    assert objectives[-1] == pytest.approx(norm / 2 + loss, rel=1e-6), "equation 8.8"


@pytest.mark.filterwarnings("ignore:The model gives")
def test_ccnsk_on_the_worked_example():
    bags, y = [[[2.0], [4.0]], [[-1.0]], [[-3.0], [1.0]]], [1, 0, 0]
    assert_allclose(line_of(CCNSK(1000, instance_kernel="linear").fit(bags, y)), (0.5, -0.5))
    assert_allclose(line_of(CCNSK(0.15, instance_kernel="linear").fit(bags, y)), (0.2, -0.8))


@pytest.mark.filterwarnings("ignore:The model gives")
@pytest.mark.parametrize(("cost", "n_bags", "flip"), [(1000, 23, 0), (1, 23, 0), (1, 23, 1), (1, 24, 0)])
def test_ccnsk_is_an_svm_on_the_two_pools(cost, n_bags, flip, task):
    bags, y = task(n_bags=n_bags)
    y = y ^ flip
    pools, kernel = [np.concatenate(list(bags[y == label])) for label in (0, 1)], SetKernel(0.25)
    svm = SVC(kernel="precomputed", C=cost, tol=1e-9).fit(kernel(pools), [0, 1], sample_weight=np.bincount(y) / len(y))
    expected = svm.decision_function(kernel(bags, pools))
    assert_allclose(CCNSK(cost, 0.25).fit(bags, y).decision_function(bags), expected, atol=1e-5)


def test_mmd_on_the_worked_example():
    kernel = rbf_kernel(np.array([0.0, 1, 2, 2, 3, 4])[:, None], gamma=np.log(2))
    assert_allclose(mmd_test(kernel, np.arange(3), np.arange(3, 6)), (0.651906, 0.393084), atol=1e-6)
    assert mmd_test(kernel, np.arange(3), np.arange(3)) == (0, 1)


def test_the_mmd_test_holds_its_level():
    random = np.random.default_rng(0)
    kernels = (rbf_kernel(random.normal(size=(80, 2)), gamma=0.25) for _ in range(300))
    rejected = [mmd_test(kernel, np.arange(40), np.arange(40, 80))[1] < 0.05 for kernel in kernels]
    assert 0.01 < np.mean(rejected) < 0.1


def test_the_test_tells_structured_bags_from_mixed_ones():
    random, y = np.random.default_rng(0), np.arange(60) % 2
    mixed = random.normal(size=(60, 1, 2)) + y[:, None, None]  # shuffling bags of one changes nothing
    structured = mixed + 0.1 * random.normal(size=(60, 8, 2))
    alike, unlike = (compare_shuffled(list(bags), y) for bags in (mixed, structured))
    assert unlike.p_value < 1e-4 < 0.05 < alike.p_value
    assert "may well hurt" in unlike.advice
    assert "unlikely to hurt" in alike.advice
    assert "CC-NSK or NSK with SMILe" in advice(1e-9, 20)

    assert unlike.positive.tolist() == [*(y == 1), *[True] * 30, *[False] * 30]
    assert unlike.coordinates[unlike.shuffled].var() < unlike.coordinates[~unlike.shuffled].var()
    axes = unlike.plot(Figure().add_subplot())
    assert [len(marks.get_offsets()) for marks in axes.collections] == [30] * 4
    assert len(axes.lines) == 4


def test_the_test_on_odd_input():
    assert compare_shuffled([np.ones((3, 2))] * 6, [0, 1] * 3).p_value == 1
    assert compare_shuffled([[[0.0]], [[1.0]]], [0, 1]).coordinates.shape == (4, 2)
    with pytest.raises(InputError, match="pos_label"):
        compare_shuffled([[[0.0]], [[1.0]]], ["active", "inactive"])
