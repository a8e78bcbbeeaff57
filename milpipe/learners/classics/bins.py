"""Features cut into bins, so that trees and rules can weigh every threshold in one pass over the non-zero values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.compiled import compiled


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
    """Cut number c is the test x[features[c]] ≤ thresholds[c], which holds in bin c and the feature's lower ones."""

    codes: Codes
    features: np.ndarray
    thresholds: np.ndarray
    columns: sparse.csc_array

    @classmethod
    def of(cls, matrix: Matrix, known: np.ndarray, max_bins: int) -> "Binned":
        """All rows of `matrix`, in bins chosen from the rows at `known` alone."""
        columns = sparse.csc_array(matrix, dtype=np.float64, copy=True)
        columns.eliminate_zeros()
        is_known = np.zeros(matrix.shape[0], bool)
        is_known[known] = True
        n_known, bins = is_known.sum(), np.empty(columns.nnz, np.uint32)
        thresholds, first_bins, zero_bins = [], [0], []
        for feature in range(matrix.shape[1]):
            span = slice(*columns.indptr[feature : feature + 2])
            values = columns.data[span][is_known[columns.indices[span]]]
            cuts = _cuts(np.unique(values if len(values) == n_known else np.append(values, 0.0)), max_bins)
            bins[span] = first_bins[-1] + cuts.searchsorted(columns.data[span])
            zero_bins.append(first_bins[-1] + cuts.searchsorted(0.0))
            first_bins.append(first_bins[-1] + len(cuts))
            thresholds.append(cuts)
        by_row = sparse.csc_array((bins, columns.indices, columns.indptr), columns.shape).tocsr()
        codes = Codes(by_row.data, by_row.indptr.astype(np.int64), np.array(first_bins), np.array(zero_bins))
        features = np.repeat(np.arange(matrix.shape[1]), np.diff(first_bins))
        return cls(codes, features, np.concatenate(thresholds), columns)

    def passes(self, cut: int, rows: np.ndarray) -> np.ndarray:
        span = slice(*self.columns.indptr[self.features[cut] : self.features[cut] + 2])
        values = np.zeros(self.columns.shape[0])
        values[self.columns.indices[span]] = self.columns.data[span]
        return values[rows] <= self.thresholds[cut]

    def centred(self, cut: int, below: np.ndarray) -> int:
        """The middle one of the cuts from `cut` on that give the same sums, since no row lies between them."""
        later = below[:, cut : self.codes.first_bins[self.features[cut] + 1]]
        return cut + int((later == later[:, :1]).all(axis=0).sum() - 1) // 2


def _cuts(distinct: np.ndarray, max_bins: int) -> np.ndarray:
    """A short number within the widest gap of each run of distinct values, and then infinity."""
    if len(distinct) == 1:
        return np.full(1, np.inf)
    gaps, run = np.diff(distinct), -(-(len(distinct) - 1) // (max_bins - 1))
    runs = np.append(gaps, np.zeros(-len(gaps) % run)).reshape(-1, run)
    at = runs.argmax(axis=1) + run * np.arange(len(runs))
    step = 10.0 ** np.maximum(np.floor(np.log10(gaps[at])) - 1, -200)
    cuts = np.round((distinct[at] + gaps[at] / 2) / step) * step
    return np.append(np.where((distinct[at] <= cuts) & (cuts < distinct[at + 1]), cuts, distinct[at]), np.inf)


@compiled
def weight_below(codes: Codes, rows: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight of the negative and of the positive `rows` that pass each cut, of shape (2, cuts)."""
    below, totals = np.zeros((2, codes.first_bins[-1])), np.zeros(2)
    for row in rows:
        side = 1 if is_positive[row] else 0
        sums, weight = below[side], weights[row]
        totals[side] += weight
        for code in codes.bins[codes.starts[row] : codes.starts[row + 1]]:
            sums[code] += weight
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
def bag_extremes(codes: Codes, features: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> tuple[Codes, Codes]:
    """For each run `rows[offsets[b]:offsets[b + 1]]`, its lowest and its highest bin of every feature."""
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
                feature = np.uintp(features[code])
                if counts[feature] == 0:
                    places[feature], lowest[end], highest[end] = end, code, code
                    end += 1
                counts[feature] += 1
                place = np.uintp(places[feature])
                lowest[place], highest[place] = min(lowest[place], code), max(highest[place], code)
        for entry in range(starts[bag], end):
            own = features[lowest[entry]]
            if counts[own] < offsets[bag + 1] - offsets[bag]:
                zero = codes.zero_bins[own]
                lowest[entry], highest[entry] = min(lowest[entry], zero), max(highest[entry], zero)
            counts[own] = 0
        starts[bag + 1] = end
    first_bins, zero_bins = codes.first_bins, codes.zero_bins
    return Codes(lowest, starts, first_bins, zero_bins), Codes(highest, starts, first_bins, zero_bins)
