"""The tiles and folds that a plan's pending cells need, with what they should cost."""

import math
import pickle
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from milpipe.engine.fold_task import FoldJob
from milpipe.engine.preparation import prepare
from milpipe.engine.prepared import Prepared
from milpipe.engine.snapshots import snapshot_is_sound
from milpipe.engine.stored import StoredTable, View
from milpipe.engine.tiles import FORMAT_VERSION, Place, TileArray, strip_step, tile_step
from milpipe.errors import InputError
from milpipe.experiments.user_code import UserCode
from milpipe.kernels.base import OwnTable
from milpipe.kernels.tables import Layer, Table, gammas_by_table
from milpipe.keys import digest
from milpipe.selection.protocol import Protocol

if TYPE_CHECKING:
    from milpipe.engine.plan import Pair

_USUAL_LAYERS = 12  # up to here, the grid and so the rounding do not depend on which methods share a table
_TASK_SECONDS = 0.02  # scheduling, and opening the store


class TableWork(NamedTuple):
    """`missing` gives each tile to compute its estimated seconds. A `fresh` array is created first."""

    table: StoredTable
    missing: dict[Place, float]
    fresh: bool


class FoldWork(NamedTuple):
    job: FoldJob
    seconds: float
    n_bytes: int


@dataclass
class Work:
    tables: dict[Path, TableWork] = field(default_factory=dict)
    folds: list[FoldWork] = field(default_factory=list)

    @property
    def n_tiles(self) -> int:
        return sum(len(table.missing) for table in self.tables.values())

    @property
    def seconds(self) -> float:
        """On one core."""
        return sum(sum(table.missing.values()) for table in self.tables.values()) + sum(f.seconds for f in self.folds)

    @property
    def disk_bytes(self) -> int:
        sizes = ((len(work.missing), work.table.array) for work in self.tables.values())
        return sum(count * 8 * math.prod(array.tile_shape) for count, array in sizes)

    @property
    def worker_bytes(self) -> int:
        return max((fold.n_bytes for fold in self.folds), default=0)


def work_for(pairs: "list[Pair]", protocol: Protocol) -> Work:
    work = Work()
    for prepared, grouped in groupby(pairs, key=lambda pair: pair.prepared):
        of_dataset = list(grouped)
        if any(pair.pending for pair in of_dataset):
            if not snapshot_is_sound(prepared.bags_path):
                prepare(of_dataset[0].source, protocol, prepared)
            _add_dataset(work, prepared, of_dataset, protocol)
    return work


def _add_dataset(work: Work, prepared: Prepared, pairs: "list[Pair]", protocol: Protocol) -> None:
    (sizes,), n_features = prepared.arrays("sizes"), prepared.about["filled_features"]
    searches = []
    # Finished cells count too: otherwise a table's bandwidths, and so its key, would change as a study progresses.
    wanted: dict[str, list[Layer]] = defaultdict(list)
    for pair in pairs:
        learner = pair.method.learner()
        candidates = pair.method.candidates(learner, protocol.seed, pair.source.title)
        by_spread = {fold.spread: fold for fold in prepared.folds}
        layers = {spread: learner.layers(fold, candidates) for spread, fold in by_spread.items()}
        for fold in prepared.folds:
            wanted[fold.view] += layers[fold.spread]
        n_fits = len(candidates) * protocol.folds.inner * (len(candidates) > 1) + pair.method.repetitions
        # Pickled at once: making the next learner may import the user's module anew.
        pickles = {layer.table: pickle.dumps(layer.table) for found in layers.values() for layer in found}
        searches.append((pair, layers, pickles, _TASK_SECONDS + n_fits * learner.seconds_per_fit(sizes, n_features)))
    gammas = {view: gammas_by_table(layers) for view, layers in wanted.items()}

    for pair, layers, pickles, seconds in searches:
        for position, cells in pair.pending.items():
            fold, stored, n_columns = prepared.folds[position], [], len(sizes)
            for table in gammas_by_table(layers[fold.spread]):
                try:
                    table.check(sizes, sizes)
                except InputError as error:
                    raise InputError(f"Dataset {pair.source.title}: {error}") from error
                n_columns = int(sizes.sum()) if table.per_instance else n_columns
                if not table.stored:
                    continue
                code = pair.method.code if _is_users(table) else None
                found = _stored(table, pickles[table], gammas[fold.view][table], View(prepared, fold.view), code, sizes)
                if found.array.path not in work.tables or (pair.redo and not work.tables[found.array.path].fresh):
                    work.tables[found.array.path] = _table_work(found, table, sizes, n_features, pair.redo)
                stored.append(found)
            n_matrices = 3 + max((len(table.gammas) for table in stored), default=0) if layers[fold.spread] else 0
            n_bytes = 8 * (n_matrices * len(sizes) * n_columns + 3 * int(sizes.sum() * n_features))
            job = FoldJob(prepared, position, pair.method, protocol, tuple(stored), cells)
            work.folds.append(FoldWork(job, seconds, n_bytes))


def _is_users(table: Table) -> bool:
    return isinstance(table, OwnTable) or not type(table).__module__.startswith("milpipe.")


def _stored(
    table: Table, pickled: bytes, gammas: tuple[float, ...], view: View, code: UserCode | None, sizes: np.ndarray
) -> StoredTable:
    n_layers = len(gammas) if table.per_instance else max(len(gammas), _USUAL_LAYERS)
    seconds = table.seconds(sizes, sizes, view.prepared.about["filled_features"], n_layers)
    width = int(sizes.sum()) if table.per_instance else None
    step = strip_step(len(sizes), n_layers, width, seconds) if width else tile_step(len(sizes), n_layers, seconds)
    key = digest(FORMAT_VERSION, view.key, table.identity(), gammas, step, code and code.fingerprint, "float64", "cpu")
    array = TileArray(view.prepared.store / "tables" / f"{key}.zarr", (len(gammas),), len(sizes), step, width)
    return StoredTable(array, view, table.identity(), gammas, pickled, code)


def _table_work(stored: StoredTable, table: Table, sizes: np.ndarray, n_features: float, redo: bool) -> TableWork:
    array = stored.array
    fresh = redo or not array.is_described()
    missing = {}
    for place in array.upper_places():
        if fresh or not array.has(place):
            rows, columns = array.spans(place)
            seconds = table.seconds(sizes[rows], sizes[columns], n_features, len(stored.gammas))
            missing[place] = _TASK_SECONDS + seconds / (2 if array.is_own_mirror(place) else 1)
    return TableWork(stored, missing, fresh)
