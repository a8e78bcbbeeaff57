import math

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from threadpoolctl import threadpool_limits

from milpipe import Bags, InputError, load_dataset
from milpipe.kernels import BagKernel, EMDKernel, Level2Kernel, MiGraphKernel, SetKernel
from milpipe.kernels.compute.gaussian import gaussian
from milpipe.kernels.compute.points import BaggedPoints, WeightedBags
from milpipe.kernels.tables.comparison import compare
from milpipe.kernels.tables.geometry import Geometry
from milpipe.kernels.tables.means import MeanTable
from milpipe.kernels.tables.transport import TransportTable


@st.composite
def bag_lists(draw):
    """Singletons to bags wider than a tile; continuous, tied or mostly zero; with repeats; far from the origin."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    sizes = draw(st.lists(st.sampled_from([1, 1, 2, 3, 5, 8, 17, 40, 270]), min_size=2, max_size=6))
    texture = draw(st.sampled_from(["normal", "ties", "mostly zero", "far clusters"]))
    width = 60 if texture == "mostly zero" else draw(st.integers(1, 9))
    matrix = random.normal(size=(sum(sizes), width))
    if texture == "ties":
        matrix = np.round(matrix)
    elif texture == "mostly zero":
        matrix *= random.random(matrix.shape) < 0.04
    elif texture == "far clusters":
        matrix += 1e5 * random.integers(2, size=(len(matrix), 1))
    copies = random.integers(len(matrix), size=(2, len(matrix) // 4))
    matrix[copies[0]] = matrix[copies[1]]
    return np.split(matrix + draw(st.sampled_from([0, 0, 1e6])), np.cumsum(sizes)[:-1])


def pairwise(function, bags):
    return np.array([[function(a, b) for b in bags] for a in bags])


def rbf(a, b, gamma):
    return np.exp(-gamma * cdist(a, b, "sqeuclidean"))


def emd(a, b):
    return ot.emd2(np.full(len(a), 1 / len(a)), np.full(len(b), 1 / len(b)), cdist(a, b), numItermax=10**7)


def assert_matches(kernel, bags, expected, **tolerance):
    """The square matrix, a cross block, and both from sparse bags."""
    tolerance = tolerance or {"atol": 1e-9, "rtol": 1e-9}
    for given_bags in (bags, [sparse.csr_array(bag) for bag in bags]):
        square = kernel(given_bags)
        assert_allclose(square, expected, **tolerance)
        assert_array_equal(square, square.T)
        assert_allclose(kernel(given_bags[1:], bags[:2]), expected[1:, :2], **tolerance)
    assert_allclose(kernel(bags[1:], given_bags[:2]), expected[1:, :2], **tolerance)


gammas = st.sampled_from([2.0**-9, 0.003, 0.1, 0.5, 1.0, 7.3, 128.0])


@given(
    bag_lists(),
    gammas,
    st.sampled_from(["rbf", "linear", "poly"]),
    st.sampled_from(["none", "averaging", "featurespace"]),
)
def test_set_kernel_matches_brute_force(bags, gamma, kind, normalization):
    formulas = {
        "rbf": lambda a, b: rbf(a, b, gamma).sum(),
        "linear": lambda a, b: (a @ b.T).sum(),
        "poly": lambda a, b: ((gamma * a @ b.T + 2) ** 3).sum(),
    }
    sums = pairwise(formulas[kind], bags)
    norms = {"none": np.ones(len(bags)), "averaging": list(map(len, bags)), "featurespace": np.sqrt(sums.diagonal())}
    expected = sums / np.maximum(np.outer(norms[normalization], norms[normalization]), 1e-300)
    kernel = SetKernel(gamma, instance_kernel=kind, normalization=normalization, coef0=2)
    assert_matches(kernel, bags, expected, rtol=1e-9, atol=1e-12 * max(1, np.abs(expected).max()))


@given(bag_lists(), gammas, gammas)
def test_level2_matches_brute_force(bags, gamma, gamma2):
    means = pairwise(lambda a, b: rbf(a, b, gamma).mean(), bags)
    squared_mmd = means.diagonal()[:, None] + means.diagonal() - 2 * means
    assert_matches(Level2Kernel(gamma, gamma2), bags, np.exp(-gamma2 * squared_mmd))


@given(bag_lists(), gammas)
def test_migraph_matches_brute_force(bags, gamma):
    def weights(bag):
        threshold = pdist(bag).mean() * (1 - 1e-9) if len(bag) > 1 else 0
        inverse = 1 / ((cdist(bag, bag) < threshold) | np.eye(len(bag), dtype=bool)).sum(axis=1)
        return inverse / inverse.sum()

    assert_matches(MiGraphKernel(gamma), bags, pairwise(lambda a, b: weights(a) @ rbf(a, b, gamma) @ weights(b), bags))


@given(bag_lists())
def test_emd_matches_pot(bags):
    expected, joined = pairwise(emd, bags), Bags.from_list(bags)
    assert_allclose(TransportTable().between(joined, joined, None, [0])[0], expected, rtol=1e-9, atol=1e-9)
    assert_matches(EMDKernel(0.2), bags, np.exp(-0.2 * expected))


def test_emd_matches_pot_on_the_most_uneven_musk_bags():
    bags = load_dataset("musk2").bags
    some = [bags[i].astype(float) for i in np.argsort(bags.sizes)[[0, 30, 60, 90, -2, -1]]]
    assert_allclose(-np.log(EMDKernel(1e-3)(some)) * 1e3, pairwise(emd, some), rtol=1e-9, atol=1e-9)


@given(bag_lists(), st.integers(-30, 0), st.integers(0, 23))
def test_a_bandwidths_values_do_not_depend_on_the_others(bags, lowest, place):
    joined, window = Bags.from_list(bags), [2.0**power for power in range(lowest, lowest + 24)]
    table = MeanTable().between(joined, joined, None, window)
    assert_array_equal(table[place], MeanTable().between(joined, joined, None, [0.3, window[place]])[1])
    assert_array_equal(table[[place, place]], MeanTable().between(joined, joined, None, [window[place]] * 2))
    assert_allclose(table[place], pairwise(lambda a, b: rbf(a, b, window[place]).mean(), bags), rtol=1e-9, atol=1e-100)


@pytest.mark.parametrize("kernel", [SetKernel(normalization="none"), Level2Kernel(), EMDKernel()], ids=repr)
def test_many_bandwidths_at_once_equal_one_at_a_time(kernel):
    bags, values = load_dataset("musk1").bags[:20], [2.0**-20, "auto", 3e-6, 2.0**-20]
    assert_array_equal(kernel.at_bandwidths(bags, values), [kernel.replaced(gamma=value)(bags) for value in values])


@given(bag_lists(), st.booleans())
def test_one_pass_feeds_the_set_kernel_and_the_nearest_members_both_ways(bags, is_square):
    others = bags if is_square else bags[::-2]
    rows = WeightedBags.evenly(BaggedPoints.with_duplicates(Bags.from_list(bags), None))
    columns = rows if is_square else WeightedBags.evenly(BaggedPoints.with_duplicates(Bags.from_list(others), None))
    means, to_row_bags, to_column_bags = compare(rows, columns, [0.5, 0.1, 2.0])
    expected = [[[rbf(a, b, gamma).mean() for b in others] for a in bags] for gamma in (0.5, 0.1, 2.0)]
    assert_allclose(means, expected, atol=1e-9)
    for found, own, across in ((to_row_bags, bags, others), (to_column_bags, others, bags)):
        assert_allclose(found, [cdist(bag, np.vstack(across), "sqeuclidean").min(axis=0) for bag in own], rtol=1e-9)


def test_the_fast_exponential_is_accurate_and_flushes_to_zero():
    distances = np.linspace(0, 290, 100_001)
    assert_allclose(gaussian(distances, 1.0), np.exp(-distances), rtol=1e-15)
    assert gaussian(np.array([0, 400, 1e300, np.inf]), 1.0).tolist() == [1, 0, 0, 0]


def test_worked_examples():
    def line(*bags):
        return [np.array(bag, dtype=float)[:, None] for bag in bags]

    pair, gamma = line([0, 1], [0, 2]), math.log(2)
    assert_allclose(SetKernel(gamma, normalization="none")(pair), [[3, 33 / 16], [33 / 16, 17 / 8]])
    assert SetKernel(gamma)(pair)[0, 1] == pytest.approx(33 / 64)
    assert SetKernel(gamma, normalization="featurespace")(pair)[0, 1] == pytest.approx(0.816872, abs=1e-6)
    assert Level2Kernel(gamma, 1.0)(pair)[0, 1] == pytest.approx(math.exp(-1 / 4))
    assert_allclose(EMDKernel(1.0)(line([0, 1]), line([0, 2], [0, 1, 2])), math.exp(-1 / 2))
    assert_allclose(MiGraphKernel(100.0)(line([0, 1, 10]), line([0], [1], [10])), [[1 / 4, 1 / 4, 1 / 2]])
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    subsets = [corners[[i, j]] for i in range(4) for j in range(i)]
    assert np.linalg.eigvalsh(EMDKernel(0.1)(subsets))[0] == pytest.approx(-0.01068, abs=1e-5)


@pytest.mark.parametrize("kernel", [SetKernel(), Level2Kernel(), MiGraphKernel(), EMDKernel()], ids=repr)
def test_defaults_come_from_the_training_side_and_ignore_units_and_threads(kernel):
    bags = load_dataset("musk1").bags
    square = kernel(bags)
    assert 0.01 < np.median(square) < 0.9
    assert_allclose(kernel(bags[:5], bags), square[:5], atol=1e-9)
    assert_allclose(kernel([bag * 1024 for bag in bags]), square, atol=1e-9)
    with threadpool_limits(1):
        assert_array_equal(kernel(bags), square)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (SetKernel(-1), "gamma must be a positive number"),
        (Level2Kernel(1.0, "median"), "gamma2 must be a positive number"),
        (SetKernel(normalization="average"), "Did you mean 'averaging'"),
        (SetKernel(instance_kernel="polynomial"), "Did you mean 'poly'"),
    ],
)
def test_bad_parameters(kernel, message):
    with pytest.raises(InputError, match=message):
        kernel([np.eye(2), np.ones((1, 2))])


def test_emd_refuses_a_huge_bag():
    with pytest.raises(InputError, match="at most 10,000 instances"):
        EMDKernel(1.0)([np.zeros((10_001, 1))])


@pytest.mark.parametrize(
    ("values", "message"), [([[1, 2]], "shape"), ([[1, 2], [3, 4]], "not symmetric"), ([[1, np.nan], [0, 1]], "nan")]
)
def test_a_users_kernel_is_checked(values, message):
    class Broken(BagKernel):
        def block(self, bags, other):
            return values

    with pytest.raises(InputError, match=message):
        Broken()([np.eye(2), np.eye(2)])


@pytest.mark.parametrize("length", [0, 1, 15, 16, 17, 33])
def test_the_fast_exponential_takes_any_length(length):
    distances = np.arange(length) / 3
    assert_allclose(gaussian(distances, 0.7), np.exp(-0.7 * distances), rtol=1e-15)


@given(bag_lists(), st.booleans())
def test_the_spread_is_the_sum_of_the_training_variances(bags, is_sparse):
    joined = Bags.from_list([sparse.csr_array(bag) for bag in bags] if is_sparse else bags)
    train = np.arange(0, len(bags), 2)
    expected = np.concatenate(bags[::2]).var(axis=0).sum()
    assert Geometry(joined, train).spread == pytest.approx(expected, rel=1e-8, abs=1e-15)
