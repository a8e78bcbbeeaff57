"""One row from each bag, such that the box around them has a small sum of sides.

Rows are added greedily, and after each the earlier ones are chosen again. A step moves few of the box's faces, so every
row's distance from the box is kept up to date and never computed afresh.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from milpipe.compiled import compiled

_DRIFT = 1e-13  # of an updated distance, as a share of the largest that it may have been


class _Box(NamedTuple):
    """Face 2j bounds x[j] and face 2j + 1 bounds −x[j], both from above, at `tops`.

    A pick of −1 is yet to be made. Without the pick at `holders` a face would lie at `seconds`. `costs` is
    how much each row would enlarge the box.
    """

    columns: np.ndarray
    picks: np.ndarray
    tops: np.ndarray
    seconds: np.ndarray
    holders: np.ndarray
    costs: np.ndarray


def grow(positives: np.ndarray, offsets: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the rows for each seed: that nearest the centre of the minimax rectangle, and then `others`."""
    columns, starts = np.ascontiguousarray(positives.T), offsets[:-1]
    least_top = np.maximum.reduceat(columns, starts, axis=1).min(axis=1)
    greatest_bottom = np.minimum.reduceat(columns, starts, axis=1).max(axis=1)
    central = int(cdist(positives, [(least_top + greatest_bottom) / 2], "sqeuclidean").argmin())
    owners, found = np.arange(len(starts)).repeat(np.diff(offsets)), []
    for seed in dict.fromkeys([central, *others.tolist()]):
        tops = np.outer(positives[seed], [1, -1]).ravel()
        faces = tops, np.full(len(tops), -np.inf), np.zeros(len(tops), np.int64)
        costs = cdist(positives[[seed]], positives, "cityblock")[0]
        box = _Box(columns, np.append(seed, np.full(len(starts) - 1, -1)), *faces, costs)
        _backfit(box, offsets, owners, _DRIFT * costs, owners != owners[seed], costs.copy())
        found.append(box.picks)
    return np.array(found)


@compiled
def _backfit(
    box: _Box, offsets: np.ndarray, owners: np.ndarray, drifts: np.ndarray, is_open: np.ndarray, savings: np.ndarray
) -> None:
    picks, costs, drift = box.picks, box.costs, 0.0
    for last in range(1, len(picks)):
        least, best = np.inf, 0
        for row in range(len(costs)):
            if is_open[row] & (costs[row] + drifts[row] + drift < least):
                least, best = costs[row], row
        for row in range(offsets[owners[best]], offsets[owners[best] + 1]):
            is_open[row] = False
        drift = max(drift, drifts[best])
        k, unchanged, is_stale = last, 0 if _pick(box, last, best, last) else last + 1, True
        while unchanged <= last:  # round and round the picks, until none can be bettered
            if is_stale:
                _savings(box, offsets, owners, savings)
            k = k + 1 if k < last else 0
            least, best, bag = savings[picks[k]], picks[k], owners[picks[k]]
            for row in range(offsets[bag], offsets[bag + 1] if least > 0 else 0):
                if costs[row] + savings[row] + drifts[row] + drift < least * (1 - 1e-9):
                    least, best = costs[row] + savings[row], row
            is_stale, unchanged = best != picks[k], unchanged + 1
            if is_stale:
                _pick(box, k, best, last)
                drift, unchanged = max(drift, drifts[best]), 0


@compiled
def _pick(box: _Box, k: int, row: int, last: int) -> bool:
    """Make `row` pick number `k` of those up to `last`, and say whether the box changed."""
    before, moved, costs = box.picks[k], False, box.costs
    box.picks[k] = row
    for face in range(len(box.tops)):
        column, sign = box.columns[face >> 1], 1.0 - 2 * (face & 1)
        old_top, top, second, holder = box.tops[face], box.tops[face], box.seconds[face], box.holders[face]
        first, stop = k, k + 1
        if before >= 0:
            if column[before] == column[row]:
                continue
            if sign * column[before] >= second:  # one of the two outermost has left
                top, second, first, stop = -np.inf, -np.inf, 0, last + 1
        for other in range(first, stop):
            value = sign * column[box.picks[other]]
            holder = other if value > top else holder
            top, second = max(top, value), max(second, min(top, value))
        box.tops[face], box.seconds[face], box.holders[face] = top, second, holder
        if top != old_top:
            moved = True
            for i in range(len(costs)):
                costs[i] += max(sign * column[i] - top, 0.0) - max(sign * column[i] - old_top, 0.0)
    return moved


@compiled
def _savings(box: _Box, offsets: np.ndarray, owners: np.ndarray, out: np.ndarray) -> None:
    """Return how much more each row would cost if its bag's pick were taken out of the box."""
    for row in range(len(out)):
        out[row] = 0.0
    for face in range(len(box.tops)):
        top, second, sign = box.tops[face], box.seconds[face], 1.0 - 2 * (face & 1)
        if second < top:
            bag = owners[box.picks[box.holders[face]]]
            for row in range(np.uintp(offsets[bag]), np.uintp(offsets[bag + 1])):
                out[row] += max(min(sign * box.columns[face >> 1, row], top) - second, 0.0)
