"""The edges of MIGraph's graphs, and the set kernel over them."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from milpipe.bags import offsets_from_sizes
from milpipe.compiled import compiled
from milpipe.kernels.gaussian import exponentials
from milpipe.kernels.graph_weights import TIE
from milpipe.kernels.pairwise import TILE, Pairwise
from milpipe.kernels.points import Points
from milpipe.kernels.threads import map_tiles

_NO_EDGES = np.empty((0, 4))
_LAST_EXPONENT = 36.0  # smaller terms are below the rounding of a bag's sum with itself


class EdgeList(NamedTuple):
    """Each bag's distinct edges, sorted, and how often each occurs."""

    features: np.ndarray
    counts: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, owners: np.ndarray, n_bags: int) -> "EdgeList":
        distinct, counts = np.unique(np.column_stack([owners, features]), axis=0, return_counts=True)
        sizes = np.bincount(distinct[:, 0].astype(np.int64), minlength=n_bags)
        return cls(distinct[:, 1:].copy(), counts, offsets_from_sizes(sizes))


class Edges(NamedTuple):
    one_way: EdgeList
    both_ways: EdgeList

    @classmethod
    def of(cls, points: Points, offsets: np.ndarray, max_edges: int) -> "Edges":
        pairs = Pairwise(points, points)
        found = [edge_features(pairs, start, stop, max_edges) for start, stop in pairwise(offsets.tolist())]
        features, owners = np.concatenate(found), np.repeat(np.arange(len(found)), [len(rows) for rows in found])
        both = np.concatenate([features, np.roll(features, 2, axis=1)])
        return cls(EdgeList.of(features, owners, len(found)), EdgeList.of(both, np.tile(owners, 2), len(found)))


def edge_features(pairs: Pairwise, start: int, stop: int, max_edges: int) -> np.ndarray:
    """(dᵤ, pᵤ, dᵥ, pᵥ) for each edge of the graph of the points `start:stop`.

    d is a node's degree, and p the edge's share of the reciprocal lengths at that node.
    """
    size = stop - start
    if size < 3:  # a lone distance is not below the mean
        return _NO_EDGES
    total, threshold = 0.0, np.inf
    lengths, ends = np.empty(0), np.empty((2, 0), np.int64)
    for top in range(start, stop, TILE):
        distances = np.sqrt(pairs.squared_distances(slice(top, min(top + TILE, stop)), slice(top, stop)))
        is_pair = np.less.outer(*map(np.arange, distances.shape))
        total += distances.sum(where=is_pair)
        found = np.nonzero(is_pair & (distances < threshold))
        lengths, ends = np.append(lengths, distances[found]), np.hstack([ends, np.array(found) + top - start])
        if len(lengths) > max_edges:
            threshold = np.partition(lengths, max_edges)[max_edges]
            lengths, ends = lengths[lengths < threshold], ends[:, lengths < threshold]
    kept = lengths < min(threshold, total / (size * (size - 1) / 2)) * (1 - TIE)
    weights = np.tile(1 / np.where(lengths[kept] > 0, lengths[kept], 1.0), 2)
    nodes = ends[:, kept].ravel()
    at_node = np.column_stack([np.bincount(nodes)[nodes], weights / np.bincount(nodes, weights)[nodes]])
    return np.hstack(np.split(at_node, 2))


def edge_sums(rows: Edges, columns: Edges, gamma: float) -> np.ndarray:
    """Σ exp(−γ‖e − f‖²) over the edges of each pair of bags, averaged over the edges' directions."""
    symmetric = columns is rows

    def row(bag: int) -> np.ndarray:
        return _sums_against(rows.one_way, bag, columns.both_ways, bag if symmetric else 0, gamma)

    sums = np.array(list(map_tiles(row, range(len(rows.one_way.offsets) - 1)))) / 2
    return sums + np.triu(sums, 1).T if symmetric else sums


@compiled(fastmath={"reassoc", "contract"})
def _sums_against(rows: EdgeList, bag: int, columns: EdgeList, first: int, gamma: float) -> np.ndarray:
    """Edges are sorted by degree, and only those of similar degree add anything, so most pairs are never looked at."""
    sums, farthest = np.zeros(len(columns.offsets) - 1), _LAST_EXPONENT / gamma
    reach, own, theirs = math.sqrt(farthest), rows.features, columns.features
    for other in range(first, len(sums)):
        start, end = columns.offsets[other], columns.offsets[other + 1]
        squared, counts, values, stop = np.empty(end - start), np.empty(end - start), np.empty(end - start), start
        for i in range(rows.offsets[bag], rows.offsets[bag + 1]):
            d_u, p_u, d_v, p_v = own[i, 0], own[i, 1], own[i, 2], own[i, 3]
            while start < end and theirs[start, 0] < d_u - reach:
                start += 1
            while stop < end and theirs[stop, 0] <= d_u + reach:
                stop += 1
            n_near, total = np.uintp(0), 0.0
            for k in range(np.uintp(start), np.uintp(stop)):
                of_degrees = (d_u - theirs[k, 0]) ** 2 + (d_v - theirs[k, 2]) ** 2
                squared[n_near] = of_degrees + (p_u - theirs[k, 1]) ** 2 + (p_v - theirs[k, 3]) ** 2
                counts[n_near] = columns.counts[k]
                n_near += np.uintp(of_degrees < farthest)
            exponentials(squared[:n_near], gamma, 0.0, values)
            for k in range(n_near):
                total += counts[k] * values[k]
            sums[other] += rows.counts[i] * total
    return sums
