"""Data frames of pandas, polars and Arrow."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from milpipe.data import limits
from milpipe.data.tables.cell_values import Cells, Table
from milpipe.errors import InputError


def is_anndata(data: Any) -> bool:
    """Return whether an object is an `anndata.AnnData`, without importing that package."""
    return hasattr(data, "obs") and hasattr(data, "var_names")


def open_frame(frame: Any) -> Table:
    """Open a pandas, polars or Arrow table."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return _table(_from_pandas(frame))
    if not hasattr(frame, "__arrow_c_stream__") or len(getattr(frame, "shape", ())) == 1:
        raise InputError(
            f"Expected a path, or a pandas, polars or Arrow table; got {type(frame).__name__}. Arrays need no "
            "reading: milpipe.Bags.from_list takes one per bag."
        )
    return _table(pa.table(frame))


def open_label_frame(labels: Any) -> Table:
    """Open a label table: a frame, or a dict or pandas Series from bag to label."""
    if hasattr(labels, "items") and not hasattr(labels, "columns"):
        pairs = [["" if cell is None else str(cell) for cell in pair] for pair in labels.items()]
        return _table(pa.table({"bag": [bag for bag, _ in pairs], "label": [label for _, label in pairs]}))
    if not hasattr(labels, "columns") and not hasattr(labels, "schema"):
        raise InputError(f"'labels' is a path, a table, or a dict from bag to label; got {type(labels).__name__}.")
    return open_frame(labels)


def _table(table: pa.Table) -> Table:
    names: list[str] = []
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        for part_name, part in _spread(name.strip(), column):
            names.append(part_name or f"Unnamed: {len(names)}")
            columns.append(part)
    return Table.of(Cells(pa.table(columns, names=names), range(1, table.num_rows + 1)))


def _spread(name: str, column: pa.ChunkedArray) -> list[tuple[str, pa.ChunkedArray]]:
    """Split a column of equally long vectors, as embeddings are kept, into one column per element."""
    kind = column.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
        if len(lengths) == 1 and lengths[0] > 0:
            limits.check_columns(lengths[0])
            return [(f"{name}_{position + 1}", pc.list_element(column, position)) for position in range(lengths[0])]
    return [(name, column)]


def _from_pandas(frame: Any) -> pa.Table:
    """Convert a pandas frame's columns, and the levels of the index that have a name."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    named = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    columns = []
    for _, values in named:
        try:
            columns.append(pa.array(values, from_pandas=True))
        except pa.ArrowException:  # numbers mixed with text: the cell at fault is reported with its row later
            columns.append(pa.array(values.astype("string"), from_pandas=True))
    return pa.table(columns, names=[str(name) for name, _ in named])
