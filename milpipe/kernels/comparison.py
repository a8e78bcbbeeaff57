"""Set kernels and nearest-member distances, both ways, from one pass over the pairs of instances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milpipe.kernels.gaussian import add_bag_sums, ladder_for
from milpipe.kernels.instance_tables import lower_to_nearest
from milpipe.kernels.mean_tables import Weighted
from milpipe.kernels.pairwise import TILE, Pairwise
from milpipe.kernels.threads import map_tiles


class Comparison(NamedTuple):
    """`means` is what `MeanTable` gives. The others are what `NearestTable` gives, for distinct instances."""

    means: np.ndarray
    to_row_bags: np.ndarray
    """Row bags × column instances."""
    to_column_bags: np.ndarray
    """Column bags × row instances."""


def compare(rows: Weighted, columns: Weighted, gammas: Sequence[float]) -> Comparison:
    symmetric, down, across = columns is rows, rows.cloud, columns.cloud
    pairs, ladder = Pairwise(down.points, across.points), ladder_for(gammas)

    def strip(top: int) -> Comparison:
        span = slice(top, top + TILE)
        bags = down.owners[span] - down.owners[top]
        part = _empty(len(gammas), (bags[-1] + 1, len(bags)), (len(across), len(across.points)))
        for left in range(top if symmetric else 0, len(across.points), TILE):
            some = slice(left, left + TILE)
            squared = pairs.squared_distances(span, some)
            weights = rows.weights[span] * (0.5 if symmetric and left == top else 1.0)  # the mirror adds the rest
            add_bag_sums(squared, weights, bags, columns.weights[some], across.owners[some], ladder, part.means)
            lower_to_nearest(squared, bags, across.owners, left, part.to_row_bags, part.to_column_bags)
        return part

    means, to_row_bags, to_column_bags = _empty(
        len(gammas), *((len(side), len(side.points)) for side in (down, across))
    )
    tops = range(0, len(down.points), TILE)
    for top, part in zip(tops, map_tiles(strip, tops), strict=True):
        bags = slice(down.owners[top], down.owners[top] + len(part.to_row_bags))
        means[:, bags] += part.means
        np.minimum(to_row_bags[bags], part.to_row_bags, out=to_row_bags[bags])
        to_column_bags[:, top : top + TILE] = part.to_column_bags
    if symmetric:
        nearest = np.minimum(to_row_bags, to_column_bags, out=to_row_bags)
        return Comparison(means + means.transpose(0, 2, 1), nearest, nearest)
    return Comparison(means, to_row_bags, to_column_bags)


def _empty(n_layers: int, down: tuple[int, int], across: tuple[int, int]) -> Comparison:
    """Each side is its number of bags and of instances."""
    nearest = np.full((down[0], across[1]), np.inf), np.full((across[0], down[1]), np.inf)
    return Comparison(np.zeros((n_layers, down[0], across[0])), *nearest)
