"""Growing a decision tree on binned features."""

import numpy as np

from milpipe.compiled import compiled
from milpipe.learners.classics.trees.base import LEAF, Tree
from milpipe.learners.classics.trees.bins import ROUNDING, Binned, weight_below

GINI, ENTROPY, PROMISE = range(3)
"""Measures of a node. A cut has the sum of its children's purities, or the promise of the better one."""


@compiled(inline="always")
def _x_log_x(x: float) -> float:
    return x * np.log(x) if x > 0 else 0.0


@compiled
def worth(measure: int, negative: float, positive: float, k: float) -> float:
    """Return minus the node's impurity times its weight, or else positives / (instances + k)."""
    if measure == GINI:
        return -negative * positive / (negative + positive)
    if measure == ENTROPY:
        return _x_log_x(negative) + _x_log_x(positive) - _x_log_x(negative + positive)
    return positive / (negative + positive + max(k, 1e-300))


@compiled
def _best_cut(below: np.ndarray, total: np.ndarray, least: float, measure: int, k: float, best: float) -> int:
    """Return the first cut with the highest merit over `best` that leaves either side the weight `least`; or −1."""
    found, before, most = -1, -1.0, total[0] + total[1] - least
    for cut in range(below.shape[1]):
        negative, positive = below[0, cut], below[1, cut]
        passing = negative + positive
        if (passing != before) & (least <= passing) & (passing <= most):
            lower = worth(measure, negative, positive, k)
            upper = worth(measure, max(total[0] - negative, 0.0), max(total[1] - positive, 0.0), k)
            merit = max(lower, upper) if measure == PROMISE else lower + upper
            if merit > best:
                found, best = cut, merit
        before = passing
    return found


class Growth:
    """A tree under construction, on the rows of `binned`. `rows[node]` are those in a leaf."""

    def __init__(
        self, binned: Binned, rows: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, measure: int, k: float = 0
    ) -> None:
        self.binned, self.is_positive, self.weights = binned, is_positive, weights
        self.measure, self.k = measure, float(k)
        self.rows, self.totals, self.depths, self.cuts, self.lower = [rows], [self.total(rows)], [0], [0], [LEAF]

    def total(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.is_positive[rows], self.weights[rows], 2).astype(float, copy=False)

    def worth(self, node: int) -> float:
        return worth(self.measure, *self.totals[node].tolist(), self.k)

    def split(self, node: int, above: float = -np.inf, least_weight: float = 0.0) -> bool:
        """Give the node two children by its best cut, if one has a merit over `above` and leaves them that weight."""
        rows, total = self.rows[node], self.totals[node]
        below = weight_below(self.binned.codes, rows, self.is_positive, self.weights)
        least = max(least_weight * (1 - ROUNDING), ROUNDING * total.sum())
        cut = _best_cut(below, total, least, self.measure, self.k, above)
        if cut < 0:
            return False
        self.cuts[node] = self.binned.centred(cut, below)
        self.lower[node], passes = len(self.rows), self.binned.passes(self.cuts[node], rows)
        self.rows[node] = np.empty(0, np.intp)  # or a deep tree would hold every row once per level
        for part in (rows[passes], rows[~passes]):
            self.rows.append(part)
            self.totals.append(self.total(part))
            self.depths.append(self.depths[node] + 1)
            self.cuts.append(0)
            self.lower.append(LEAF)
        return True

    def greedily(self, max_depth: int, least_weight: float = 0.0) -> Tree:
        """Split every node whose children have more purity between them than it has."""
        for node, total in enumerate(self.totals):  # the list grows meanwhile
            if self.depths[node] < max_depth and total.min() > 0:
                self.split(node, self.worth(node) + ROUNDING * total.sum(), least_weight)
        return self.tree()

    def tree(self) -> Tree:
        features, thresholds = self.binned.features[self.cuts], self.binned.thresholds[self.cuts]
        return Tree(features, thresholds, np.array(self.lower), np.array(self.depths), np.array(self.totals))
