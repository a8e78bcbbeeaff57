"""`read_bags`: from a file, a folder or a data frame to a `Dataset`."""

from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.labels import class_position
from milpipe.data.layout import Layout
from milpipe.data.named.registry import knows, load_dataset
from milpipe.data.options import ReadOptions, flag
from milpipe.data.readers.files import format_of, label_table_of, naming
from milpipe.data.select import append_test, select_features, select_labels
from milpipe.data.source import DataSource
from milpipe.data.tables import notices
from milpipe.data.tables.assemble import dataset_from_table
from milpipe.data.tables.cell_values import Table
from milpipe.data.tables.columns import listing, lookup
from milpipe.data.tables.label_table import LabelTable
from milpipe.errors import InputError

_COLUMN_OPTIONS = ("bag", "group", "split", "instance", "instance_label", "coordinates")
_GENERAL_OPTIONS = (
    "label",
    "positive",
    "target",
    "features",
    "ignore",
    "labels",
    "skip_unmatched",
    "format",
    "encoding",
)

# Per format: its reader, imported on first use, and the options it takes besides the general ones.
_READERS = {
    "csv": ("delimited", "open_delimited", (*_COLUMN_OPTIONS, "separator", "decimal")),
    "c45": ("c45", "open_c45", (*_COLUMN_OPTIONS, "separator", "decimal")),
    "xlsx": ("workbook", "open_workbook", (*_COLUMN_OPTIONS, "sheet", "decimal")),
    "parquet": ("arrow", "open_parquet", _COLUMN_OPTIONS),
    "arff": ("arff", "open_arff", _COLUMN_OPTIONS),
    "sparse": ("sparse_text", "open_sparse_text", ("instance_label",)),
    "mat": ("matlab", "read_matlab", ("key", "instance_label")),
    "npz": ("npz", "read_npz", ("group", "split")),
}


def read_bags(path_or_frame: Any, **options: Any) -> Dataset:
    """Read bags from a file, a folder with one file per bag, or a pandas, polars or Arrow table.

    Parameters
    ----------
    path_or_frame : path or data frame
        A table has one row per instance; a bag's rows need not be adjacent.
    bag, label, group, split, instance, instance_label : str or int, optional
        Columns, by name in any letter case or by number from 1. Obvious names need not be given.
    positive : label, optional
        The positive class.
    target : {"binary", "multiclass", "multilabel", "regression"}, optional
        What the labels are, where they do not tell.
    features, ignore : str or list of str, optional
        Names or globs of the columns that are, or are not, features.
    labels : path, data frame, Series or dict, optional
        A separate table of labels, keyed by bag.
    **options
        The rest of `milpipe.data.options.ReadOptions`: `key`, `sheet`, `decimal`, `encoding`, ….

    Returns
    -------
    Dataset
        Bags in order of first appearance, with their ids as text.
    """
    if isinstance(path_or_frame, str) and knows(path_or_frame) and not Path(path_or_frame).exists():
        raise InputError(f"There is no file or folder {path_or_frame}. Datasets load by name with load_dataset.")
    label_frame = None if isinstance(options.get("labels"), str | PathLike) else options.pop("labels", None)
    dataset = read_quietly(path_or_frame, ReadOptions.parse(options), label_frame)
    _check_positive(dataset)
    notices.report(dataset)
    return dataset


def read_source(source: DataSource, layout: Layout | None = None) -> Dataset:
    """A study's dataset, with its test file appended. `layout` is that of the model which it is read for."""
    options = source.without()
    found = source.path or load_dataset(source.generator or source.title, **source.params)
    dataset = read_quietly(found, options, layout=layout)
    if source.test is not None:
        test = read_quietly(source.test, options)
        with naming(source.test):
            dataset = append_test(dataset, test)
    dataset = replace(dataset, name=source.title)
    _check_positive(dataset)
    if source.path is not None and layout is None:
        notices.report(dataset)
    return dataset


def _check_positive(dataset: Dataset) -> None:
    """Only with two classes: a file to predict may hold a single one."""
    if dataset.positive is not None and dataset.y is not None and len(classes := np.unique(dataset.y)) == 2:
        class_position(classes, dataset.positive)


def read_quietly(source: Any, options: ReadOptions, label_frame: Any = None, layout: Layout | None = None) -> Dataset:
    """Read a path or a frame, or apply options to a `Dataset`, without reporting the columns used."""
    if not isinstance(source, str | PathLike):
        labels = _label_table(options.labels if label_frame is None else label_frame, options, False, layout)
        options = _for_main_table(options, labels)
        if isinstance(source, Dataset):
            _check_options(options, (), "a dataset that loads by name")
            return _finish(source, options, labels)
        _check_options(options, _COLUMN_OPTIONS, "a data frame")
        return _finish(_open_frame(source), options, labels, layout)
    path = Path(source).expanduser()
    kind = format_of(path, options)
    table = label_table_of(path, options) if kind == "folder" else options.labels
    labels = _label_table(table if label_frame is None else label_frame, options, kind == "folder", layout)
    with naming(path):
        if kind == "folder":
            dataset = _read_folder(path, options, labels)
        else:
            options = _for_main_table(options, labels)
            dataset = _finish(_open(path, kind, options), options, labels, layout)
    return replace(dataset, name=dataset.name or path.stem)


