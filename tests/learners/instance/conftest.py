import numpy as np
import pytest


def _noisy_bags(seed, n_bags=12, n_features=3, largest=5):
    """Overlapping classes, with instances repeated within and across bags."""
    random = np.random.default_rng(seed)
    y = np.arange(n_bags) % 2
    bags = [random.normal(size=(random.integers(2, largest + 1), n_features)) for _ in y]
    for bag in bags[1::2]:
        bag[0] += 1.5
    for place in range(0, n_bags, 3):
        bags[place] = np.vstack([bags[place], bags[place][-1], bags[0][0]])
    return bags, y


@pytest.fixture(scope="session")
def noisy_bags():
    return _noisy_bags
