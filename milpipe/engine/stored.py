"""What a worker reads from the store: bags under one scaling, and their tables."""

import pickle
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.data.scaling import scaled_on_reading
from milpipe.data.zarr_dataset import open_dataset
from milpipe.engine.prepared import Prepared
from milpipe.engine.tiles import Place, TileArray
from milpipe.experiments.user_code import UserCode
from milpipe.kernels.geometry import Geometry
from milpipe.kernels.tables import Layer, Table
from milpipe.kernels.threads import blas

_HELD_VALUES = 2**25  # larger datasets stay on disk, and are read a tile's bags at a time


@lru_cache(maxsize=2)
def stored_bags(path: Path) -> Bags:
    """Snapshots are named by their contents, so a worker may keep them."""
    bags = open_dataset(path).bags
    return bags.load() if bags.is_sparse or bags.n_instances * bags.n_features <= _HELD_VALUES else bags


class View(NamedTuple):
    """A dataset under one fitted scaling."""

    prepared: Prepared
    key: str

    def open(self) -> tuple[Bags, np.ndarray | None]:
        """The bags, scaled as they are read, and the origin to measure them from."""
        mean, scale, origin = self.prepared.arrays(*(f"{self.key}.{name}" for name in ("mean", "scale", "origin")))
        return scaled_on_reading(stored_bags(self.prepared.bags_path), mean, scale), origin


@dataclass(frozen=True)
class StoredTable:
    """A table's upper tiles. The table travels pickled, since a user's can be unpickled only once its code is found."""

    array: TileArray
    view: View
    identity: str
    gammas: tuple[float, ...]
    pickled: bytes
    code: UserCode | None

    def compute_tile(self, place: Place) -> np.ndarray:
        if self.code:
            self.code.activate()
        table: Table = pickle.loads(self.pickled)
        bags, origin = self.view.open()
        down, across = self.array.spans(place)
        rows = bags[down]
        columns = rows if self.array.is_own_mirror(place) else bags[across]
        values = table.between(rows, columns, origin, self.gammas)
        self.array.write(place, values)
        return values

    def read(self) -> np.ndarray:
        """The whole table. A tile that is missing or fails its checksum is computed again on the spot."""
        table = np.empty(self.array.shape)
        for place in self.array.upper_places():
            values = self.array.read(place)
            values = self.compute_tile(place) if values is None else values
            rows, columns = self.array.spans(place)
            table[:, rows, columns] = values
            if not self.array.width:
                table[:, columns, rows] = values.transpose(0, 2, 1)
        return table


def tile_task(table: StoredTable, place: Place) -> float:
    """Compute and store one tile; return the seconds it took."""
    began = time.perf_counter()
    with blas().limit(limits=1):  # the last bits of a product depend on BLAS's thread count
        table.compute_tile(place)
    return time.perf_counter() - began


class StoredGeometry(Geometry):
    """One fold's geometry, with the tables that were planned for it read from the store."""

    def __init__(self, view: View, train: np.ndarray, spread: float, tables: tuple[StoredTable, ...]) -> None:
        bags, origin = view.open()
        super().__init__(bags, train)
        self.origin, self.spread = origin, spread
        self._stored = {table.identity: table for table in tables}
        self._read: dict[str, np.ndarray] = {}

    def values(self, layer: Layer) -> np.ndarray:
        stored = self._stored.get(layer.table.identity())
        if stored is None or layer.gamma not in stored.gammas:  # a user's learner that did not declare it
            return super().values(layer)
        if stored.identity not in self._read:
            self._read = {stored.identity: stored.read()}  # one at a time: a user's kernel has a table per candidate
        return self._read[stored.identity][stored.gammas.index(layer.gamma)]
