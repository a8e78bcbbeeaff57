"""Bags that are read a block at a time give what they give whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from milpipe import memory
from milpipe.bags import Bags
from milpipe.kernels import big_bags
from milpipe.kernels.compute.points import as_dense
from milpipe.kernels.pooling import pooled


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (memory, big_bags):
        monkeypatch.setattr(module, "BLOCK_VALUES", 40)


@pytest.fixture
def parts():
    random = np.random.default_rng(0)
    return [random.normal(size=(size, 4)) * (random.random((size, 4)) < 0.4) for size in (3, 2, 57, 10, 1, 11)]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_pooling_bags_that_are_larger_than_a_block(parts, container):
    found = pooled(Bags.from_list(map(container, parts)), ["max", "mean", "min"])
    assert_allclose(as_dense(found), [[*bag.max(axis=0), *bag.mean(axis=0), *bag.min(axis=0)] for bag in parts])


@pytest.mark.usefixtures("small_blocks")
def test_large_bags_are_transformed_as_they_are_read(parts):
    doubled = big_bags.transformed(Bags.from_list(parts), lambda rows: np.hstack([rows, rows]), 8)
    assert doubled.on_disk
    for found, bag in zip(doubled, parts, strict=True):
        assert_array_equal(found, np.hstack([bag, bag]))


def test_thinning_keeps_small_bags_and_spans_large_ones(parts):
    found = big_bags.thinned(Bags.from_list(parts), 3)
    assert found.sizes.tolist() == [3, 2, 3, 3, 1, 3]
    assert_array_equal(found[0], parts[0])
    assert_array_equal(found[2], parts[2][[0, 19, 38]])
