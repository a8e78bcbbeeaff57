"""The datasets and the kernel matrix that commit a6361ae wrote open whole."""

import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from milpipe import read_bags
from milpipe.kernels import SetKernel


@pytest.mark.parametrize("name", ["dataset.zarr", "dataset.parquet"])
def test_stored_dataset(release, name):
    dataset, table = read_bags(release.folder / name), release.table
    by_bag = table.drop_duplicates("bag")
    assert_array_equal(dataset.bags.load().instances, table.filter(regex="^f"))
    assert_array_equal(dataset.bags.ids, by_bag["bag"])
    assert_array_equal(dataset.y, by_bag["outcome"])
    assert_array_equal(dataset.groups, by_bag["colour"])
    assert_array_equal(dataset.instance_y, table["witness"])
    assert dataset.feature_names == ("f0", "f1", "f2", "f3")


def test_stored_kernel_matrix(release):
    matrix = zarr.open_array(release.folder / "kernel.zarr", mode="r")
    assert_allclose(matrix[:], SetKernel(0.25)(read_bags(release.folder / "dataset.zarr").bags), rtol=1e-9)
