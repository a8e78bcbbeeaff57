"""Where a network starts: at single instances whose likes occur mostly in bags of one class.

From a random start, attention is even, and five witnesses among a thousand instances give hardly any gradient. The
network then memorises its bags before it finds them. Trying many instances as the concept, as Diverse Density does,
takes only one matrix product.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from milpipe.bags import Bags
from milpipe.kernels.compute.tiles import spans
from milpipe.learners.attention.losses import Loss
from milpipe.learners.attention.network import GatedNetwork
from milpipe.memory import BLOCK_VALUES
from milpipe.threads import map_tiles

N_EXEMPLARS = 2048
_UNUSUAL_SHARE = 0.25
_N_STARTING_UNITS = 4
_ROWS_IN_CACHE = 256


@dataclass(frozen=True, eq=False)
class Exemplars:
    """Instances, and how well each bag matches each of them. No label goes into this.

    Attributes
    ----------
    points : array of shape (n_exemplars, n_inputs)
    owners : array of shape (n_exemplars,)
        The position of the bag that each came from.
    matches : array of shape (n_bags, n_exemplars)
        The largest product with an instance of the bag. An exemplar's own bag gets the median.
    ranks : array of shape (n_bags, n_exemplars)
        The ranks of `matches` among the bags.
    """

    points: np.ndarray
    owners: np.ndarray
    matches: np.ndarray
    ranks: np.ndarray

    @classmethod
    def drawn(cls, bags: Bags, random: np.random.Generator) -> Self:
        """Draw most exemplars at random, and add the instances least like those, among which very rare kinds are."""
        total = n_exemplars(len(bags), bags.n_instances)
        n_unusual = int(_UNUSUAL_SHARE * total)
        rows = _first_of_each_bag(bags, random.random(bags.n_instances), total - n_unusual, random)
        matches, familiarity = _best_matches(bags, rows)
        if n_unusual:
            familiarity[rows] = np.inf
            unusual = _first_of_each_bag(bags, familiarity, n_unusual, random)
            rows, matches = np.r_[rows, unusual], np.hstack([matches, _best_matches(bags, unusual)[0]])
        owners = _owners(bags, rows)
        matches[owners, np.arange(len(rows))] = np.median(matches, axis=0)
        return cls(bags.instances[rows], owners, matches, rankdata(matches, axis=0).astype(np.float32))

    def correlations(self, loss: Loss, train: np.ndarray) -> np.ndarray:
        """Return the correlation of each exemplar's ranks with the targets at `train`, or 0 if its bag is not there."""
        shares = loss.weights[train] / loss.weights[train].sum()
        ranks, targets = self.ranks[train] - shares @ self.ranks[train], loss.targets[train] / loss.unit
        targets = targets - shares @ targets
        spreads = np.sqrt((shares @ ranks**2) * (shares @ targets**2))
        return np.isin(self.owners, train) * ((shares * targets) @ ranks) / np.maximum(spreads, 1e-6)

    def start(self, network: GatedNetwork, loss: Loss, train: np.ndarray, bag_size: float) -> None:
        """Make a few hidden units respond to the most telling exemplars, strongly enough to hold a bag's attention."""
        correlations, layers = self.correlations(loss, train), network.layers
        best = np.argsort(-np.abs(correlations), kind="stable")[: min(_N_STARTING_UNITS, network.n_units)]
        if not (strengths := correlations[best] ** 4).any():
            return
        matches, shares = self.matches[np.ix_(train, best)], strengths / strengths.sum()
        slopes = 0.5 / np.maximum(matches.std(axis=0), 1e-3 * network.n_inputs)
        signals = np.arange(len(best))
        gates = signals + network.n_units
        layers.hidden[signals] = layers.hidden[gates] = slopes[:, None] * self.points[best]
        layers.hidden_bias[gates, 0] = -slopes * matches.mean(axis=0)  # A gate is half open at the average match.
        layers.hidden_bias[signals] = layers.hidden_bias[gates] + 1
        layers.heads[:, signals] = 2 * np.log(bag_size) * shares, loss.reach * np.sign(correlations[best]) * shares
        layers.bias[:] = -0.5 * np.tanh(1) * layers.heads[1].sum()


def n_exemplars(n_bags: int, n_instances: float) -> int:
    """Return how many exemplars are tried: fewer where the table of matches would be large."""
    return int(max(1, min(N_EXEMPLARS, n_instances, BLOCK_VALUES // n_bags)))


def _first_of_each_bag(bags: Bags, keys: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return up to `count` row numbers, in order: those with the lowest keys in each bag, and as many from each."""
    per_bag, chosen = -(-count // len(bags)), np.sort(random.permutation(len(bags))[:count])
    lowest = [
        start + np.argsort(keys[start:stop], kind="stable")[:per_bag]
        for start, stop in zip(bags.offsets[chosen], bags.offsets[chosen + 1], strict=True)
    ]
    return np.sort(random.permutation(np.concatenate(lowest))[:count])


def _best_matches(bags: Bags, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare all instances with the exemplars at the sorted `rows`.

    Return each bag's largest product with each exemplar, and each instance's largest with one from another bag.
    """
    points, own = np.ascontiguousarray(bags.instances[rows].T), np.searchsorted(rows, bags.offsets)
    matches, familiarity = np.full((len(bags), len(rows)), -np.inf, "f4"), np.empty(bags.n_instances, "f4")

    def compare(bag: int) -> None:
        for block in spans(bags.offsets[bag], bags.offsets[bag + 1], _ROWS_IN_CACHE):
            products = bags.instances[block] @ points
            np.maximum(matches[bag], products.max(axis=0), out=matches[bag])
            products[:, own[bag] : own[bag + 1]] = -np.inf
            familiarity[block] = products.max(axis=1)

    list(map_tiles(compare, range(len(bags))))
    return matches, familiarity


def _owners(bags: Bags, rows: np.ndarray) -> np.ndarray:
    return np.searchsorted(bags.offsets, rows, side="right") - 1
