"""Writing a dataset as a long Parquet table, one row per instance, that `read_bags` reads back without options."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.data.dataset import BAG_FIELDS, Dataset
from milpipe.data.readers.arrow import METADATA_KEY, VERSION
from milpipe.data.select import feature_names
from milpipe.data.stacked import row_blocks
from milpipe.locations import replacing

_ROLES = {
    "y": "label",
    "groups": "group",
    "split": "split",
    "instance_ids": "instance",
    "instance_y": "instance_label",
    "coordinates": "coordinates",
}
_CELLS_PER_GROUP = 2**23


def save_parquet(dataset: Dataset, path: str | Path) -> None:
    """Write block by block; the file appears whole or not at all. Sparse features are written in full."""
    path, bags, features = Path(path), dataset.bags, feature_names(dataset)
    roles: dict[str, list[str]] = {"features": list(features)}
    columns: dict[str, tuple[np.ndarray, bool]] = {}
    taken = set(features)
    for field, values in ({"ids": bags.ids} | dataset.arrays()).items():
        role = _ROLES.get(field, "bag")
        for name, column in _named_columns(role, values, dataset.label_names).items():
            while name in taken:
                name += "_"
            taken.add(name)
            roles.setdefault(role, []).append(name)
            columns[name] = column, field in ("ids", *BAG_FIELDS)
    metadata = {METADATA_KEY: json.dumps({"version": VERSION, "roles": roles})}

    def table(start: int, block: Matrix) -> pa.Table:
        rows = np.arange(start, start + block.shape[0])
        owners = np.searchsorted(bags.offsets, rows, side="right") - 1
        known = [values[owners if per_bag else rows] for values, per_bag in columns.values()]
        dense = block.toarray(order="F") if sparse.issparse(block) else np.asfortranarray(block)
        return pa.table([*known, *dense.T], names=[*columns, *features], metadata=metadata)

    schema = table(0, bags.read_rows(0, 1)).schema
    with replacing(path) as file, parquet.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        for start, block in row_blocks(bags, max(1, _CELLS_PER_GROUP // bags.n_features)):
            writer.write_table(table(start, block))


def _named_columns(role: str, values: np.ndarray, label_names: tuple[str, ...] | None) -> dict[str, np.ndarray]:
    if values.ndim == 1:
        return {role: values}
    names = [f"{role}_{number}" for number in range(1, values.shape[1] + 1)]
    return dict(zip(label_names if role == "label" and label_names else names, values.T, strict=True))
