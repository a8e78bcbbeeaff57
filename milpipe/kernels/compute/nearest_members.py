"""The reducer that finds each instance's distance to the nearest member of each bag."""

from typing import Any

import numpy as np

from milpipe.compiled import compiled
from milpipe.kernels.compute.bag_sums import bag_ends
from milpipe.kernels.compute.points import BaggedPoints
from milpipe.kernels.compute.tiles import Reducer, Strip


class NearestMembers(Reducer):
    """Takes the minima of tiles of squared distances over the members of each bag.

    If `columns is rows`, the strips must cover the upper triangle, and the two results are one array.

    Attributes
    ----------
    to_row_bags : array of shape (row bags, column instances)
    to_column_bags : array of shape (column bags, row instances)
        It has no rows unless `both_ways` is set or `columns is rows`.
    """

    def __init__(self, rows: BaggedPoints, columns: BaggedPoints, both_ways: bool) -> None:
        self.rows, self.columns = rows, columns
        self.to_row_bags = self.to_column_bags = np.full((len(rows), len(columns.points)), np.inf)
        if columns is not rows:
            self.to_column_bags = np.full((len(columns) if both_ways else 0, len(rows.points)), np.inf)

    def start(self, strip: Strip) -> list[np.ndarray]:
        return [np.full(region.shape, np.inf) for region in self._regions(strip)]

    def add(self, tile: np.ndarray, strip: Strip, columns: slice, partial: Any) -> None:
        left, row_bags, owners = strip.columns.start, self.rows.owners[strip.rows], self.columns.owners
        _lower_minima(tile, row_bags - row_bags[0], owners[columns] - owners[left], columns.start - left, *partial)

    def merge(self, strip: Strip, partial: Any) -> None:
        for region, minima in zip(self._regions(strip), partial, strict=True):
            np.minimum(region, minima, out=region)

    def _regions(self, strip: Strip) -> list[np.ndarray]:
        return [
            self.to_row_bags[self.rows.bags_at(strip.rows), strip.columns],
            self.to_column_bags[self.columns.bags_at(strip.columns), strip.rows],
        ]


@compiled
def _lower_minima(
    tile: np.ndarray, row_bags: np.ndarray, column_bags: np.ndarray, left: int, down: np.ndarray, across: np.ndarray
) -> None:
    """Lower `down[row bag, left + column]` and, unless it is empty, `across[column bag, row]` to a tile's values."""
    (height, width), ends = tile.shape, bag_ends(column_bags)
    for top in range(0, height, 4):  # Four rows at once hide the latency of the comparisons.
        for i in range(top, min(top + 4, height)):
            row, nearest = tile[i], down[row_bags[i], left:]
            for j in range(width):
                nearest[j] = min(nearest[j], row[j])
        if len(across):
            i0, i1, i2, i3 = top, min(top + 1, height - 1), min(top + 2, height - 1), min(top + 3, height - 1)
            x0, x1, x2, x3, start = tile[i0], tile[i1], tile[i2], tile[i3], 0
            for end in ends:
                bag = column_bags[start]
                m0, m1, m2, m3 = across[bag, i0], across[bag, i1], across[bag, i2], across[bag, i3]
                for k in range(np.uintp(start), np.uintp(end)):
                    m0, m1, m2, m3 = min(m0, x0[k]), min(m1, x1[k]), min(m2, x2[k]), min(m3, x3[k])
                across[bag, i0], across[bag, i1], across[bag, i2], across[bag, i3] = m0, m1, m2, m3
                start = end
