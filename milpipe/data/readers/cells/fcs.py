"""FCS files of flow and mass cytometry. Each holds one bag, with a cell in each row and a channel in each column."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from milpipe.data.dataset import Slide
from milpipe.data.options import ReadOptions
from milpipe.data.readers.cells.normalising import FLOW_COFACTOR, MASS_COFACTOR, CellScale
from milpipe.data.readers.files import naming, parsing
from milpipe.data.roles import plain
from milpipe.errors import InputError, import_extra, listing

_NOT_MEASUREMENTS = ("time", "hdrt", "eventnumber", "eventcount", "filenumber", "filenum")
_METAL_CHANNEL = r"\(?[A-Z][a-z]?\d{2,3}\)?D[di]"


class FcsFile:
    """Row slices of one file's cells, compensated and on a `scale`. `names` are the channels that are read."""

    has_coordinates, slide, dtype = False, Slide(), np.dtype(np.float32)

    def __init__(self, path: Path) -> None:
        self.path, self.scale = path.absolute(), CellScale("none")
        header = self._read(only_text=True)
        self.detectors, self.n_cells = list(header.pnn_labels), header.event_count
        markers = [marker.strip() for marker in header.pns_labels]
        counts = Counter(markers)
        self.channels = {
            marker if counts[marker] == 1 and marker else detector: position
            for position, (detector, marker) in enumerate(zip(self.detectors, markers, strict=True))
            if plain(detector) not in _NOT_MEASUREMENTS
        }
        self.names, self.is_empty = tuple(self.channels), self.n_cells == 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_cells, len(self.names)

    def __getitem__(self, rows: slice) -> np.ndarray:
        content = self._read(only_text=False)
        with naming(self.path.name), parsing("FCS"):
            cells = content.as_array().reshape(self.n_cells, len(self.detectors))[rows]
            self._compensate(cells, content.text.get("spillover") or content.text.get("spill") or "0")
        return self.scale(cells[:, [self.channels[name] for name in self.names]].astype(np.float32))

    def _compensate(self, cells: np.ndarray, spillover: str) -> None:
        """Undo the spillover that the file records as the number of its detectors, their names, and the matrix."""
        count, *entries = (entry.strip() for entry in spillover.split(","))
        if size := int(count):
            names = entries[:size]
            columns = [self.detectors.index(name) if name in self.detectors else int(name) - 1 for name in names]
            matrix = np.array(entries[size:], float).reshape(size, size)
            cells[:, columns] = np.linalg.solve(matrix.T, cells[:, columns].T).T

    def _read(self, only_text: bool) -> Any:
        flowio = import_extra("flowio", "cells", "Reading FCS files")
        with naming(self.path.name), parsing("FCS"), self.path.open("rb") as file:
            return flowio.FlowData(file, ignore_offset_error=True, only_text=only_text)


def put_on_one_scale(files: Sequence[FcsFile], options: ReadOptions, trained: Mapping[str, Any]) -> CellScale:
    """Give all files the channels of the first, in its order, and one scale, which is returned."""
    first = files[0]
    is_mass = any(re.fullmatch(_METAL_CHANNEL, detector) for detector in first.detectors)
    scale = CellScale.chosen(options, trained, "arcsinh", MASS_COFACTOR if is_mass else FLOW_COFACTOR)
    for file in files:
        if alone := sorted(set(first.names) ^ set(file.names)):
            raise InputError(
                f"{first.path.name} and {file.path.name} have different panels: {listing(alone)} are in only one."
            )
        file.names, file.scale = first.names, scale
    return scale
