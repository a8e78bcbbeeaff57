"""Searches within runs of an array, without branches that depend on the values."""

from typing import Any

import numpy as np

from milpipe.compiled import compiled


@compiled(inline="always")
def first_reaching(ascending: np.ndarray, first: int, last: int, value: float) -> int:
    """Return the first place from `first` on that holds `value` or more, and `last` if none before it does."""
    size = last - first + 1
    while size > 1:
        half = size >> 1
        first += half * (ascending[np.uintp(first + half - 1)] < value)
        size -= half
    return first


@compiled(boundscheck=True)  # CCE's offsets may come from a model file
def first_least(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return, for each row and each b, the first column in `offsets[b]:offsets[b + 1]` with the least value."""
    places = np.empty((len(values), len(offsets) - 1), np.int64)
    for k in range(len(values)):
        row = values[k]
        for run in range(len(offsets) - 1):
            best: Any = np.uintp(offsets[run])
            least = row[best]
            for i in range(best + np.uintp(1), np.uintp(offsets[run + 1])):
                best, least = i if row[i] < least else best, min(least, row[i])
            places[k, run] = best
    return places
