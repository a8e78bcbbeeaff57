import numpy as np
import pytest

from milpipe import Bags
from milpipe.learners.classics.base import Labelled


def _noise(seed=0, n_bags=20, width=3, zeros=0.0):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 6, n_bags)
    values = random.normal(size=(sizes.sum(), width)) * (random.random((sizes.sum(), width)) >= zeros)
    bags = Bags(values, np.append(0, sizes.cumsum()))
    return Labelled(bags, np.arange(n_bags) % 2 == 0, random.uniform(0.5, 2, n_bags))


@pytest.fixture(scope="session")
def noise():
    """Makes weighted bags whose labels mean nothing."""
    return _noise
