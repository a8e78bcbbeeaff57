"""Features cut into bins, so that trees and rules can weigh every threshold in one pass over the non-zero values."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.compiled import compiled
from milpipe.learners.classics.frame import columns_of, varying_features
from milpipe.learners.classics.trees.searches import first_reaching

ROUNDING = 1e-9  # of sums of weights, as a share of their total
_BINS_IN_CACHE = 2**14


class Codes(NamedTuple):
    """Row i falls into the bins `bins[starts[i]:starts[i + 1]]`, and for its other features into their `zero_bins`.

    Bins are numbered through all features: feature j has those from `first_bins[j]` up to `first_bins[j + 1]`.
    """

    bins: np.ndarray
    starts: np.ndarray
    first_bins: np.ndarray
    zero_bins: np.ndarray


@dataclass(frozen=True, eq=False)
class Binned:
    """Cut number c is the test x[features[c]] ≤ thresholds[c], which holds in bin c and the feature's lower ones.

    Constant features have no bins. `codes` numbers the others from 0, and cut c belongs to its feature `owners[c]`.
    """

    codes: Codes
    owners: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(cls, matrix: Matrix, known: np.ndarray, max_bins: int) -> "Binned":
        """Put all rows of `matrix` into bins that are chosen from the rows at `known` alone."""
        known = np.unique(known)
        is_all = len(known) == matrix.shape[0]
        features = varying_features(matrix if is_all else matrix[known])
        columns = _non_zeros_by_column(columns_of(matrix, features))
        thresholds, first_bins = _cuts(columns if is_all else columns[known], max_bins)
        bins = _bins(columns.data, columns.indptr.astype(np.int64), thresholds, first_bins)
        zero_bins = _bins(np.zeros(len(features)), np.arange(len(features) + 1), thresholds, first_bins)
        by_row = sparse.csc_array((bins, columns.indices, columns.indptr), columns.shape).tocsr()
        codes = Codes(by_row.data, by_row.indptr.astype(np.int64), first_bins, zero_bins.astype(np.int64))
        owners = np.repeat(np.arange(len(features)), np.diff(first_bins))
        return cls(codes, owners, features[owners], thresholds)

    def passes(self, cut: int, rows: np.ndarray) -> np.ndarray:
        return _bins_of(self.codes, self.owners[cut], rows) <= cut

    def centred(self, cut: int, below: np.ndarray) -> int:
        """Return the middle one of the cuts from `cut` on that give the same sums, since no row lies between them."""
        later = below[:, cut : self.codes.first_bins[self.owners[cut] + 1]]
        return cut + int((later == later[:, :1]).all(axis=0).sum() - 1) // 2


def _non_zeros_by_column(matrix: Matrix) -> sparse.csc_array:
    if sparse.issparse(matrix):
        columns = sparse.csc_array(matrix, dtype=np.float64, copy=True)
    else:  # SciPy's own conversion goes through coordinates, and takes several times as long
        (n_rows, width), values = matrix.shape, matrix.T.astype(np.float64, order="C").ravel()
        columns = sparse.csc_array((values, np.tile(np.arange(n_rows), width), np.arange(width + 1) * n_rows))
    columns.eliminate_zeros()
    return columns


def _cuts(columns: sparse.csc_array, max_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's cuts and where they start: a short number in each of its widest gaps, then infinity."""
    values, starts = columns.data.copy(), columns.indptr.astype(np.int64)
    for start, stop in pairwise(starts.tolist()):
        values[start:stop].sort()
    lows, highs, first_bins = _widest_gaps(values, starts, columns.shape[0], min(max_bins, columns.shape[0] + 1))
    gaps = highs - lows
    steps = 10.0 ** np.maximum(np.floor(np.log10(gaps)) - 1, -200)
    cuts = np.round((lows + gaps / 2) / steps) * steps
    cuts = np.where((lows <= cuts) & (cuts < highs), cuts, lows)
    cuts[first_bins[1:] - 1] = np.inf
    return cuts, first_bins


