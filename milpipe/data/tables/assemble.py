"""From a table with one row per instance to a `Dataset`."""

import logging
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.data import limits
from milpipe.data.dataset import Dataset
from milpipe.data.options import ReadOptions
from milpipe.data.tables.cell_values import NUMBER, Cells, Table, whole_if_possible
from milpipe.data.tables.columns import Roles, assign_roles, listing
from milpipe.errors import InputError

logger = logging.getLogger(__name__)

_TEXT_ROLES = ("bag", "file", "label", "group", "split", "instance", "instance_label")
_CELLS_PER_BLOCK = 2**18


def dataset_from_table(table: Table, options: ReadOptions) -> Dataset:
    roles = assign_roles(table.names, options, table.defaults)
    if "features" not in roles and table.matrix is None:
        raise InputError(f"No column is left to be a feature. The columns are {listing(table.names)}.")
    cells = read_cells(table, roles, key=roles["bag"][0])
    ids, codes = cells.ids(roles["bag"][0])
    order, offsets = gather(codes)
    fields = _guessed_fields(cells, roles, ids, codes) if table.guessed else bag_fields(cells, roles, codes)
    if "instance" in roles:
        names, which = cells.distinct(roles["instance"][0])
        fields["instance_ids"] = names.to_numpy(zero_copy_only=False)[which[order]]
    if "coordinates" in roles:
        fields["coordinates"] = whole_if_possible(_matrix(_blocks(cells, roles["coordinates"]), order, cells.place))
    if labelled := [found for name in roles.get("instance_label", ()) if (found := cells.labels(name))]:
        fields["instance_y"] = _side_by_side([values[which[order]] for values, which in labelled])
        if options.instance_label and "label" not in roles and options.labels is None:
            fields["y"] = _any_positive(fields["instance_y"], offsets)
    if table.matrix is None:
        blocks = _blocks(cells, roles["features"])
        cells = replace(cells, table=cells.table.select(roles["bag"]))  # leaves `blocks` the features' only holder
        instances = _matrix(blocks, order, cells.place)
        _refuse_total_row(str(ids[-1]), instances, offsets)
    else:
        instances = table.matrix if isinstance(order, slice) else table.matrix[order]
    feature_names = roles.pop("features", None)
    return Dataset(Bags(instances, offsets, ids.astype(str)), feature_names=feature_names, columns=roles, **fields)


def read_cells(table: Table, roles: Roles, key: str) -> Cells:
    """The columns that have a role, without blank rows."""
    text = list(dict.fromkeys(name for role in _TEXT_ROLES for name in roles.get(role, ())))
    numeric = [name for name in roles.get("features", ()) + roles.get("coordinates", ()) if name not in text]
    cells = table.read(text, numeric).without_blank_rows(key)
    if cells.table.num_rows == 0:
        raise InputError("The table has no rows of data.")
    return replace(cells, bag=key)