def _open(path: Path, kind: str, options: ReadOptions) -> Table | Dataset:
    if kind == "zarr":
        from milpipe.data.zarr_dataset import open_dataset

        _check_options(options, (), "a Zarr dataset")
        return open_dataset(path)
    if kind == "text":
        from milpipe.data.readers.delimited import first_lines
        from milpipe.data.readers.sparse_text import looks_sparse

        delimited = "c45" if path.suffix.lower() == ".data" else "csv"
        kind = "sparse" if looks_sparse(first_lines(path, options.encoding)) else delimited
    module, function, accepted = _READERS[kind]
    _check_options(options, accepted, f"the {kind} format")
    return getattr(import_module(f"milpipe.data.readers.{module}"), function)(path, options)


def _open_frame(frame: Any) -> Table:
    from milpipe.data.readers.arrow import open_frame

    return open_frame(frame)


def _read_folder(folder: Path, options: ReadOptions, labels: LabelTable | None) -> Dataset:
    from milpipe.data.readers.folder import read_folder

    for_table = ("bag", "file", "group", "split", "sheet", "separator", "decimal") if labels else ()
    _check_options(options, ("key", "coordinates", *for_table), "a folder" + " without --labels" * (not labels))
    return _finish(read_folder(folder, options, labels), options.without("label") if labels else options, None)


def _label_table(source: Any, options: ReadOptions, by_file: bool, layout: Layout | None) -> LabelTable | None:
    if source is None:
        return None
    if not isinstance(source, Path):
        from milpipe.data.readers.arrow import open_label_frame

        return _read_labels(open_label_frame(source), options, by_file, layout)
    shared = ("encoding", "bag", "label", *(("sheet", "separator", "decimal") if by_file else ()))
    own = ReadOptions.parse({name: getattr(options, name) for name in shared})
    path = source.expanduser()
    kind = format_of(path, own)
    with naming(path):
        if kind not in ("csv", "text", "xlsx", "parquet"):
            raise InputError("A label table is a CSV, TSV, Parquet or .xlsx file.")
        table = _open(path, "csv" if kind == "text" else kind, own)
        assert isinstance(table, Table)
        return _read_labels(table, options, by_file, layout)


def _read_labels(table: Table, options: ReadOptions, by_file: bool, layout: Layout | None) -> LabelTable:
    return LabelTable.read(table, options if layout is None else layout.filled(options, table.names), by_file)


def _for_main_table(options: ReadOptions, labels: LabelTable | None) -> ReadOptions:
    """Without the roles that the label table fills."""
    return options if labels is None else options.without("label", *({"group", "split"} & set(labels.roles)))


def _check_options(options: ReadOptions, accepted: tuple[str, ...], what: str) -> None:
    """An option that had no effect, such as an unheeded `group`, would give a wrong result in silence."""
    if useless := [name for name in options.given() if name not in accepted + _GENERAL_OPTIONS]:
        raise InputError(f"{', '.join(map(flag, useless))} cannot be used with {what}.")


def _finish(
    found: Table | Dataset, options: ReadOptions, labels: LabelTable | None, layout: Layout | None = None
) -> Dataset:
    """Apply the options to what a reader found."""
    choose_features = not isinstance(found, Table) or found.matrix is not None
    if isinstance(found, Table):
        own = options.without("features", "ignore") if choose_features else options
        if layout is not None:
            own = layout.options_for(found, own, labels.roles if labels else ())
        dataset = _from_table(found, own, labels)
    else:
        if options.instance_label:
            raise InputError("--instance-label cannot be used with a cell array; its last column is read as such.")
        dataset = select_labels(found, options.label) if options.label else found
    if choose_features and (options.features or options.ignore):
        dataset = select_features(dataset, options.features, options.ignore)
    if labels is not None:
        dataset = labels.attach(dataset, options.skip_unmatched)
    return replace(
        dataset, **{name: value for name, value in options.given().items() if name in ("positive", "target")}
    )


def _from_table(table: Table, options: ReadOptions, labels: LabelTable | None) -> Dataset:
    own_labels = table.defaults.get("label", ())
    if len(own_labels) > 1:  # in a multi-label file, a number counts among the labels
        if beyond := [name for name in options.label if name.isdigit() and not lookup(name, own_labels)]:
            raise InputError(f"There is no label {beyond[0]}; the labels are {listing(own_labels)}.")
        chosen = tuple(lookup(name, own_labels)[0] if name.isdigit() else name for name in options.label)
        options = options.model_copy(update={"label": chosen})
    if labels is not None:  # copies of the label table's columns must not become features
        theirs = [name for role in ("label", "group", "split") for name in labels.roles.get(role, ())]
        copies = tuple(name for name in table.names if name.casefold() in map(str.casefold, theirs))
        options = options.model_copy(update={"ignore": options.ignore + copies})
    return dataset_from_table(table, options)
