"""NumPy archives: `X` (or its CSR parts), `bag` per instance, and `y` per bag."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.data import limits
from milpipe.data.dataset import Dataset, own_group_if_empty
from milpipe.data.options import ReadOptions
from milpipe.data.readers.files import parsing
from milpipe.data.roles import ROLES, Roles
from milpipe.data.tables.bag_values import worth_reading
from milpipe.data.tables.cell_values import texts_of, whole_if_possible
from milpipe.data.tables.splits import split_names
from milpipe.errors import InputError, listing

_CSR_PARTS = ("X_data", "X_indices", "X_indptr", "X_shape")
_SPELLINGS = {
    "y": ("y", "Y", "bag_class"),
    "ids": ("bag_names",),
    "label_names": ("label_names", "class_codes"),
    **{name: (name,) for name in ("instance_y", "groups", "split", "feature_names", "coordinates")},
}


def read_npz(path: Path, options: ReadOptions) -> Dataset:
    """Read a NumPy archive. Its other arrays with an entry per bag or per instance may identify subjects."""
    with parsing("a NumPy archive of plain arrays; object arrays are pickles, which are never loaded"):
        limits.check_memory(limits.unpacked_size(path))
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            names = archive.files
            if "bag" not in names or not ("X" in names or set(_CSR_PARTS) <= set(names)):
                raise InputError(f"The archive needs the arrays 'X' and 'bag'; it has {listing(names) or 'none'}.")
            if options.split and options.split not in names:
                raise InputError(f"The archive has no array {options.split!r}; it has {listing(names)}.")
            spellings = _SPELLINGS | {"split": options.patterns("split") or ("split",)}
            used = {field: name for field, choices in spellings.items() for name in choices[::-1] if name in names}
            fields: dict[str, Any] = {field: _text_or_numbers(archive[name]) for field, name in used.items()}
            instances, bag = archive["X"] if "X" in names else _csr(archive), _text_or_numbers(archive["bag"])
            bags = _bags(instances, bag, fields.pop("ids", None))
            unused = sorted(set(names) - {"X", "bag", *_CSR_PARTS, *used.values()})
            others = _bag_arrays(archive, worth_reading(unused), bags)
    columns: Roles = {name: (used[role.field],) for name, role in ROLES.items() if role.field in used}
    columns |= {"bag": ("bag",), "left_out": tuple(unused)}
    return Dataset(bags, columns=columns, bag_columns=others, **_checked(fields, bags))


def _bag_arrays(archive: Any, names: list[str], bags: Bags) -> dict[str, np.ndarray]:
    """Return, as text, those of the named arrays that hold one value for each bag."""
    found = {}
    for name in names:
        with suppress(ValueError):  # an object array, which is not loaded
            values = np.squeeze(_text_or_numbers(archive[name]))
            if values.shape == (bags.n_instances,) and (values == values[bags.offsets[bags.owners]]).all():
                values = values[bags.offsets[:-1]]
            if values.shape == (len(bags),):
                found[name] = texts_of(values)
    return found


def _text_or_numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "biufSU":
        raise InputError(f"An array holds {values.dtype}, where numbers or text are needed.")
    return values.astype(str) if values.dtype.kind == "S" else whole_if_possible(values)


def _csr(archive: Any) -> Matrix:
    data, indices, indptr, shape = (archive[part] for part in _CSR_PARTS)
    limits.check_features(int(shape[1]))
    matrix = sparse.csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _bags(instances: Matrix, bag: np.ndarray, ids: np.ndarray | None) -> Bags:
    if instances.ndim != 2 or bag.shape != instances.shape[:1] or bag.size == 0:
        raise InputError(f"'bag' needs one entry per row of 'X'; their shapes are {bag.shape} and {instances.shape}.")
    if not (ascending := bag[1:] >= bag[:-1]).all():
        raise InputError(f"'bag' must be sorted, to line up with 'y'; entry {np.argmin(ascending) + 1} is not.")
    starts = np.flatnonzero(np.r_[True, bag[1:] != bag[:-1]])
    if ids is not None and len(np.unique(ids)) != ids.size:
        raise InputError("'bag_names' gives two bags the same name.")
    return Bags(instances, np.r_[starts, len(bag)], (bag[starts] if ids is None else ids).astype(str))


def _checked(fields: dict[str, Any], bags: Bags) -> dict[str, Any]:
    """Return the archive's arrays in the shapes and types that `Dataset` takes."""
    for name in ("y", "instance_y", "groups", "split"):
        values = fields.get(name, np.empty(0))
        if values.ndim == 2 and values.shape[1] == 1:
            values = fields[name] = values[:, 0]
        if not 1 <= values.ndim <= (2 if name.endswith("y") else 1):
            raise InputError(f"'{name}' cannot have the shape {values.shape}.")
        if name in ("instance_y", "split") and values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(f"'{name}' has a missing value at entry {np.argwhere(~np.isfinite(values))[0, 0]}.")
    if "groups" in fields and (fields["groups"].dtype.kind in "fU") and len(fields["groups"]) == len(bags):
        fields["groups"] = own_group_if_empty(texts_of(fields["groups"]), bags.ids)
    if "split" in fields:
        fields["split"] = split_names(fields["split"])
    n_labels = fields["y"].shape[1] if np.ndim(fields.get("y", 0)) == 2 else None
    for name, count in (("feature_names", bags.n_features), ("label_names", n_labels)):
        if (names := fields.pop(name, None)) is not None and count is not None:
            if names.shape != (count,):
                raise InputError(f"'{name}' needs {count} entries; its shape is {names.shape}.")
            fields[name] = tuple(names.astype(str).tolist())
    return fields
