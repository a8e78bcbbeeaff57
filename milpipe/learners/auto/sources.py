"""Label-free descriptions of scaled bags. One pass over the instances gives several named blocks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.compiled import compiled
from milpipe.kernels.compute.gaussian import NEGLIGIBLE, exponentials, gaussian
from milpipe.kernels.compute.pairwise import TILE, Pairwise
from milpipe.kernels.compute.points import Cloud, Points, bag_runs
from milpipe.kernels.feature_maps import FeatureMap
from milpipe.kernels.pooling import pooled
from milpipe.kernels.sliced import SlicedMap
from milpipe.kernels.tables.comparison import Comparison, compare
from milpipe.kernels.tables.geometry import Tile
from milpipe.kernels.tables.means import MeanTable, Weighted
from milpipe.kernels.tables.transport import TransportTable
from milpipe.learners.auto.scalings import spread_rows

Blocks = dict[str, Matrix]
"""Each has a row per bag: a vector, or a value against each training bag."""

GAMMAS = (1.0, 4.0)
N_PROTOTYPES = 2048
_MATCH_GAMMA = 2.0
_LANDMARK_GAMMA = 1.0
_SMALL_NORM = 0.1


class Source(Protocol):
    def describe(self, bags: Bags) -> Blocks:
        """The blocks of bags that are scaled and in memory."""

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        """How many numbers that holds in memory for a bag of each size."""


@dataclass(frozen=True)
class Statistics:
    """Each feature's extremes and mean, and how far the bag reaches from the typical instance."""

    def describe(self, bags: Bags) -> Blocks:
        statistics, extent = pooled(bags, ("min", "max", "mean")), _extent(bags)
        both = sparse.hstack([extent, statistics], format="csr") if bags.is_sparse else np.hstack([extent, statistics])
        blocks = {"extremes": statistics[:, : 2 * bags.n_features], "extent": extent, "reach": extent[:, :2]}
        return blocks | {"statistics": statistics, "all": both}

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return sizes


def _extent(bags: Bags) -> np.ndarray:
    """Logarithms of the largest, second largest, mean and least of the instances' two norms, and of the bag's size."""
    starts, ends, owners = bags.offsets[:-1], bags.offsets[1:], bags.owners
    norms = np.sqrt(Points(bags.instances).squared_norms), abs(bags.instances).sum(axis=1) / np.sqrt(bags.n_features)
    ordered = np.column_stack([values[np.lexsort((values, owners))] for values in norms])
    means = np.add.reduceat(ordered, starts) / bags.sizes[:, None]
    parts = ordered[ends - 1], ordered[np.maximum(ends - 2, starts)], means, ordered[starts], bags.sizes[:, None]
    return np.log(np.hstack(parts) + _SMALL_NORM)


@dataclass(frozen=True, eq=False)
class Nearness:
    """All that comes of the distances between a bag's instances and those of the training `bags`."""

    bags: Bags
    own_means: np.ndarray

    @classmethod
    def of(cls, bags: Bags) -> tuple[Self, Blocks]:
        """With the blocks of these bags, which take half the pairs."""
        side = _weighted(bags)
        comparison = compare(side, side, GAMMAS)
        own = comparison.means.diagonal(axis1=1, axis2=2).copy()
        return cls(bags, own), _nearness_blocks(comparison, side, side, own, own)

    @cached_property
    def _training(self) -> Weighted:
        return _weighted(self.bags)

    def describe(self, bags: Bags) -> Blocks:
        rows, columns = _weighted(bags), self._training
        return _nearness_blocks(compare(rows, columns, GAMMAS), rows, columns, _own_means(bags), self.own_means)

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return self.bags.n_instances + (sizes + 12) * len(self.bags)


def _weighted(bags: Bags) -> Weighted:
    return Weighted.evenly(Cloud.of(bags, None))


