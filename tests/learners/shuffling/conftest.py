import numpy as np
import pytest

from milpipe import Bags
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.context import Context


def _task(seed=0, n_bags=24, largest=6):
    """Overlapping classes, with instances repeated within and across bags."""
    random = np.random.default_rng(seed)
    y = np.arange(n_bags) % 2
    bags = [random.normal(size=(random.integers(2, largest + 1), 3)) for _ in y]
    for bag in bags[1::2]:
        bag[0] += 2
    for place in range(0, n_bags, 5):
        bags[place] = np.vstack([bags[place], bags[place][-1], bags[0][0]])
    return Bags.from_list(bags), y


def _context(bags, y, train=None):
    train = np.arange(len(y)) if train is None else train
    signs = np.zeros(len(y))
    signs[train] = 2.0 * y[train] - 1
    return Context(Geometry(bags, train), signs, np.array([0, 1]), np.ones(len(y)))


@pytest.fixture(scope="session")
def task():
    return _task


@pytest.fixture(scope="session")
def context_of():
    return _context
