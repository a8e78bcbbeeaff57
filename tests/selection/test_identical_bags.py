import numpy as np
import pytest
from scipy import sparse

from milpipe import Bags
from milpipe.selection.identical_bags import bag_fingerprints, merge_identical_bags


def together(numbers):
    return np.equal.outer(numbers, numbers)


@pytest.mark.parametrize("seed", range(20))
def test_merged_groups_are_the_closure_of_equal_bags_and_given_groups(seed):
    random = np.random.default_rng(seed)
    bags = [random.integers(-1, 2, size=(random.integers(1, 4), 2)).astype(float) for _ in range(40)]
    groups = random.integers(60, size=40) if seed % 2 else None
    contents = [sorted(map(tuple, bag)) for bag in bags]
    linked = np.array([[one == other for other in contents] for one in contents])
    linked |= False if groups is None else together(groups)
    for _ in range(6):
        linked = linked @ linked
    assert (together(merge_identical_bags(Bags.from_list(bags), groups)) == linked).all()


def test_groups_that_already_hold_the_copies_come_back_as_they_are():
    bags, groups = Bags.from_list([[[1.0]], [[1.0]], [[2.0]]]), np.array(["b", "b", "a"])
    assert merge_identical_bags(bags, groups) is groups
    assert merge_identical_bags(bags[1:]) is None


def test_a_fingerprint_ignores_order_and_storage(tmp_path):
    random = np.random.default_rng(0)
    bags = [(random.normal(size=(size, 7)) * (random.random((size, 7)) < 0.4)).astype("f4") for size in (1, 9, 5000)]
    dense = Bags.from_list(bags)
    np.save(tmp_path / "rows.npy", dense.instances)
    for other in (
        Bags.from_list([random.permutation(bag).astype("f8") for bag in bags]),
        Bags.from_list([sparse.csr_array(bag) for bag in bags]),
        Bags(np.load(tmp_path / "rows.npy", mmap_mode="r"), dense.offsets),
    ):
        assert (bag_fingerprints(other) == bag_fingerprints(dense)).all()


def test_bags_that_differ_at_all_have_other_fingerprints():
    signs = 1.0 - 2 * (np.arange(2**18)[:, None] >> np.arange(18) & 1)
    assert len(np.unique(bag_fingerprints(Bags(signs, np.arange(2**18 + 1))))) == 2**18
    near = [[[1, 2], [3, 4]], [[1, 4], [3, 2]], [[2, 1], [4, 3]], [[1, 2], [3, 4], [0, 0]], [[1, 2], [3, 4 + 1e-15]]]
    assert len(set(bag_fingerprints(Bags.from_list(near)))) == 5
