"""Columns of joined results as NumPy arrays, so that no step loops over folds."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Ragged(NamedTuple):
    """A column of lists, end to end. Row i is `values[bounds[i]:bounds[i + 1]]`."""

    values: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Ragged":
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        return cls(pc.list_flatten(column).to_numpy(), np.concatenate([[0], lengths.cumsum()]))


def row_views(column: pa.ChunkedArray) -> list[np.ndarray]:
    """Return each list of a column as a view, which is empty for a null."""
    chunks = ((chunk.values.to_numpy(zero_copy_only=False), chunk.offsets.to_numpy()) for chunk in column.chunks)
    return [values[start:stop] for values, bounds in chunks for start, stop in pairwise(bounds.tolist())]


def codes(column: pa.ChunkedArray) -> np.ndarray:
    """Number a column's distinct values in order of appearance, and return each row's number."""
    return column.combine_chunks().dictionary_encode("encode").indices.to_numpy().astype(np.int64)


def group_numbers(table: pa.Table, columns: Sequence[str]) -> np.ndarray:
    """Number the distinct combinations of `columns` in order of appearance, and return each row's number."""
    numbers = codes(table[columns[0]])
    for name in columns[1:]:
        own = codes(table[name])
        numbers = codes(pa.chunked_array([numbers * (own.max(initial=0) + 1) + own]))
    return numbers


def groups(table: pa.Table, columns: Sequence[str]) -> list[np.ndarray]:
    """Return the positions of the rows of each distinct combination of `columns`."""
    numbers = group_numbers(table, columns)
    order = np.argsort(numbers, kind="stable")
    return [order[start:stop] for start, stop in pairwise([0, *np.bincount(numbers).cumsum().tolist()])]
