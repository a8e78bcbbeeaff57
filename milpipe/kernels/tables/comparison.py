"""Set kernels and nearest-member distances, both ways, from one pass over the pairs of instances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milpipe.compiled import compiled
from milpipe.kernels.compute.bag_sums import add_bag_sums, run_ends
from milpipe.kernels.compute.gaussian import ladder_for
from milpipe.kernels.compute.pairwise import TILE, Pairwise
from milpipe.kernels.tables.means import Weighted
from milpipe.threads import map_tiles


class Comparison(NamedTuple):
    """`means` is what `MeanTable` gives. The others hold squared distances to each bag's nearest point."""

    means: np.ndarray
    to_row_bags: np.ndarray
    """Row bags × column instances."""
    to_column_bags: np.ndarray
    """Column bags × row instances."""


def compare(rows: Weighted, columns: Weighted, gammas: Sequence[float], both_ways: bool = True) -> Comparison:
    """`gammas` may be empty. Without `both_ways`, `to_column_bags` is empty unless `columns is rows`."""
    symmetric, down, across = columns is rows, rows.cloud, columns.cloud
    pairs, ladder = Pairwise(down.points, across.points), ladder_for(gammas)
    width, n_mirrored = len(across.points), len(across) if both_ways or symmetric else 0

    def strip(top: int) -> Comparison:
        span = slice(top, top + TILE)
        bags = down.owners[span] - down.owners[top]
        nearest = np.full((bags[-1] + 1, width), np.inf), np.full((n_mirrored, len(bags)), np.inf)
        part = Comparison(np.zeros((len(gammas), bags[-1] + 1, len(across))), *nearest)
        for some, share in pairs.spans(top, symmetric):
            squared = pairs.squared_distances(span, some)
            if len(gammas):
                weights = rows.weights[span] * share
                add_bag_sums(squared, weights, bags, columns.weights[some], across.owners[some], ladder, part.means)
            _lower_to_nearest(squared, bags, across.owners[some], some.start, *nearest)
        return part

    means, to_row_bags = np.zeros((len(gammas), len(down), len(across))), np.full((len(down), width), np.inf)
    to_column_bags = to_row_bags if symmetric else np.full((n_mirrored, len(down.points)), np.inf)
    tops = range(0, len(down.points), TILE)
    for top, part in zip(tops, map_tiles(strip, tops), strict=True):
        bags, start = slice(down.owners[top], down.owners[top] + len(part.to_row_bags)), top if symmetric else 0
        means[:, bags] += part.means
        for known, found in [
            (to_row_bags[bags, start:], part.to_row_bags[:, start:]),
            (to_column_bags[:, top : top + TILE], part.to_column_bags),
        ]:
            np.minimum(known, found, out=known)
    return Comparison(means + means.transpose(0, 2, 1) if symmetric else means, to_row_bags, to_column_bags)


@compiled
def _lower_to_nearest(
    squared: np.ndarray,
    row_bags: np.ndarray,
    column_bags: np.ndarray,
    left: int,
    down: np.ndarray,
    mirrored: np.ndarray,
) -> None:
    """Lower `down[row bag, left + column]` and, unless it is empty, `mirrored[column bag, row]` to a tile's values."""
    (height, width), ends = squared.shape, run_ends(column_bags)
    for top in range(0, height, 4):  # four rows at once hide the latency of the comparisons
        for i in range(top, min(top + 4, height)):
            row, nearest = squared[i], down[row_bags[i], left:]
            for j in range(width):
                nearest[j] = min(nearest[j], row[j])
        if len(mirrored):
            i0, i1, i2, i3 = top, min(top + 1, height - 1), min(top + 2, height - 1), min(top + 3, height - 1)
            x0, x1, x2, x3, start = squared[i0], squared[i1], squared[i2], squared[i3], 0
            for end in ends:
                bag = column_bags[start]
                m0, m1, m2, m3 = mirrored[bag, i0], mirrored[bag, i1], mirrored[bag, i2], mirrored[bag, i3]
                for k in range(np.uintp(start), np.uintp(end)):
                    m0, m1, m2, m3 = min(m0, x0[k]), min(m1, x1[k]), min(m2, x2[k]), min(m3, x3[k])
                mirrored[bag, i0], mirrored[bag, i1], mirrored[bag, i2], mirrored[bag, i3] = m0, m1, m2, m3
                start = end
