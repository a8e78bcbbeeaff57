"""The folds of one fit, on threads of this process: no cluster to start, and tables that folds can share."""

from collections.abc import Callable, Iterator, Sequence
from threading import RLock
from typing import NamedTuple, TypeVar

import numpy as np
import psutil

from milpipe.bags import Bags
from milpipe.data.scaling import BagScaler
from milpipe.engine.planning.fold_memory import fold_bytes, layer_bytes
from milpipe.errors import InputError
from milpipe.kernels.tables.base import Layer, Table, gammas_by_table
from milpipe.kernels.tables.geometry import Geometry
from milpipe.threads import blas, map_tiles

Result = TypeVar("Result")

_MEMORY_SHARE = 0.5
_LEAST_FOLD_BYTES = 2**29  # for what a learner holds beyond the tables that it declares


class SharedTables:
    """The layers of bags that every fold sees alike. Each is computed once, and kept."""

    def __init__(self, bags: Bags, reference: np.ndarray) -> None:
        self.whole, self._lock = Geometry(bags, reference), RLock()
        self._layers: dict[Layer, np.ndarray] = {}

    def values(self, table: Table, gammas: Sequence[float]) -> list[np.ndarray]:
        bags = self.whole.bags
        with self._lock:
            if missing := [gamma for gamma in gammas if Layer(table, gamma) not in self._layers]:
                found = table.between(bags, bags, self.whole.origin, missing)
                self._layers.update(zip((Layer(table, gamma) for gamma in missing), found, strict=True))
            return [self._layers[Layer(table, gamma)] for gamma in gammas]


class SharingGeometry(Geometry):
    """One fold's view of shared tables. Its defaults still come from its own training bags."""

    def __init__(self, shared: SharedTables, train: np.ndarray) -> None:
        super().__init__(shared.whole.bags, train)
        self.origin, self._shared = shared.whole.origin, shared

    def values(self, layer: Layer) -> np.ndarray:
        return self._shared.values(layer.table, [layer.gamma])[0] if layer.table.stored else super().values(layer)

    def hold(self, table: Table, gammas: Sequence[float]) -> None:
        (self._shared.values if table.stored else super().hold)(table, gammas)


class View(NamedTuple):
    """The bags as one fold sees them, and how they were scaled."""

    geometry: Geometry
    scaler: BagScaler | None


class FoldPool:
    """`scale` is as in a study, and `pool` is the bags whose features a model may know of.

    `layers` gives the tables that a fold is going to ask for. They are computed beforehand, each on all threads.
    """

    def __init__(
        self, bags: Bags, pool: np.ndarray, scale: str, layers: Callable[[Geometry], list[Layer]], threads: bool
    ) -> None:
        self.bags = bags.load_if_small()
        self.layers, self.threads = layers, threads and not self.bags.on_disk
        self.scaler = BagScaler().fit_on(self.bags, pool) if scale == "dataset" else None
        seen = self.bags if self.scaler is None else self.scaler.transform(self.bags)
        self.shared = None if scale == "train" else SharedTables(seen, pool)

    def map(self, work: Callable[[int, View], Result], trains: list[np.ndarray]) -> Iterator[Result]:
        """`work` on each position of `trains`, in order, with as many at once as there are threads and memory for."""
        done = 0
        while done < len(trains):
            views = [self._view(trains[done])]
            at_once = self._at_once(views[0].geometry)
            views += map(self._view, trains[done + 1 : done + at_once])
            if len(views) == 1:
                yield work(done, views.pop())
            else:
                yield from list(map_tiles(lambda task: work(*task), list(enumerate(views, done))))
            views.clear()
            done += at_once

    def _view(self, train: np.ndarray) -> View:
        if self.shared:
            view = View(SharingGeometry(self.shared, train), self.scaler)
        else:
            scaler = BagScaler().fit_on(self.bags, train)
            view = View(Geometry(scaler.transform(self.bags), train), scaler)
        for table, gammas in gammas_by_table(self.layers(view.geometry)).items():
            if table.stored:
                table.check(self.bags.sizes, self.bags.sizes)
                _refuse_too_large(len(gammas) * layer_bytes(table, len(self.bags), self.bags.n_instances))
                view.geometry.hold(table, gammas)
        return view

    def _at_once(self, geometry: Geometry) -> int:
        if not self.threads or min((library.num_threads for library in blas().lib_controllers), default=1) == 1:
            return 1
        bags, tables = self.bags, gammas_by_table(self.layers(geometry))
        shape = (len(bags), bags.n_instances)
        n_bytes = _LEAST_FOLD_BYTES + fold_bytes(tables, *shape, bags.instances.size)
        n_bytes += sum(len(gammas) * layer_bytes(table, *shape) for table, gammas in tables.items())
        return max(1, int(_MEMORY_SHARE * psutil.virtual_memory().available / n_bytes))


def _refuse_too_large(n_bytes: int) -> None:
    if n_bytes > (total := psutil.virtual_memory().total):
        raise InputError(
            f"The method's tables need {n_bytes / 1e9:,.1f} GB, and this computer has {total / 1e9:.1f} GB. Fix gamma "
            "with --param, or use auto, NSK-Nystroem or NSK-RFF."
        )
