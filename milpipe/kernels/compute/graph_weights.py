"""miGraph's instance weights (Zhou, Sun and Li 2009)."""

import numpy as np

from milpipe.compiled import compiled
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import BaggedPoints, bag_runs
from milpipe.kernels.compute.tiles import TILE, spans
from milpipe.memory import BLOCK_VALUES
from milpipe.threads import map_tiles

ROWS_PER_RUN = 64
"""Small bags share one tile of this many rows, which spares the overhead of a tile for each."""

TIE = 1e-9
"""A distance within this share of a threshold counts as equal to it, so that rounding does not make it closer."""


def graph_weights(bagged: BaggedPoints) -> np.ndarray:
    """Return each point's count, divided by the number of its bag's instances within the bag's mean distance of it.

    An instance always counts itself. The mean takes one pass over a bag's distances and the counting another, so this
    holds the distances of a few bags at a time instead of reducing tiles.
    """
    points = bagged.points.exact()  # Rounding must not carry a distance across the threshold.
    pairs, all_counts = Pairwise(points, points), bagged.counts.astype(np.float64)

    def count_neighbours(run: tuple[int, int]) -> np.ndarray:
        members = slice(bagged.offsets[run[0]], bagged.offsets[run[1]])
        offsets, counts = bagged.offsets_at(members), all_counts[members]
        # The distances of a bag that is too large to hold are computed twice, a strip at a time.
        is_held = len(counts) ** 2 <= 2 * BLOCK_VALUES
        strips = [members] if is_held else spans(members.start, members.stop, TILE)

        def distances(rows: slice) -> np.ndarray:
            squared = pairs.squared_distances(rows, members)
            return np.sqrt(squared, out=squared)

        def row_sums(thresholds: np.ndarray) -> np.ndarray:
            parts = zip(strips, held or map(distances, strips), strict=True)
            return np.concatenate(
                [_row_sums(part, bagged.owners[rows] - run[0], offsets, counts, thresholds) for rows, part in parts]
            )

        held = [distances(members)] if is_held else []
        sizes = np.add.reduceat(counts, offsets[:-1])
        means = np.add.reduceat(counts * row_sums(np.empty(0)), offsets[:-1]) / np.maximum(sizes * (sizes - 1), 1)
        return np.maximum(row_sums(means * (1 - TIE)), 1.0)

    return all_counts / np.concatenate(list(map_tiles(count_neighbours, bag_runs(bagged.offsets, ROWS_PER_RUN))))


@compiled(fastmath={"reassoc", "contract"})
def _row_sums(
    distances: np.ndarray, bags: np.ndarray, starts: np.ndarray, counts: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Return each row's total distance to its own bag or, given the bags' thresholds, how many members are closer."""
    out = np.empty(len(distances))
    for i in range(len(distances)):
        row, weights = distances[i, starts[bags[i]] : starts[bags[i] + 1]], counts[starts[bags[i]] :]
        threshold, total = thresholds[bags[i]] if len(thresholds) else -1.0, 0.0
        for j in range(len(row)):
            total += weights[j] * (row[j] if threshold < 0 else row[j] < threshold)
        out[i] = total
    return out