@compiled
def _widest_gaps(values: np.ndarray, starts: np.ndarray, n_rows: int, max_bins: int) -> tuple[np.ndarray, ...]:
    """Return the ends of the widest gap in each run of a column's distinct values, given its sorted non-zeros.

    Each column's gaps are followed by a spare one, from 0 to 1.
    """
    n_columns = len(starts) - 1
    size = min(len(values) + n_columns, n_columns * max_bins)
    lows, highs, distinct = np.empty(size), np.empty(size), np.empty(n_rows + 1)
    first_bins = np.zeros(n_columns + 1, np.int64)
    for column in range(n_columns):
        n, lacks_zero = 0, starts[column + 1] - starts[column] < n_rows
        for value in values[starts[column] : starts[column + 1]]:
            if lacks_zero and value > 0:
                distinct[n], n, lacks_zero = 0.0, n + 1, False
            distinct[n] = value
            n += n == 0 or value != distinct[n - 1]
        distinct[n] = 0.0
        n_gaps, end = n + lacks_zero - 1, first_bins[column]
        run = max(1, -(-n_gaps // (max_bins - 1)))
        for first in range(0, n_gaps, run):
            widest, at = 0.0, first
            for i in range(first, min(first + run, n_gaps)):
                gap = distinct[i + 1] - distinct[i]
                widest, at = max(widest, gap), i if gap > widest else at
            lows[end], highs[end] = distinct[at], distinct[at + 1]
            end += 1
        lows[end], highs[end], first_bins[column + 1] = 0.0, 1.0, end + 1
    return lows[: first_bins[-1]], highs[: first_bins[-1]], first_bins


@compiled
def _bins(values: np.ndarray, starts: np.ndarray, thresholds: np.ndarray, first_bins: np.ndarray) -> np.ndarray:
    bins = np.empty(len(values), np.uint32)
    for column in range(len(starts) - 1):
        for i in range(starts[column], starts[column + 1]):
            bins[i] = first_reaching(thresholds, first_bins[column], first_bins[column + 1] - 1, values[i])
    return bins


@compiled
def _bins_of(codes: Codes, feature: int, rows: np.ndarray) -> np.ndarray:
    found, low, high = np.empty(len(rows), np.int64), codes.first_bins[feature], codes.first_bins[feature + 1]
    for i, row in enumerate(rows):
        start, stop = codes.starts[row], codes.starts[row + 1]
        is_full = stop - start == len(codes.zero_bins)
        at = start + feature if is_full else first_reaching(codes.bins, start, stop, low)
        found[i] = codes.bins[at] if at < stop and codes.bins[at] < high else codes.zero_bins[feature]
    return found


@compiled
def weight_below(codes: Codes, rows: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weight of the negative and of the positive `rows` that pass each cut, of shape (2, cuts)."""
    n_bins, bins = codes.first_bins[-1], codes.bins
    below, totals, places = np.zeros((2, n_bins)), np.zeros(2), np.empty(len(rows), np.uintp)
    for i, row in enumerate(rows):
        totals[1 if is_positive[row] else 0] += weights[row]
        places[i] = codes.starts[row]
    for first in range(0, n_bins, _BINS_IN_CACHE):
        for i, row in enumerate(rows):
            sums, weight = below[1 if is_positive[row] else 0], weights[row]
            at, stop = places[i], np.uintp(codes.starts[row + 1])
            while at < stop and bins[at] < first + _BINS_IN_CACHE:
                sums[bins[at]] += weight
                at += np.uintp(1)
            places[i] = at
    for feature in range(len(codes.zero_bins)):
        span = range(np.uintp(codes.first_bins[feature]), np.uintp(codes.first_bins[feature + 1]))
        negative = positive = 0.0
        for code in span:
            negative, positive = negative + below[0, code], positive + below[1, code]
            below[0, code], below[1, code] = negative, positive
        negative, positive = totals[0] - negative, totals[1] - positive
        for code in range(np.uintp(codes.zero_bins[feature]), np.uintp(codes.first_bins[feature + 1])):
            below[0, code] += negative if negative > 1e-12 * totals[0] else 0.0
            below[1, code] += positive if positive > 1e-12 * totals[1] else 0.0
    return below


@compiled
def bag_extremes(codes: Codes, owners: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> tuple[Codes, Codes]:
    """Return, for each run `rows[offsets[b]:offsets[b + 1]]`, its lowest and its highest bin of every feature."""
    n_entries, n_features = 0, len(codes.zero_bins)
    for row in rows:
        n_entries += codes.starts[row + 1] - codes.starts[row]
    n_entries = min(n_entries, (len(offsets) - 1) * n_features)
    lowest, highest = np.empty(n_entries, np.uint32), np.empty(n_entries, np.uint32)
    starts, counts, places = (
        np.zeros(len(offsets), np.int64),
        np.zeros(n_features, np.int64),
        np.empty(n_features, np.int64),
    )
    for bag in range(len(offsets) - 1):
        end = starts[bag]
        for row in rows[offsets[bag] : offsets[bag + 1]]:
            for code in codes.bins[codes.starts[row] : codes.starts[row + 1]]:
                feature = np.uintp(owners[code])
                if counts[feature] == 0:
                    places[feature], lowest[end], highest[end] = end, code, code
                    end += 1
                counts[feature] += 1
                place = np.uintp(places[feature])
                lowest[place], highest[place] = min(lowest[place], code), max(highest[place], code)
        for entry in range(starts[bag], end):
            own = owners[lowest[entry]]
            if counts[own] < offsets[bag + 1] - offsets[bag]:
                zero = codes.zero_bins[own]
                lowest[entry], highest[entry] = min(lowest[entry], zero), max(highest[entry], zero)
            counts[own] = 0
        starts[bag + 1] = end
    first_bins, zero_bins = codes.first_bins, codes.zero_bins
    return Codes(lowest, starts, first_bins, zero_bins), Codes(highest, starts, first_bins, zero_bins)
