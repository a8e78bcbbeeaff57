import pickle

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from milpipe import Bags, BagScaler, InputError
from milpipe.data.labels import positive_position, two_classes
from milpipe.kernels import SetKernel
from milpipe.kernels.compute.points import as_dense

MATRIX = np.arange(18.0).reshape(6, 3) ** 2
OFFSETS, IDS = [0, 1, 4, 6], ["007", "b", "c"]


@pytest.fixture(params=["dense", "csr", "memmap", "zarr"])
def bags(request, tmp_path):
    if request.param == "memmap":
        np.save(tmp_path / "x.npy", MATRIX)
        return Bags(np.load(tmp_path / "x.npy", mmap_mode="r"), OFFSETS, IDS)
    if request.param == "zarr":
        return Bags(zarr.create_array(tmp_path / "x.zarr", data=MATRIX), OFFSETS, IDS)
    return Bags(MATRIX if request.param == "dense" else sparse.csr_matrix(MATRIX), OFFSETS, IDS)


def test_indexing(bags):
    assert (len(bags), bags.n_instances, bags.n_features, bags.sizes.tolist()) == (3, 6, 3, [1, 3, 2])
    assert_array_equal(as_dense(bags[-1]), MATRIX[4:])
    assert [bag.shape for bag in pickle.loads(pickle.dumps(bags))] == [(1, 3), (3, 3), (2, 3)]
    for which, rows in [
        ([2, 0, 2], [4, 5, 0, 4, 5]),
        (slice(1, None), [1, 2, 3, 4, 5]),
        ([True, False, True], [0, 4, 5]),
    ]:
        assert_array_equal(as_dense(bags[which].instances), MATRIX[rows])
        assert_array_equal(bags[which].ids, np.array(IDS)[which])
    with pytest.raises(IndexError):
        bags[3]


def test_scaling_gives_the_same_distances_in_every_container(bags):
    scaled = BagScaler().fit_transform(bags)
    expected = Bags((MATRIX - MATRIX.mean(axis=0)) / MATRIX.std(axis=0), OFFSETS)
    assert (scaled.is_sparse, scaled.on_disk, scaled.ids.tolist()) == (bags.is_sparse, bags.on_disk, IDS)
    assert_allclose(SetKernel(0.3)(scaled), SetKernel(0.3)(expected), atol=1e-12)


def test_scaler_leaves_a_constant_feature_at_zero():
    scaled = BagScaler().fit_transform([np.array([[0.1, 1.0]] * 3), np.array([[0.1, 3.0]] * 3)])
    assert_allclose(scaled.instances, [[0, -1]] * 3 + [[0, 1]] * 3, atol=1e-15)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], "no bags"),
        ([np.ones((1, 2)), []], "Bag '1' is empty"),
        ([np.ones((1, 2)), [[1, 2], [3, np.nan]]], r"Bag '1' holds NaN \(instance 1, feature 1"),
        ([sparse.csr_array([[0, np.inf]])], "Bag '0' holds infinity"),
        ([[[1e200]]], "below 1e"),
        ([np.ones((1, 2)), np.ones((1, 3))], "Bag '1' has 3 features"),
        (np.ones((4, 2)), "a bag is a 2-D array"),
        ([[["a"]]], "real numbers"),
    ],
)
def test_bad_bags_are_named(parts, message):
    with pytest.raises(InputError, match=message):
        Bags.from_list(parts)


def test_bags_on_disk_are_checked_as_they_are_read(tmp_path):
    bags = Bags(zarr.create_array(tmp_path / "x.zarr", data=np.where(MATRIX == 225, np.nan, MATRIX)), OFFSETS, IDS)
    assert bags[1].shape == (3, 3)
    with pytest.raises(InputError, match="Bag 'c' holds NaN"):
        bags[2]


@pytest.mark.parametrize(
    "pair",
    [(0, 1), (-1, 1), (1, 2), (False, True), ("No", "YES"), ("no", "Yes"), ("negative", "Positive"), ("-1", "+1")],
)
def test_the_obvious_positive_class_is_inferred(pair):
    classes = two_classes(pair, 2)
    assert classes[positive_position(classes, None, "positive")] == pair[1]


def test_other_positive_classes_must_be_named():
    classes = two_classes(["inactive", "active"], 2)
    assert classes[positive_position(classes, "Active", "--positive")] == "active"
    with pytest.raises(InputError, match="Name it with --positive"):
        positive_position(classes, None, "--positive")
    with pytest.raises(InputError, match="no class 'toxic'"):
        positive_position(classes, "toxic", "--positive")
