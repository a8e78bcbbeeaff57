"""MATLAB files in the field's three layouts: a cell array, a PRTools dataset, and Andrews's matrices."""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.io.matlab import MatlabOpaque, matfile_version

from milpipe.bags import Bags, Matrix
from milpipe.data import limits
from milpipe.data.dataset import Dataset
from milpipe.data.options import ReadOptions
from milpipe.data.readers import matlab_process
from milpipe.data.readers.files import parsing
from milpipe.data.tables.cell_values import Cells, Table, whole_if_possible
from milpipe.errors import InputError, listing, option, unknown_name

_RESAVE = (
    "In MATLAB, put the instances in a matrix `features`, with one entry per row in `bag_ids` and `labels`, and run "
    "save('plain.mat', 'features', 'bag_ids', 'labels', '-v7')."
)


def read_matlab(path: Path, options: ReadOptions) -> Table | Dataset:
    """Read the bags of a MATLAB file, from the variable `options.key` if that is given."""
    variables = _load_in_subprocess(path)
    if options.key is not None:
        if options.key not in variables:
            raise unknown_name("variable", options.key, variables)
        variables = {options.key: variables[options.key]}
    return find_bags(variables)


def find_bags(variables: dict[str, Any]) -> Table | Dataset:
    """Return the bags among a MATLAB file's variables, in whichever layout they are."""
    with parsing("in a MATLAB layout for bags"):
        if {"features", "bag_ids"} <= set(variables):
            return _table(variables["features"], variables["bag_ids"], variables.get("labels"))
        readers = {name: reader for name, value in variables.items() if (reader := _reader_for(value))}
        if len(readers) > 1:
            raise InputError(f"Each of the variables {listing(readers)} holds bags. Pass {option('key')} with one.")
        for name, reader in readers.items():
            return reader(variables[name])
    if any(isinstance(value, MatlabOpaque) for value in variables.values()):
        raise InputError(f"The file holds a classdef object, which only MATLAB can read. Re-save it. {_RESAVE}")
    raise InputError(f"None of the variables ({listing(variables)}) is in a known layout for bags. {_RESAVE}")


def _load_in_subprocess(path: Path) -> dict[str, Any]:
    command = [sys.executable, "-P", matlab_process.__file__]
    with parsing("a MATLAB file"):
        with path.open("rb") as file:
            if matfile_version(file)[0] == 2:
                raise InputError("The file is in MATLAB's v7.3 format. Load it in MATLAB and save it with '-v7'.")
        with path.open("rb") as file:
            child = subprocess.run(command, stdin=file, capture_output=True, timeout=60 + path.stat().st_size / 1e5)
        if child.returncode != 0:
            raise ValueError("it crashed SciPy's reader")
        outcome = pickle.loads(child.stdout)  # written by our own script; no part of the file is a pickle
        if isinstance(outcome, Exception):
            raise outcome
    return {name: value for name, value in outcome.items() if not name.startswith("__")}


def strings(values: Any) -> list[str]:
    """Return a char matrix or a cell array of single values, as trimmed text."""
    return [str(np.ravel(value)[0]).strip() if np.size(value) else "" for value in np.ravel(values)]


def _reader_for(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return None
    if {"data", "nlab", "ident"} <= set(value.dtype.names or ()):
        return _prtools
    is_cell_array = value.dtype == object and value.ndim == 2 and value.shape[1] == 2 and len(value) > 0
    return _cell_array if is_cell_array and np.ndim(value[0, 0]) == 2 else None


def _column(values: Any) -> np.ndarray:
    values = np.ravel(values.toarray() if sparse.issparse(values) else values)
    return values.astype(np.float64) if values.dtype.kind in "biuf" else np.array(strings(values))


def _checked(matrix: Any) -> Matrix:
    limits.check_features(matrix.shape[1])
    if sparse.issparse(matrix):
        matrix.check_format(full_check=True)
        return sparse.csr_array(matrix)
    return matrix


def _table(features: Any, bag: Any, label: Any) -> Table:
    given = {name: values for name, values in (("bag", bag), ("label", label)) if values is not None}
    for name, values in given.items():
        if (count := int(np.prod(values.shape))) != features.shape[0]:
            raise InputError(f"There are {features.shape[0]} instances but {count} {name} entries; each needs one.")
    columns = pa.table({name: _column(values) for name, values in given.items()})
    return Table.of(Cells(columns, range(1, len(columns) + 1)), matrix=_checked(features))


def _prtools(variable: np.ndarray) -> Table:
    dataset = variable.ravel()[0]
    identifiers = dataset["ident"]
    if "milbag" not in (identifiers.dtype.names or ()):
        raise InputError("The PRTools dataset has no 'milbag' identifier, so its rows belong to no bags.")
    classes, current = dataset["lablist"], 0
    if classes.dtype == object and classes.shape[1:] == (4,):  # several label lists; the last row says which is in use
        current = int(classes[-1, 1].item()) - 1 if classes[-1, 1].size else 0
        classes = classes[current, 0]
    numbers = dataset["nlab"][:, current].astype(np.int64)
    names = strings(classes)
    if sorted(name.lower() for name in names) == ["negative", "positive"]:
        names = [str(int(name.lower() == "positive")) for name in names]
    labels = np.array(["", *names])[numbers]  # PRTools marks an unlabelled row with 0
    return _table(dataset["data"], identifiers.ravel()[0]["milbag"], labels)


def _cell_array(cells: np.ndarray) -> Dataset:
    """Read a cell array with a matrix and a label per bag. A matrix's last column may hold instance labels."""
    ids = np.arange(1, len(cells) + 1).astype(str)
    bags = Bags.from_list([_checked(bag) for bag in cells[:, 0]], ids)
    if (sizes := np.array([np.size(label) for label in cells[:, 1]])).min() != 1 or sizes.max() != 1:
        raise InputError(f"Bag '{ids[np.argmax(sizes != 1)]}' needs exactly one label in the second column.")
    y = whole_if_possible(_column(np.array([np.ravel(label)[0] for label in cells[:, 1]])))
    last = whole_if_possible(_column(bags.instances[:, [-1]]))
    label_values = [-1, 0, 1, 2, *(np.unique(y) if y.dtype.kind != "U" else ())]
    if bags.n_features == 1 or not np.isin(last, label_values).all():
        return Dataset(bags, y)
    highest = np.maximum.reduceat(last, bags.offsets[:-1])
    known = y == y  # NaN marks an unlabelled bag
    decides_label = (
        len(set(zip(highest[known], y[known], strict=True))) == len(set(y[known])) == len(set(highest[known]))
    )
    refines = decides_label and (last != highest[bags.owners]).any()
    return Dataset(
        Bags(bags.instances[:, :-1], bags.offsets, ids),
        y,
        instance_y=last if refines else None,
        columns={"instance_label" if refines else "left_out": ("last column",)},
    )
