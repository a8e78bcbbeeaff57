import numpy as np
import pytest

from milpipe.bags import Bags


@pytest.fixture
def planted():
    """Bags of noise. Label k holds where the bag's instance k is shifted along feature k."""

    def make(n_bags=60, n_labels=1, seed=0, rate=0.5, shift=5.0, sizes=(3, 8)):
        random = np.random.default_rng(seed)
        y = (random.random((n_bags, n_labels)) < rate).astype(int)
        bags = [random.normal(size=(random.integers(*sizes), 5)) for _ in y]
        for bag, labels in zip(bags, y, strict=True):
            bag[range(n_labels), range(n_labels)] += shift * labels
        return Bags.from_list(bags), y[:, 0] if n_labels == 1 else y

    return make