def _nearness_blocks(
    comparison: Comparison, rows: Weighted, columns: Weighted, row_means: np.ndarray, column_means: np.ndarray
) -> Blocks:
    wide, narrow = (
        Tile(means, np.empty(0), np.empty(0), down.copy, across.copy)
        for means, down, across in zip(comparison.means, row_means, column_means, strict=True)
    )
    back = _reduced(comparison.to_row_bags, columns)
    forth = back if rows is columns else _reduced(comparison.to_column_bags, rows)
    prototypes = spread_rows(columns.cloud.offsets, N_PROTOTYPES)
    owners = columns.cloud.owners[prototypes]
    miles = gaussian(comparison.to_row_bags.take(prototypes, axis=1), _MATCH_GAMMA)
    miles /= np.sqrt(np.bincount(owners)[owners])  # a large bag gets no more say
    blocks = {"MMD": wide.squared_distances(), "set kernel": narrow.cosines(), "MILES": miles}
    blocks |= {"mean-min to": forth["mean-min"].T.copy(), "mean-min from": back["mean-min"].copy()}
    return blocks | {name: (back[name] + forth[name].T) / 2 for name in back}


def _own_means(bags: Bags) -> np.ndarray:
    """Each bag's set kernel with itself, at each bandwidth."""
    if bags.n_instances == len(bags):
        return np.ones((len(GAMMAS), len(bags)))
    runs = (bags[start:stop] for start, stop in bag_runs(bags.offsets, TILE))
    return np.hstack([MeanTable().between(run, run, None, GAMMAS).diagonal(axis1=1, axis2=2) for run in runs])


def _reduced(nearest: np.ndarray, side: Weighted) -> dict[str, np.ndarray]:
    """From squared distances with a column for each of `side`'s instances, to a column for each of its bags."""
    reduced = _reduce(nearest, side.weights, side.cloud.offsets)
    return dict(zip(("mean-min", "squared mean-min", "match", "Hausdorff"), reduced, strict=True))


@compiled
def _reduce(nearest: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    out, similar = np.empty((4, len(nearest), len(offsets) - 1)), np.empty(len(weights))
    for i in range(len(nearest)):
        squared, distances = nearest[i], np.sqrt(nearest[i])
        exponentials(squared, _MATCH_GAMMA, NEGLIGIBLE, similar)
        for bag in range(len(offsets) - 1):
            mean = mean_square = match = largest = 0.0
            for j in range(np.uintp(offsets[bag]), np.uintp(offsets[bag + 1])):
                mean += weights[j] * distances[j]
                mean_square += weights[j] * squared[j]
                match += weights[j] * similar[j]
                largest = max(largest, distances[j])
            out[0, i, bag], out[1, i, bag], out[2, i, bag], out[3, i, bag] = mean, mean_square, match, largest
    return out


@dataclass(frozen=True, eq=False)
class Transport:
    """The earth mover's distance to each of the training `bags`."""

    bags: Bags

    def describe(self, bags: Bags) -> Blocks:
        return {"EMD": TransportTable().between(bags, self.bags, None, [0.0])[0]}

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return np.full(len(sizes), len(self.bags))


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Each instance's RBF similarity to a few training instances. This block alone has a row per instance."""

    landmarks: Matrix

    def describe(self, bags: Bags) -> Blocks:
        pairs = Pairwise(Points.of(bags.instances, None), Points.of(self.landmarks, None))
        similarities = gaussian(pairs.squared_distances(slice(None), slice(None)), _LANDMARK_GAMMA)
        return {"instances": similarities, "sizes": bags.sizes[:, None]}

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return 2 * sizes * self.landmarks.shape[0]


@dataclass(frozen=True, eq=False)
class MeanEmbedding:
    """Vectors whose products approximate the set kernel."""

    features: FeatureMap

    def describe(self, bags: Bags) -> Blocks:
        return dict(zip(("wide", "narrow"), self.features.embed(bags, GAMMAS), strict=True))

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return np.full(len(sizes), len(GAMMAS) * self.features.width)


@dataclass(frozen=True, eq=False)
class Slices:
    """Vectors whose distances are the sliced Wasserstein distance."""

    sliced: SlicedMap

    def describe(self, bags: Bags) -> Blocks:
        return {"quantiles": self.sliced.embed(bags)}

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return np.full(len(sizes), self.sliced.width)
