"""Reading results of catalog format 1, which kept binary targets in columns of their own."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SOURCES = {
    "truth": ["is_positive"],
    "estimates": ["predicted"],
    "classes": ["positive_label"],
    "thresholds": ["threshold", "details"],
}
"""The columns of format 1 from which `upgrade` fills each of today's."""

_NUMBERS = pa.list_(pa.float64())


def upgrade(table: pa.Table) -> dict[str, pa.Array]:
    """Return today's columns for those of `SOURCES` that `table` holds."""
    old, new = dict(zip(table.column_names, table.columns, strict=True)), {}
    for name, of_binary in (("truth", "is_positive"), ("estimates", "predicted")):
        if of_binary in old:
            new[name] = _fill_gaps(old[of_binary].cast(_NUMBERS), old[name])
    if "positive_label" in old:  # the name of the negative class was not stored
        labels, is_null = old["positive_label"].to_numpy(), old["positive_label"].is_null().combine_chunks()
        names = pa.array(np.column_stack([np.full(len(labels), None), labels]).ravel(), pa.string())
        pairs = pa.ListArray.from_arrays(np.arange(0, len(names) + 1, 2), names, mask=is_null)
        new["classes"] = _fill_gaps(pairs, old["classes"])
    if "threshold" in old:  # a multi-label target had its thresholds among the details
        thresholds = [
            [threshold] if threshold is not None else details and json.loads(details).get("thresholds")
            for threshold, details in zip(old["threshold"].to_pylist(), old["details"].to_pylist(), strict=True)
        ]
        new["thresholds"] = pa.array(thresholds, _NUMBERS)
    return new


def _fill_gaps(column: pa.Array, other: pa.ChunkedArray) -> pa.Array:
    return pc.coalesce(column, other.cast(column.type)) if column.null_count else column
