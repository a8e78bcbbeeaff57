"""miGraph's instance weights (Zhou, Sun and Li 2009)."""

import numpy as np

from milpipe.compiled import compiled
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import Cloud, bag_runs
from milpipe.kernels.compute.tiles import TILE
from milpipe.threads import map_tiles

RUN = 64  # small bags share a tile of this many rows
_KEPT_ENTRIES = 2**23  # larger bags have their distances computed twice rather than held
TIE = 1e-9  # a distance equal to the threshold must not count as closer through rounding


def graph_weights(cloud: Cloud) -> np.ndarray:
    """For each point, its count divided by the number of instances of its bag closer than the bag's mean distance.

    An instance always counts itself.
    """
    points = cloud.points.exact()  # Rounding must not carry a distance across the threshold.
    pairs, counts = Pairwise(points, points), cloud.counts.astype(np.float64)

    def neighbours_in(run: tuple[int, int]) -> np.ndarray:
        offsets = cloud.offsets[run[0] : run[1] + 1]
        first, last = offsets[0], offsets[-1]
        bags, own_counts = cloud.owners[first:last] - run[0], counts[first:last]
        starts = offsets - first
        # A whole square takes half the products of its strips.
        height = last - first if (last - first) ** 2 <= _KEPT_ENTRIES else TILE
        tops = range(0, last - first, height)

        def distances(top: int) -> np.ndarray:
            squared = pairs.squared_distances(slice(first + top, min(first + top + height, last)), slice(first, last))
            return np.sqrt(squared, out=squared)

        kept = [distances(0)] if len(tops) == 1 else None

        def sums(thresholds: np.ndarray) -> np.ndarray:
            strips = zip(tops, kept or map(distances, tops), strict=True)
            return np.concatenate(
                [_row_sums(strip, bags[top:], starts, own_counts, thresholds) for top, strip in strips]
            )

        sizes = np.add.reduceat(own_counts, starts[:-1])
        totals = np.add.reduceat(own_counts * sums(np.empty(0)), starts[:-1])
        return np.maximum(sums(totals / np.maximum(sizes * (sizes - 1), 1) * (1 - TIE)), 1.0)

    return counts / np.concatenate(list(map_tiles(neighbours_in, bag_runs(cloud.offsets, RUN))))


@compiled(fastmath={"reassoc", "contract"})
def _row_sums(
    distances: np.ndarray, bags: np.ndarray, starts: np.ndarray, counts: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Within each row's own bag: its total distance or, given thresholds, how many instances are closer."""
    out = np.empty(len(distances))
    for i in range(len(distances)):
        row, weights = distances[i, starts[bags[i]] : starts[bags[i] + 1]], counts[starts[bags[i]] :]
        threshold, total = thresholds[bags[i]] if len(thresholds) else -1.0, 0.0
        for j in range(len(row)):
            total += weights[j] * (row[j] if threshold < 0 else row[j] < threshold)
        out[i] = total
    return out
