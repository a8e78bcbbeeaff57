"""The catalog's kinds of row. docs/catalog.md describes the columns."""

from typing import Any

import pyarrow as pa

Row = dict[str, Any]

P_VALUE = "p_value"
"""The metric of an MMD test, which describes a dataset and is never ranked with methods."""


def is_active(figure: Row) -> bool:
    return figure.get("kind") == "active"


FORMAT_VERSION = 1
_METADATA = {"milpipe.catalog": str(FORMAT_VERSION)}

_PLACE = [
    ("key", pa.string()),
    ("dataset", pa.string()),
    ("method", pa.string()),
    ("metric", pa.string()),
    ("repeat", pa.int32()),
    ("fold", pa.int32()),
    ("repetition", pa.int32()),
]

CELLS = pa.schema(
    [
        *_PLACE,
        ("study", pa.string()),
        ("kind", pa.string()),
        ("method_name", pa.string()),
        ("definition", pa.string()),
        ("protocol", pa.string()),
        ("active", pa.string()),
    ],
    metadata=_METADATA,
)
"""What a study consists of. Its `key` finds each cell's result."""

RESULTS = pa.schema(
    [
        *_PLACE,
        ("error", pa.string()),
        ("traceback", pa.string()),
        ("value", pa.float64()),
        ("instance_value", pa.float64()),
        ("params", pa.string()),
        ("converged", pa.bool_()),
        ("predicts_one_class", pa.bool_()),
        ("bag_ids", pa.list_(pa.string())),
        ("is_positive", pa.list_(pa.bool_())),
        ("scores", pa.list_(pa.float64())),
        ("predicted", pa.list_(pa.bool_())),
        ("bag_sizes", pa.list_(pa.int64())),
        ("instance_is_positive", pa.list_(pa.bool_())),
        ("instance_scores", pa.list_(pa.float64())),
        ("positive_label", pa.string()),
        ("threshold", pa.float64()),
        ("target", pa.string()),
        ("classes", pa.list_(pa.string())),
        ("truth", pa.list_(pa.float64())),
        ("estimates", pa.list_(pa.float64())),
        ("curve_queries", pa.list_(pa.int32())),
        ("curve_values", pa.list_(pa.float64())),
        ("curve_instance_values", pa.list_(pa.float64())),
        ("details", pa.string()),
        ("candidates", pa.string()),
        ("inner_scores", pa.list_(pa.float64())),
        ("table_seconds", pa.float64()),
        ("search_seconds", pa.float64()),
        ("fit_seconds", pa.float64()),
        ("seed", pa.int64()),
        ("data_fingerprint", pa.string()),
        ("versions", pa.string()),
        ("written_ns", pa.int64()),
    ],
    metadata=_METADATA,
)

PASSES = pa.schema(
    [("key", pa.string()), ("value", pa.float64()), ("instance_value", pa.float64())], metadata=_METADATA
)
"""Pooled metrics, which can be computed again from the results."""
