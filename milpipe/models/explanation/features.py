"""Permutation importance of features, at the cost of a few predictions however many features there are.

A feature is permuted by giving each instance the value of a random instance of any bag. Where the budget does not reach
to permuting each feature alone, they are ordered by how closely they go with the score. The first are permuted alone,
and the others in ever larger groups. The groups that matter most are then split, in a few rounds.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from milpipe.bags import Matrix
from milpipe.kernels.pooling import pooled
from milpipe.memory import rows_per_block
from milpipe.models.explanation.probe import Probe
from milpipe.progress import stages

Group = tuple[int, ...]

_FEWEST_BAGS_FOR_ALL, _FEWEST_BAGS, _MOST_BAGS = 16, 5, 500  # to permute a feature or a group in
_FIRST_SHARE, _SPLITTING_SHARES, _LAST_SHARE = 0.35, (0.15, 0.15, 0.15), 0.2  # of the budget
_PARTS_PER_SPLIT, _N_MEASURED_AGAIN = 5, 10
_MOST_DONORS = 2**14


def feature_importances(probe: Probe) -> tuple[np.ndarray, np.ndarray]:
    """Return the root mean square change of the score for each feature, and the size of the group it was measured in.

    The features of a group share its mean square equally. A constant feature has importance 0.
    """
    features, permutation = _promising_first(probe), _Permutation(probe)
    squares: dict[Group, float] = {}
    n_each = min(probe.budget // max(len(features), 1), _MOST_BAGS)
    if n_each < min(_FEWEST_BAGS_FOR_ALL, len(probe.bags)):
        squares = _in_groups(permutation, features)
    elif features:
        squares = permutation.measured([(feature,) for feature in features], n_each)
    importances, group_sizes = np.zeros(probe.bags.n_features), np.ones(probe.bags.n_features, int)
    for group, square in squares.items():
        importances[list(group)], group_sizes[list(group)] = math.sqrt(square / len(group)), len(group)
    return importances, group_sizes


def covariate_importances(probe: Probe) -> dict[str, float]:
    """Return the root mean square change of the score when a covariate is permuted among the bags, by its name."""
    covariates, found = probe.bags.covariates, {}
    for name in () if covariates is None else covariates.dtype.names or ():
        permuted = np.array(covariates)
        permuted[name] = probe.random.permutation(permuted[name])
        changes = probe.score(probe.bags.with_covariates(permuted)) - probe.scores
        found[name] = math.sqrt(np.mean(changes**2))
    return found


def _promising_first(probe: Probe) -> list[int]:
    """Return the features that vary, ordered by how well their minimum, maximum or mean correlates with the score."""
    vectors, n_features = pooled(probe.bags, ("min", "max", "mean")), probe.bags.n_features
    centred = probe.scores - probe.scores.mean(axis=1, keepdims=True)
    covariances = np.abs(centred @ vectors).max(axis=0) / StandardScaler(with_mean=False).fit(vectors).scale_
    order = np.argsort(-covariances.reshape(-1, n_features).max(axis=0), kind="stable")
    spans = vectors[:, n_features : 2 * n_features].max(axis=0) - vectors[:, :n_features].min(axis=0)
    varies = (spans.toarray() if sparse.issparse(spans) else spans) > 0
    return list(order[varies[order]].tolist())


class _Permutation:
    """Replaces features of the probe's bags by those of donors: a random sample of all their instances."""

    def __init__(self, probe: Probe) -> None:
        bags, self.probe = probe.bags, probe
        n_donors = min(_MOST_DONORS, rows_per_block(probe.width))
        # Each bag gives equally many, so that a few large ones do not stand for all.
        owners = probe.random.integers(len(bags), size=n_donors)
        rows = bags.offsets[owners] + probe.random.integers(bags.sizes[owners])
        self.donors, self.bag_at = bags.read_at(rows), lru_cache(maxsize=1)(bags.__getitem__)

    def measured(self, groups: list[Group], n_bags: int) -> dict[Group, float]:
        """Return the mean squared change of the score from permuting each group in the same `n_bags` bags."""
        columns = [np.array(group) for group in groups]
        squares = self.probe.mean_squared_changes(self._permuted, columns, self.probe.sample(n_bags))
        return dict(zip(groups, squares.tolist(), strict=True))

    def _permuted(self, position: int, columns: np.ndarray) -> Matrix:
        bag = self.bag_at(position)
        rows = self.probe.random.integers(self.donors.shape[0], size=bag.shape[0])
        if sparse.issparse(bag):
            return _only(bag, columns, invert=True) + _only(self.donors[rows], columns, invert=False)
        permuted = bag.copy()
        permuted[:, columns] = self.donors[rows[:, None], columns]
        return permuted


def _only(rows: Matrix, columns: np.ndarray, invert: bool) -> Matrix:
    """Return sparse rows with zeros in all other columns or, if `invert`, in these."""
    values = rows.data * np.isin(rows.indices, columns, invert=invert)
    return sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)


def _in_groups(permutation: _Permutation, features: list[int]) -> dict[Group, float]:
    """Return the mean squared changes of groups that partition the features, and are small where they matter."""
    budget = permutation.probe.budget
    n_bags = max(_FEWEST_BAGS, math.isqrt(budget) // 4)
    first, *splitting, last = stages([_FIRST_SHARE, *_SPLITTING_SHARES, _LAST_SHARE])
    n_alone = min(max(2, int(_FIRST_SHARE * budget / n_bags / 2)), len(features))
    edges = np.unique(np.r_[:n_alone, np.geomspace(n_alone, len(features), n_alone + 1).round()]).astype(int)
    with first:
        squares = permutation.measured([tuple(part.tolist()) for part in np.split(features, edges[1:-1])], n_bags)

    for stage, share in zip(splitting, _SPLITTING_SHARES, strict=True):
        parts: list[Group] = []
        for group in sorted((group for group in squares if group[1:]), key=lambda group: -squares[group]):
            parts += [tuple(part.tolist()) for part in np.array_split(group, min(len(group), _PARTS_PER_SPLIT))]
            del squares[group]
            if (len(parts) + _PARTS_PER_SPLIT) * n_bags > share * budget:
                break
        with stage:
            squares |= permutation.measured(parts, n_bags) if parts else {}

    best = sorted(squares, key=lambda group: -squares[group] / len(group))[:_N_MEASURED_AGAIN]
    n_more = max(1, int(_LAST_SHARE * budget / len(best)))
    with last:
        for group, square in permutation.measured(best, n_more).items():
            squares[group] = (n_bags * squares[group] + n_more * square) / (n_bags + n_more)
    return squares
