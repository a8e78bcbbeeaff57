import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels import SetKernel, SlicedWassersteinKernel, sliced
from milpipe.kernels.compute import streaming
from milpipe.kernels.feature_maps import FourierMap, NystroemMap
from milpipe.kernels.sliced import SlicedMap

GAMMAS = [2.0**-6, 0.125, 0.3, 1.0]
sizes = st.lists(st.integers(1, 9), min_size=1, max_size=8)


def everything(bags):
    return np.arange(len(bags))


@given(sizes, st.data(), st.booleans())
def test_selections_and_scattered_rows_stay_on_disk_and_match_memory(on_disk, task, sizes, data, is_sparse):
    bags = task(sizes)[0]
    disk = on_disk(Bags(sparse.csr_array(bags.instances), bags.offsets) if is_sparse else bags)
    chosen = data.draw(st.lists(st.integers(0, len(bags) - 1), min_size=1, max_size=10))
    some, expected = disk.select(chosen), bags[chosen]
    assert some.on_disk and not disk.instances.reads
    assert_array_equal(some.ids, expected.ids)
    rows = np.array(data.draw(st.lists(st.integers(0, some.n_instances - 1), min_size=1)))
    assert_array_equal(sparse.csr_array(some.read_at(rows)).toarray(), expected.instances[rows])
    assert_array_equal(sparse.csr_array(some.load().instances).toarray(), expected.instances)


@given(sizes)
def test_nystroem_is_exact_when_every_instance_is_a_landmark(task, sizes):
    bags = task(sizes)[0]
    layers = NystroemMap.drawn(bags, everything(bags)).embed(bags, GAMMAS)
    assert_allclose(layers @ layers.transpose(0, 2, 1), SetKernel().at_bandwidths(bags, GAMMAS), atol=1e-6)


@pytest.mark.parametrize(("kind", "error"), [(NystroemMap, 2e-3), (FourierMap, 0.03)])
def test_products_approach_the_set_kernel(task, kind, error):
    bags = task([40, 3, 1100, 200, 25, 300])[0]
    layers = kind.drawn(bags, everything(bags)).embed(bags, GAMMAS[:3])
    assert_allclose(layers @ layers.transpose(0, 2, 1), SetKernel().at_bandwidths(bags, GAMMAS[:3]), atol=error)


def test_fourier_features_are_the_cosines_and_sines(task):
    bags = task([1, 5, 300])[0]
    found = FourierMap.drawn(bags, everything(bags), 14)
    for gamma in [1e-9, 0.3, 1e4]:
        angles = [np.sqrt(2 * gamma) * (bag - found.origin) @ found.frequencies for bag in bags]
        expected = [np.hstack([np.cos(angle), np.sin(angle)]).mean(axis=0) / np.sqrt(7) for angle in angles]
        assert_allclose(found.embed(bags, [gamma])[0], expected, atol=1e-8)


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
def test_big_bags_in_float32_blocks_match_the_formula_far_from_the_origin(task, monkeypatch, scale):
    monkeypatch.setattr(streaming, "_MOST_ROWS", 1024)
    near = task([2500, 7, 1500])[0]
    far = 1e6 + near.instances + 1e3 * (np.arange(near.n_instances) % 2)[:, None]  # two clusters, far apart
    bags, gammas = Bags(far * scale, near.offsets), [gamma / scale**2 for gamma in GAMMAS]
    found = NystroemMap.drawn(bags, everything(bags), 32)
    squared = [cdist(bag, found.landmarks, "sqeuclidean") for bag in bags]
    expected = [[np.exp(-gamma * part).mean(axis=0) for part in squared] for gamma in gammas]
    assert_allclose(found.means(bags, gammas), expected, atol=1e-6)


def test_landmarks_are_distinct_and_from_training_bags(task):
    bags = Bags.from_list([np.repeat(bag, 3, axis=0) for bag in task([30] * 20)[0]])
    train = np.arange(3, 20, 2)
    found = NystroemMap.drawn(bags, train, 50)
    assert len(np.unique(found.landmarks, axis=0)) == 50
    assert set(found.owners) <= set(train)
    assert all(cdist([row], bags[owner]).min() == 0 for row, owner in zip(found.landmarks, found.owners, strict=True))


