"""The edges of MIGraph's graphs."""

from typing import NamedTuple

import numpy as np

from milpipe.kernels.compute.graph_weights import ROWS_PER_RUN, TIE
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import BaggedPoints, bag_runs
from milpipe.kernels.compute.tiles import TILE


class Edges(NamedTuple):
    """The edges of some bags, bag after bag. `degrees` and `shares` have a row for each end.

    A share is the edge's part of the reciprocal lengths of all edges at that node.
    """

    degrees: np.ndarray
    shares: np.ndarray
    owners: np.ndarray
    n_bags: int

    @classmethod
    def of(cls, nodes: BaggedPoints, max_edges: int) -> "Edges":
        """Join the nodes that are closer than their bag's mean distance, shortest edges first."""
        points = nodes.points.exact()  # Rounding must not decide which edges there are.
        pairs = Pairwise(points, points)
        found = [_short_edges(pairs, nodes, *run, max_edges) for run in bag_runs(nodes.offsets, ROWS_PER_RUN)]
        lengths, ends = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
        weights = 1 / np.where(lengths > 0, lengths, 1.0)
        degrees, totals = np.bincount(ends.ravel()), np.bincount(ends.ravel(), np.tile(weights, 2))
        return cls(degrees[ends], weights / totals[ends], nodes.owners[ends[0]], len(nodes))


def _short_edges(
    pairs: Pairwise, nodes: BaggedPoints, first: int, end: int, max_edges: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lengths and both ends of the edges of the bags `first:end`, from one pass over their distances.

    The mean distance is known only at the end, so each bag's `max_edges` shortest pairs so far are kept until then.
    """
    offsets, owners = nodes.offsets[first : end + 1], nodes.owners
    sizes, stop = offsets[1:] - offsets[:-1], offsets[-1]
    totals, limits = np.zeros(len(sizes)), np.full(len(sizes), np.inf)
    lengths, ends = np.empty(0), np.empty((2, 0), np.int64)
    for top in range(offsets[0], stop, TILE // 2):
        rows, columns = np.arange(top, min(top + TILE // 2, stop)), np.arange(top, stop)
        distances, bags = np.sqrt(pairs.squared_distances(rows, slice(top, stop))), owners[rows] - first
        is_pair = (rows[:, None] < columns) & (columns < offsets[bags + 1, None])
        totals += np.bincount(bags, distances.sum(axis=1, where=is_pair), len(sizes))
        near = np.nonzero(is_pair & (distances < limits[bags, None]))
        lengths, ends = np.concatenate([lengths, distances[near]]), np.concatenate([ends, np.add(near, top)], axis=1)
        if len(lengths) > max_edges:
            holders = owners[ends[0]] - first
            for bag in np.flatnonzero(np.bincount(holders) > max_edges):
                limits[bag] = np.partition(lengths[holders == bag], max_edges)[max_edges]
            kept = lengths < limits[holders]
            lengths, ends = lengths[kept], ends[:, kept]
    limits = np.minimum(limits, totals / np.maximum(sizes * (sizes - 1) / 2, 1)) * (1 - TIE)
    kept = lengths < limits[owners[ends[0]] - first]
    return lengths[kept], ends[:, kept]
