"""An instance kernel far larger than its cache: blocks and products are computed as they are asked for."""

from functools import partial

import numpy as np
from scipy import sparse

from milpipe.bags import offsets_from_sizes
from milpipe.kernels.compute.bag_sums import BagSums
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import BaggedPoints, Points, WeightedBags
from milpipe.kernels.compute.tiles import TILE, reduce_tiles, spans
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.memory import rows_per_block
from milpipe.solvers.kernel_rows import Fill, RowCache


class StreamedRows(RowCache):
    """Rows of a kernel whose point p is the weighted sum `mixtures[p]` of `points` in feature space, usually of one.

    Rows that happen to be in the cache are used. A mixture of several points costs a row for each member, so those are
    put in the cache if they all fit. `fill` is a faster way to whole rows, if there is one.
    """

    def __init__(self, kernel: InstanceKernel, points: Points, mixtures: sparse.csr_array, fill: Fill | None = None):
        super().__init__(fill or self.weak_fill(self._fill_by_blocks), mixtures.shape[0])
        self._kernel, self._points, self._mixtures, self._sizes = kernel, points, mixtures, np.diff(mixtures.indptr)
        self._is_kept = (self._sizes > 1) & (np.count_nonzero(self._sizes > 1) <= len(self.rows))

    def is_outgrown_by(self, points: np.ndarray) -> bool:
        return bool(self._sizes[points].sum() > len(self.rows))

    def among(self, points: np.ndarray) -> "StreamedRows":
        self.release()
        return StreamedRows(self._kernel, self._points, self._mixtures[points])

    def combine(self, points: np.ndarray, weights: np.ndarray, slack: float = 0.0) -> np.ndarray:
        if self.is_outgrown_by(points[weights != 0]):
            return self.products(np.arange(len(self.slot)), points, weights, slack)
        return super().combine(points, weights)

    def block(self, points: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if not np.array_equal(points, columns):
            return super().block(points, columns)
        block = np.empty((len(points), len(points)))
        self._keep_mixtures(points)
        for rows in spans(0, len(points), TILE):
            strip = super().block(points[rows], points[rows.start :])
            block[rows, rows.start :], block[rows.start :, rows] = strip, strip.T
        return block

    def add_block(self, total: np.ndarray, points: np.ndarray, columns: np.ndarray, weight: float) -> None:
        self._keep_mixtures(np.concatenate([points, columns]))
        (held, missing), (held_columns, missing_columns) = self._by_presence(points), self._by_presence(columns)
        total[held] += weight * self.rows[np.ix_(self.slot[points[held]], columns)]
        mirrored = self.rows[np.ix_(self.slot[columns[held_columns]], points[missing])]
        total[np.ix_(missing, held_columns)] += weight * mirrored.T
        self._add_computed(total, self._members(points, missing, weight), self._members(columns, missing_columns))

    def products(self, points: np.ndarray, columns: np.ndarray, weights: np.ndarray, slack: float = 0.0) -> np.ndarray:
        columns, weights = columns[weights != 0], weights[weights != 0]
        if len(points) == 0:
            return np.zeros(0)
        self._keep_mixtures(columns)
        (held, missing), (held_columns, missing_columns) = self._by_presence(points), self._by_presence(columns)
        products = super().combine(columns[held_columns], weights[held_columns])[points]
        columns, weights = columns[missing_columns], weights[missing_columns]
        products[held] += super().products(points[held], columns, weights)
        mixtures, coef = self._mixtures[points[missing]], weights @ self._mixtures[columns]
        scores = np.zeros(len(self._points))
        scored, support = np.flatnonzero(np.bincount(mixtures.indices)), np.flatnonzero(coef)
        if len(scored) and len(support):
            scores[scored] = self._kernel.expansion(
                self._points.at(scored), self._points.at(support), coef[support], slack
            )
        products[missing] += mixtures @ scores
        return products

    def _keep_mixtures(self, points: np.ndarray) -> None:
        """Cache the rows of the mixtures among `points`, a few at a time, so that the later ones reuse the earlier."""
        mixtures = points[self._is_kept[points]]
        self.require(mixtures[self.slot[mixtures] >= 0])
        missing = np.unique(mixtures[self.slot[mixtures] < 0])
        for part in spans(0, len(missing), rows_per_block(len(self.slot))):
            self.require(missing[part])

    def _by_presence(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the places of the points whose rows are cached, and those of the others."""
        return np.flatnonzero(self.slot[points] >= 0), np.flatnonzero(self.slot[points] < 0)

    def _fill_by_blocks(self, points: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> None:
        everything, (held, missing) = np.arange(len(self.slot)), self._by_presence(np.arange(len(self.slot)))
        block = np.zeros((len(points), len(everything)))
        block[:, held] = rows[np.ix_(self.slot[held], points)].T
        self._add_computed(block, self._members(points, np.arange(len(points))), self._members(everything, missing))
        rows[slots] = block

    def _members(self, points: np.ndarray, places: np.ndarray, weight: float = 1.0) -> WeightedBags:
        """Return each of `points` as the bag of its members, or as an empty bag if it is not at one of `places`."""
        mixtures, sizes = self._mixtures[points[places]], np.zeros(len(points), np.int64)
        sizes[places] = self._sizes[points[places]]
        bagged = BaggedPoints(
            self._points.at(mixtures.indices), np.ones(mixtures.nnz, np.int64), offsets_from_sizes(sizes)
        )
        return WeightedBags(bagged, weight * mixtures.data)

    def _add_computed(self, total: np.ndarray, rows: WeightedBags, columns: WeightedBags) -> None:
        """Add the kernel between two results of `_members` to `total`."""
        if len(rows.weights) and len(columns.weights):
            pairs = Pairwise(rows.bagged.points, columns.bagged.points)
            sums = BagSums(rows, columns, [self._kernel.from_raw], total[None])
            reduce_tiles(partial(self._kernel.raw, pairs), pairs.strips(), sums)
