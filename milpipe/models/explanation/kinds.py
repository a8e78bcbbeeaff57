"""Permutation importance of kinds of instance, such as cell types.

A bag's instances of one kind are exchanged for those of a random other bag, and take up the share that they have
there. So a kind matters if either its abundance or its features do.
"""

from functools import lru_cache

import numpy as np
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.models.explanation.probe import Probe

_FEWEST_BAGS, _MOST_BAGS = 30, 500  # to exchange a kind in


def kind_importances(probe: Probe, kinds: np.ndarray, n_kinds: int) -> np.ndarray:
    """Return the root mean square change of the score for each kind. `kinds` numbers the probe's instances from 0."""
    bags, random = probe.bags, probe.random
    kinds_of, bag_at = bags.split(kinds), lru_cache(maxsize=2)(bags.__getitem__)

    @lru_cache(maxsize=1)
    def donor_of(position: int) -> int:
        """All kinds of a bag have the same donor, which is then read once."""
        return int(position + random.integers(1, len(bags))) % len(bags)

    def exchanged(position: int, kind: int) -> Matrix:
        donor, bag = donor_of(position), bag_at(position)
        kept, offered = np.flatnonzero(kinds_of[position] != kind), np.flatnonzero(kinds_of[donor] == kind)
        n_taken = round(len(offered) * bags.sizes[position] / bags.sizes[donor])
        taken = np.resize(random.permutation(offered), n_taken)
        if not len(kept) + n_taken:
            return bag
        parts = [bag[kept], bag_at(donor)[taken]]
        return sparse.vstack(parts, format="csr") if sparse.issparse(bag) else np.concatenate(parts)

    n_bags = int(np.clip(probe.budget // n_kinds, _FEWEST_BAGS, _MOST_BAGS))
    return np.sqrt(probe.mean_squared_changes(exchanged, range(n_kinds), probe.sample(n_bags)))
