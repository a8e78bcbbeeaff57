"""A folder with one .npy or HDF5 file per bag, as pathology features are kept. The features stay on disk."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import h5py
import numpy as np

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.data import limits
from milpipe.data.dataset import Dataset
from milpipe.data.formats import BAG_SUFFIXES
from milpipe.data.options import ReadOptions
from milpipe.data.readers.files import PICKLE_SUFFIXES, files_in, naming, parsing
from milpipe.data.stacked import StackedRows
from milpipe.data.tables.cell_values import same_text
from milpipe.data.tables.label_table import LabelTable, report_unmatched
from milpipe.errors import InputError, listing, option

_FEATURE_KEYS = ("features", "feats", "embeddings")
_COORDINATE_KEYS = ("coords", "coordinates")
_SOURCE_SUFFIXES = (*BAG_SUFFIXES, ".pt", ".svs", ".tif", ".tiff", ".ndpi", ".mrxs")


def read_folder(folder: Path, options: ReadOptions, labels: LabelTable | None, keep_unlisted: bool) -> Dataset:
    """Read a folder's files as bags, in the order of the label table if there is one.

    With `keep_unlisted`, as for prediction, the table only orders and joins the files, and need not list them all.
    """
    paths = _bag_files(folder)
    members, absent, unlisted = _match(paths, labels) if labels else ({}, [], list(paths))
    ids, joined_paths = labels.ids[list(members)].tolist() if labels else [], list(members.values())
    if labels is None or (keep_unlisted and not labels.joins_files and not options.skip_unmatched):
        ids, joined_paths, unlisted = ids + unlisted, joined_paths + [[paths[stem]] for stem in unlisted], []
    unmatched = {
        "Rows of the label table without a file": absent,
        "Files without a row": [paths[stem].name for stem in unlisted],
    }
    report_unmatched(unmatched, go_on=bool(ids) and (options.skip_unmatched or (keep_unlisted and not unlisted)))
    bags = [[BagFile(path, options) for path in joined] for joined in joined_paths]
    files = [file for joined in bags for file in joined]
    for file in files:
        if file.shape[1] != files[0].shape[1]:
            raise InputError(
                f"{file.path.name} has {file.shape[1]} features, where {files[0].path.name} has {files[0].shape[1]}."
            )
    instances = StackedRows(files)
    limits.check_memory(instances.shape[0] * 8)
    offsets = offsets_from_sizes([sum(file.shape[0] for file in joined) for joined in bags])
    dataset = Dataset(Bags(instances, offsets, ids), coordinates=_coordinates(files))
    if len(files) > len(bags) or (labels is not None and labels.joins_files):
        stems = np.array([file.path.stem for file in files], dtype=object)
        dataset = replace(dataset, instance_ids=np.repeat(stems, np.diff(instances.starts)))
    return dataset if labels is None or keep_unlisted else labels.describe(dataset, np.array(list(members)))


class BagFile:
    """Row slices of one file's features. It is open only while it is read, so a folder can hold any number."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path.absolute()
        with self._open() as arrays:
            self.coordinates_key = _coordinates_key(arrays, options)
            self.key = "" if "" in arrays else _features_key(arrays, options.key, self.coordinates_key)
            array = arrays[self.key]
            self.batched = array.ndim == 3 and array.shape[0] == 1  # saved with the extractor's batch axis
            self.shape, self.dtype = array.shape[self.batched :], array.dtype
            if len(self.shape) != 2 or self.dtype.kind not in "biuf":
                raise InputError(f"A bag is a matrix of numbers, instances × features; got {self.dtype} {array.shape}.")
            limits.check_features(self.shape[1])

    def __getitem__(self, rows: slice) -> np.ndarray:
        with self._open() as arrays:
            if arrays[self.key].shape[self.batched :] != self.shape:
                raise InputError("The file has changed since the folder was opened.")
            return np.array(arrays[self.key][(0, rows) if self.batched else rows])

    def coordinates(self) -> np.ndarray:
        """Return the positions of the file's instances."""
        with self._open() as arrays:
            array = arrays[self.coordinates_key]
            if array.shape[-2:-1] != self.shape[:1] or array.dtype.kind not in "iuf":
                raise InputError(f"There are {self.shape[0]} instances, but coordinates of shape {array.shape}.")
            limits.check_memory(array.size * 8)
            return np.reshape(array[()], array.shape[-2:])

    @contextmanager
    def _open(self) -> Iterator[dict[str, Any]]:
        with naming(self.path.name):
            if self.path.suffix.lower() == ".npy":
                with parsing("a plain NumPy array; object arrays are pickles, which are never loaded"):
                    yield {"": np.lib.format.open_memmap(self.path, mode="r")}
            else:
                with parsing("HDF5"), h5py.File(self.path, "r") as file:
                    names: list[str] = []
                    file.visit(names.append)
                    yield {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}


