"""Bags that hold only the numbers of other bags' instances."""

import numpy as np

from milpipe.bags import Bags, Matrix, offsets_from_sizes


class IndexedBags(Bags):
    """Instance `i` is row `rows[i]` of `source`. As with bags on disk, features are fetched for a selection only."""

    def __init__(self, source: Matrix, rows: np.ndarray, sizes: np.ndarray) -> None:
        super().__init__(_Lookup(source, rows), offsets_from_sizes(sizes))
        self.source, self.rows = source, rows

    def subset(self, positions: np.ndarray) -> "IndexedBags":
        return IndexedBags(self.source, self.rows[self.rows_of(positions)], self.sizes[positions])


class _Lookup:
    def __init__(self, source: Matrix, rows: np.ndarray) -> None:
        self.source, self.rows = source, rows
        self.shape, self.dtype = (len(rows), source.shape[1]), source.dtype

    def __getitem__(self, span: slice) -> Matrix:
        return self.source[self.rows[span]]
