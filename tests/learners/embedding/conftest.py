import numpy as np
import pytest

from milpipe.bags import Bags


class WatchedRows:
    """Rows as if on disk, with a record of what is read."""

    def __init__(self, rows):
        self.rows, self.shape, self.dtype, self.reads = rows, rows.shape, rows.dtype, []

    def __getitem__(self, span):
        found = self.rows[span]
        self.reads.append(found.shape[0])
        return found


@pytest.fixture(scope="session")
def on_disk():
    return lambda bags: Bags(WatchedRows(bags.instances), bags.offsets, bags.ids)


@pytest.fixture(scope="session")
def task():
    """Bags of noise with these sizes. In every other bag, a third of the instances are moved."""

    def make(sizes, n_features=4, seed=0):
        random, y = np.random.default_rng(seed), np.arange(len(sizes)) % 2
        bags = [random.normal(size=(size, n_features)) for size in sizes]
        for bag, label in zip(bags, y, strict=True):
            bag[: -(-len(bag) // 3), 0] += 1.5 * label
        return Bags.from_list(bags), y

    return make
