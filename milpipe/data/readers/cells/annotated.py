"""AnnData, as an .h5ad file or an object: a matrix of cells, with their annotations in `obs`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.data import limits
from milpipe.data.options import ReadOptions
from milpipe.data.readers.cells.normalising import MASS_COFACTOR, CellScale, are_counts
from milpipe.data.readers.files import parsing
from milpipe.data.readers.frames import open_frame
from milpipe.data.tables.cell_values import Table
from milpipe.errors import InputError, import_extra, listing, option

_SAMPLED_CELLS = 200  # from each end of the matrix
_CELLS_READ_TOGETHER = 4096
_LOGGED = "log(1 + counts per 10,000)"


class CellMatrix(NamedTuple):
    """One matrix of an AnnData, with the names of its columns, and the settings that a model must remember."""

    rows: "CellRows"
    names: tuple[str, ...]
    reading: dict[str, Any]


@dataclass(frozen=True)
class AnnotatedCells:
    """An AnnData whose matrices have not been read.

    `matrices` holds them by their place: "X", "raw/X", "layers/NAME" or "obsm/NAME". `genes` holds the names of the
    columns of "X" and of "raw/X". If it `is_backed`, the user wants the matrix left on disk even where it is small.
    """

    obs: Any
    matrices: Mapping[str, Any]
    genes: Mapping[str, Any]
    is_backed: bool = False

    def annotations(self) -> Table:
        """Return `obs` as a table in which no column is a feature unless it is named, and the index names the cells."""
        obs = self.obs.rename_axis(None)
        index = "obs_names" + "_" * ("obs_names" in obs.columns)
        table = open_frame(obs.assign(**{index: obs.index.astype(str)}))
        return replace(table, defaults={"left_out": tuple(table.names), "instance": (index,)})

    def matrix(self, options: ReadOptions, trained: Mapping[str, Any]) -> CellMatrix:
        """Return the matrix that `options.key` names. `trained` is the `reading` of a model's training data."""
        place = self._place(options.key or trained.get("key") or "X")
        matrix = _with_row_access(self.matrices[place])
        if len(matrix.shape) != 2 or matrix.shape[0] != len(self.obs) or matrix.dtype.kind not in "biuf":
            raise InputError(f"{place} is not a matrix of numbers with a row for each cell.")
        if 0 in matrix.shape:
            raise InputError(f"{place} is empty: its shape is {matrix.shape}.")
        limits.check_features(matrix.shape[1])
        rows = CellRows(matrix, np.arange(matrix.shape[0]), CellScale("none"))
        ends = (rows[:_SAMPLED_CELLS], rows[-_SAMPLED_CELLS:])
        is_embedding = place.startswith("obsm/")
        has_counts = not is_embedding and all(map(are_counts, ends))
        if trained.get("has_counts", has_counts) != has_counts and options.normalise is None:
            raise _other_scale(place, has_counts, trained["normalise"])
        scale = CellScale.chosen(options, trained, "counts" if has_counts else "none", MASS_COFACTOR)
        if is_embedding:
            numbered = (f"{place.removeprefix('obsm/')}_{number + 1}" for number in range(matrix.shape[1]))
            names = tuple(map(str, getattr(self.matrices[place], "columns", numbered)))
        else:
            names = _distinct(list(map(str, self.genes["raw/X" if place == "raw/X" else "X"])))
        reading = scale._asdict() | {"key": place, "has_counts": has_counts}
        return CellMatrix(replace(rows, scale=scale), names, reading)

    def held(self, bags: Bags) -> Bags:
        """Return the bags in memory, unless they are large or the AnnData is backed."""
        return bags if self.is_backed else bags.load_if_small()

    def _place(self, key: str) -> str:
        places = (key, f"layers/{key}", f"obsm/{key}", f"{key}/X", f"obsm/X_{key}")
        if found := [place for place in places if place in self.matrices]:
            return found[0]
        raise InputError(f"There is no matrix {key!r}. Pass {option('key')} with one of {listing(self.matrices)}.")


