import numpy as np
import pytest


@pytest.fixture
def random_bags():
    def make(seed, n_bags, n_features=3, largest=6):
        """With duplicate instances, and a sign for each bag."""
        random = np.random.default_rng(seed)
        bags = [random.normal(size=(random.integers(1, largest + 1), n_features)) for _ in range(n_bags)]
        for bag in bags[::3]:
            bag[-1] = bag[0]
        for bag in bags[::2]:
            bag[0, 0] += 2.5
        return bags, np.where(np.arange(n_bags) % 2, -1, 1)

    return make