@pytest.mark.parametrize("kind", [NystroemMap, FourierMap])
def test_all_bandwidths_take_one_pass_in_bounded_blocks(task, on_disk, monkeypatch, kind):
    monkeypatch.setattr(streaming, "_MOST_ROWS", 1024)
    bags = task([3000, 2, 5, 1200])[0]
    found, disk = kind.drawn(bags, everything(bags), 16), on_disk(bags)
    assert_array_equal(found.embed(disk, GAMMAS), found.embed(bags, GAMMAS))
    assert sum(disk.instances.reads) == bags.n_instances
    assert max(disk.instances.reads) == 1024


def test_sliced_distances_are_pots_where_sizes_divide_the_quantiles(task):
    bags, sliced_map = task([1, 2, 3, 12, 4, 6])[0], SlicedMap(10, 12, seed=3)
    directions = sliced_map.directions(4)
    expected = [[ot.sliced_wasserstein_distance(a, b, projections=directions) * 2 for b in bags] for a in bags]
    kernel = SlicedWassersteinKernel(0.5, n_directions=10, n_quantiles=12, seed=3)
    assert_allclose(kernel(bags), np.exp(-0.5 * np.array(expected)), atol=1e-10)
    assert_allclose(kernel(bags[:2], bags), kernel(bags)[:2], atol=1e-10)


@given(sizes, st.integers(1, 7))
def test_quantile_means_match_repeating_every_instance(task, sizes, n_quantiles):
    bags, sliced_map = task(sizes)[0], SlicedMap(3, n_quantiles)
    ordered = [np.sort(np.repeat(bag @ sliced_map.directions(4), n_quantiles, axis=0).T) for bag in bags]
    expected = [values.reshape(3, n_quantiles, -1).mean(axis=2).ravel() for values in ordered]
    assert_allclose(sliced_map.embed(bags), np.sqrt(4 / sliced_map.width) * np.array(expected), atol=1e-12)


def test_a_huge_bag_is_sliced_a_few_directions_at_a_time(task, monkeypatch):
    bag = task([3000])[0][0]
    bags = Bags.from_list([bag, bag + np.array([3, 0, 4, 0])])
    expected = SlicedMap(8).embed(bags)
    monkeypatch.setattr(sliced, "_HELD_PROJECTIONS", 9000)
    assert_allclose(SlicedMap(8).embed(bags), expected, atol=1e-6)
    assert np.linalg.norm(expected[0] - expected[1]) == pytest.approx(5, rel=1e-5)


def test_too_many_features_for_random_directions_are_refused():
    bags = Bags(sparse.eye_array(4, 10**7, format="csr"), [0, 2, 4])
    with pytest.raises(InputError, match="NSK-Nystroem has no such limit"):
        FourierMap.drawn(bags, everything(bags))


def test_every_size_that_the_sorting_network_takes_is_sorted():
    bags = [np.random.default_rng(size).normal(size=(size, 1)) for size in range(1, sliced._NETWORK_ROWS + 3)]
    sliced_map = SlicedMap(1, 8)
    ordered = [np.sort(np.repeat(bag @ sliced_map.directions(1), 8)).reshape(8, -1).mean(axis=1) for bag in bags]
    assert_allclose(sliced_map.embed(Bags.from_list(bags)), np.array(ordered) / np.sqrt(8), atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_linear_term_brings_wide_data_closer_and_scores_agree(form):
    random, gamma = np.random.default_rng(0), 2.0**-9
    bags = Bags(form(random.normal(size=(90, 400)) * (random.random((90, 400)) < 0.05)), np.arange(0, 91, 3))
    maps = FourierMap.drawn(bags, everything(bags), 64), FourierMap.with_linear_term(bags, everything(bags), 64, 0)
    plain, fuller = (found.embed(bags, [gamma])[0] for found in maps)
    centring, exact = np.eye(30) - 1 / 30, SetKernel(gamma)(bags)  # an SVM with a bias sees the centred kernel
    errors = [np.linalg.norm(centring @ (features @ features.T - exact) @ centring) for features in (plain, fuller)]
    assert errors[1] < errors[0] / 5
    weights = random.normal(size=maps[1].width)
    assert_allclose(maps[1].bag_scores(bags, gamma, weights), fuller @ weights, atol=1e-10)