@dataclass(frozen=True, eq=False)
class CellRows:
    """Row slices of a matrix, in memory or on disk, with the cells in this `order` and on this `scale`."""

    matrix: Any
    order: np.ndarray
    scale: CellScale

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.order), self.matrix.shape[1]

    @property
    def dtype(self) -> np.dtype:
        is_wide = self.matrix.dtype == np.float64 and self.scale.normalise == "none"
        return np.dtype(np.float64 if is_wide else np.float32)

    def __getitem__(self, span: slice) -> Matrix:
        wanted = self.order[span]
        ascending = np.sort(wanted)
        windows = np.split(ascending, np.flatnonzero(np.diff(ascending // _CELLS_READ_TOGETHER)) + 1)
        with parsing("AnnData"):
            parts = [self.scale(self._read(window)) for window in windows]
        rows = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
        return rows if np.array_equal(wanted, ascending) else rows[np.searchsorted(ascending, wanted)]

    def _read(self, near: np.ndarray) -> Matrix:
        """Read rows that lie near each other in one piece, which is far quicker than one at a time."""
        first, last = (int(near[0]), int(near[-1])) if len(near) else (0, -1)
        rows = self.matrix[first : last + 1]
        if sparse.issparse(rows):
            rows = sparse.csr_array(rows)
            rows.check_format(full_check=True)
        return (rows if len(near) == rows.shape[0] else rows[near - first]).astype(self.dtype, copy=False)


def open_h5ad(path: Path, options: ReadOptions) -> AnnotatedCells:
    """Open an .h5ad file. It stays open while its matrix is in use. `anndata.read_h5ad` would load every layer."""
    io = import_extra("anndata.io", "cells", "Reading .h5ad files")
    with parsing("AnnData"):
        file = h5py.File(path, "r")
        places = ["X", "raw/X", *(f"{group}/{name}" for group in ("layers", "obsm") for name in file.get(group, ()))]
        matrices = {place: file[place] for place in places if place in file}
        for place, stored in matrices.items():
            if stored.attrs.get("encoding-type") in ("csr_matrix", "csc_matrix"):
                matrices[place] = io.sparse_dataset(stored)
            elif isinstance(stored, h5py.Group):
                matrices[place] = io.read_elem(stored)
        tables = {"X": "var", "raw/X": "raw/var"}
        genes = {place: io.read_elem(file[name]).index for place, name in tables.items() if name in file}
        return AnnotatedCells(io.read_elem(file["obs"]), matrices, genes)


def open_anndata(data: Any) -> AnnotatedCells:
    """Open an `anndata.AnnData`, which is left as it is."""
    matrices = {"X": data.X} | {f"layers/{name}": data.layers[name] for name in data.layers if name is not None}
    matrices |= {f"obsm/{name}": matrix for name, matrix in data.obsm.items()}
    genes = {"X": data.var_names}
    if data.raw is not None:
        matrices["raw/X"], genes["raw/X"] = data.raw.X, data.raw.var_names
    present = {place: matrix for place, matrix in matrices.items() if matrix is not None}
    return AnnotatedCells(data.obs, present, genes, data.isbacked)


def _with_row_access(matrix: Any) -> Any:
    """Return a matrix whose rows are quick to read. One that is stored gene by gene has to be loaded for that."""
    if hasattr(matrix, "columns"):
        return matrix.to_numpy()
    if getattr(matrix, "format", "csr") == "csr":
        return matrix
    if not sparse.issparse(matrix):
        limits.check_memory(matrix.group["data"].size * 16)
        with parsing("AnnData"):
            matrix = matrix.to_memory()
            matrix.check_format(full_check=True)
    return sparse.csr_array(matrix)


def _distinct(names: list[str]) -> tuple[str, ...]:
    """Number the repeats of a gene's name, as `var_names_make_unique` does."""
    seen: Counter[str] = Counter()
    for position, name in enumerate(names):
        names[position] = f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1
    return tuple(names)


def _other_scale(place: str, has_counts: bool, normalise: str) -> InputError:
    if has_counts:
        problem = f"{place} holds raw counts, and the model's training data did not."
        choice = f"{option('normalise', 'counts')} if that had {_LOGGED}"
    else:
        problem = f"The model was trained on raw counts, and {place} holds other values."
        choice = option("normalise", "none") + (f" if these are {_LOGGED}" if normalise == "counts" else "")
    return InputError(f"{problem} Pass {option('key')} with the matrix that matches it, or {choice}.")