def _coordinates_key(arrays: dict[str, Any], options: ReadOptions) -> str:
    for name in options.coordinates:
        if name not in arrays:
            raise InputError(f"There is no array {name!r} of coordinates.")
    return next((name for name in options.coordinates + _COORDINATE_KEYS if name in arrays), "")


def _features_key(arrays: dict[str, Any], key: str | None, coordinates_key: str) -> str:
    if key is not None:
        found = [name for name in arrays if name == key.strip("/")]
    else:
        matrices = [name for name, array in arrays.items() if array.ndim > 1 and name != coordinates_key]
        found = [name for name in matrices if name in _FEATURE_KEYS] or matrices
    if len(found) != 1:
        raise InputError(f"Pass {option('key')} with the array of features, among {listing(arrays) or 'none'}.")
    return found[0]


def _bag_files(folder: Path) -> dict[str, Path]:
    paths = files_in(folder, BAG_SUFFIXES)
    if not paths:
        pickles = files_in(folder, PICKLE_SUFFIXES)
        advice = (
            f" {pickles[0].suffix} files are pickles, which are never loaded: save them as .npy." if pickles else ""
        )
        raise InputError(f"The folder holds no .npy, .h5 or .hdf5 files.{advice}")
    if twice := [stem for stem, count in Counter(same_text(path.stem) for path in paths).items() if count > 1]:
        raise InputError(f"More than one file is named {listing(twice)}, with different suffixes.")
    return {same_text(path.stem): path for path in paths}


def _match(paths: dict[str, Path], labels: LabelTable) -> tuple[dict[int, list[Path]], list[str], list[str]]:
    """Return each bag's files by its position in the label table, the rows without a file, and the unlisted files."""
    names, which = labels.cells.ids(labels.roles.get("file", labels.roles["bag"])[0])
    members: dict[int, list[Path]] = {}
    owners: dict[str, int] = {}
    absent = []
    for row, (name, bag) in enumerate(zip(names[which], labels.codes.tolist(), strict=True)):
        stem = _stem(name, paths)
        if stem not in paths:
            absent.append(name)
        elif stem not in owners:
            owners[stem] = bag
            members.setdefault(bag, []).append(paths[stem])
        elif owners[stem] != bag:
            raise InputError(f"{labels.cells.place(row)} of the label table puts {name!r} in a second bag.")
    return members, absent, [stem for stem in paths if stem not in owners]


def _stem(name: str, paths: dict[str, Path]) -> str:
    """Return the stem of a file that a table may give with a folder and a suffix, its own or its slide's."""
    if name in paths:
        return name
    path = PureWindowsPath(name)  # takes either kind of slash
    return path.stem if path.suffix.lower() in _SOURCE_SUFFIXES else path.name


def _coordinates(files: list[BagFile]) -> np.ndarray | None:
    lacking = [file.path.name for file in files if not file.coordinates_key]
    if len(lacking) == len(files):
        return None
    if lacking:
        raise InputError(f"Some files have coordinates, but not {listing(lacking)}.")
    parts = [file.coordinates() for file in files]
    if len({part.shape[1] for part in parts}) > 1:
        raise InputError("The files' coordinates differ in their number of axes.")
    return np.concatenate(parts)