def first_appearance(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order of first appearance, and each entry's position among them."""
    encoded = pa.array(values).dictionary_encode()
    return np.array(encoded.dictionary.to_pylist()), encoded.indices.to_numpy()


def gather(codes: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
    """The row order that brings each bag's rows together, and the bags' offsets in that order."""
    adjacent = (codes[1:] >= codes[:-1]).all()
    return slice(None) if adjacent else np.argsort(codes, kind="stable"), offsets_from_sizes(np.bincount(codes))


def bag_fields(cells: Cells, roles: Roles, codes: np.ndarray) -> dict[str, Any]:
    """Labels, groups and split: what all rows of a bag must agree on. `codes` numbers bags as they first appear."""
    first_rows = np.searchsorted(np.maximum.accumulate(codes), np.arange(codes.max() + 1, dtype=codes.dtype))

    def per_bag(name: str, what: str, values: np.ndarray, which: np.ndarray) -> np.ndarray:
        values, same = np.unique(values, return_inverse=True)  # "1" and "1.0" are one label
        which = same.astype(which.dtype)[which]
        own = which[first_rows]
        if (differs := own[codes] != which).any():
            row = int(np.argmax(differs))
            here, first = values[[which[row], own[codes[row]]]].tolist()
            advice = f" If these label the instances, pass --instance-label {name!r}." if what == "label" else ""
            raise InputError(
                f"{cells.place(row)} has the {what} {here!r} in column {name!r}, but {cells.unit.lower()} "
                f"{cells.rows[first_rows[codes[row]]]} of the same bag has {first!r}. A bag has one {what}.{advice}"
            )
        return values[own]

    fields: dict[str, Any] = {}
    labelled = {name: found for name in roles.get("label", ()) if (found := cells.labels(name))}
    if labelled:
        fields["y"] = _side_by_side([per_bag(name, "label", *found) for name, found in labelled.items()])
        fields["label_names"] = tuple(labelled) if len(labelled) > 1 else None
    for name in roles.get("group", ()):
        values, which = cells.ids(name)
        fields["groups"] = per_bag(name, "group", values.astype(str), which)
    for name in roles.get("split", ()):
        values, which = cells.ids(name)
        fields["split"] = per_bag(name, "split", split_names(values), which)
    return fields


def _guessed_fields(cells: Cells, roles: Roles, ids: np.ndarray, codes: np.ndarray) -> dict[str, Any]:
    """`bag_fields` for a file without a header, unless its values speak against the layout that was assumed."""
    advice = (
        "A file without a header is read as label, bag, features. Pass --bag and --label with their columns' "
        "numbers, counting from 1."
    )
    try:
        fields = bag_fields(cells, roles, codes)
    except InputError as error:
        raise InputError(f"{error} {advice}") from None
    first = [name.replace(",", ".") for name in ids[:1000].tolist()]
    if all(re.fullmatch(NUMBER, name) for name in first) and any(float(name) % 1 for name in first):
        raise InputError(f"The bags would be named by fractions: {listing(ids[:3])}. {advice}")
    if len(ids) == len(codes) and "y" in fields and 2 < len(np.unique(fields["y"])) <= len(ids) / 2:
        raise InputError(f"Each row would be a bag of its own, and the labels look like bag ids. {advice}")
    return fields


def split_names(values: np.ndarray) -> np.ndarray:
    """Any spelling of train and test as "train" and "test"; the names of folds as they are."""
    spellings = {"train": "train", "training": "train", "test": "test", "testing": "test"}
    return np.array([spellings.get(value.lower(), value) for value in values.astype(str).tolist()])


def _refuse_total_row(name: str, instances: np.ndarray, offsets: np.ndarray) -> None:
    """Where no label is missing to give it away, a spreadsheet's last line would pass for a bag."""
    if re.search(r"\b(totals?|sum)\b", name.casefold()) and offsets[-1] - offsets[-2] == 1:
        sums = instances[:-1].sum(axis=0)
        if (np.isclose(instances[-1], sums, rtol=1e-3) & (sums != 0)).any():
            raise InputError(f"The last row, {name!r}, adds up the rows above it. Delete it.")


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _any_positive(instance_y: np.ndarray, offsets: np.ndarray) -> np.ndarray | None:
    if instance_y.dtype.kind not in "bi" or not np.isin(instance_y, (-1, 0, 1)).all():
        return None
    logger.info("There is no bag label column: a bag is positive if one of its instances is.")
    return np.maximum.reduceat(instance_y, offsets[:-1])


def _blocks(cells: Cells, names: Sequence[str]) -> list[pa.RecordBatch]:
    """Columns as floats, in blocks of rows that fit a processor's cache."""
    limits.check_memory(len(cells.table) * len(names) * 4)
    numbers = pa.table([cells.numbers(name) for name in names], names=list(names))
    return [block for block in numbers.to_batches(max(256, _CELLS_PER_BLOCK // len(names))) if len(block)]


def _matrix(blocks: list[pa.RecordBatch], order: np.ndarray | slice, place: Callable[[int], str]) -> np.ndarray:
    """A row-major matrix. `blocks` is emptied on the way, so that its memory is freed as the matrix fills."""
    schema, starts = blocks[0].schema, offsets_from_sizes([len(block) for block in blocks]).tolist()
    narrow = all(kind == pa.float32() for kind in schema.types)
    matrix = np.empty((starts[-1], len(schema)), np.float32 if narrow else np.float64)
    destination = None
    if not isinstance(order, slice):
        destination = np.empty_like(order)
        destination[order] = np.arange(len(order))

    def fill(block: pa.RecordBatch, start: int) -> None:
        values = block.to_tensor(null_to_nan=True).to_numpy()
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            name = schema.names[column]
            problem = "a missing value" if np.isnan(values[row, column]) else "an infinite value"
            raise InputError(
                f"{place(start + row)} has {problem} in column {name!r}. Fill it in, or pass --ignore {name!r}."
            )
        rows = slice(start, start + len(values))
        matrix[rows if destination is None else destination[rows]] = values

    step = max(len(blocks) // 8, 4 * pa.cpu_count())
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        while blocks:
            list(pool.map(fill, blocks[:step], starts))
            del blocks[:step], starts[:step]
            pa.default_memory_pool().release_unused()
    return matrix
