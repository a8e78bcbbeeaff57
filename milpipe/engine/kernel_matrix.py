"""One bag-kernel matrix, computed on a cluster into a Zarr array of the user's."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from milpipe.bags import Bags
from milpipe.cache import current_cache
from milpipe.engine.clusters.connect import connect, worker_count
from milpipe.engine.execution.capacity import Demand
from milpipe.engine.execution.dispatch import Dispatcher
from milpipe.engine.graph import Failure
from milpipe.engine.store.snapshots import fingerprint, snapshot, stored_bags
from milpipe.engine.store.tables import Shape, StoredTable
from milpipe.engine.store.tile_pieces import rows_per_side
from milpipe.engine.store.tiles import FORMAT_VERSION, Place, TileArray, description, tile_step
from milpipe.engine.store.user_modules import ShippedCode
from milpipe.errors import InputError, option
from milpipe.experiments.method import StudyMethod
from milpipe.kernels import BagKernel
from milpipe.kernels.tables.geometry import Geometry, Tile
from milpipe.keys import digest
from milpipe.learners.registry import construct, method_class
from milpipe.locations import entries, remove, storage
from milpipe.progress import progress_bar


@dataclass(frozen=True)
class _Snapshot:
    """The stored bags, and the origin from which their distances are measured."""

    path: Path
    origin: np.ndarray | None = field(compare=False)

    def open(self) -> tuple[Bags, np.ndarray | None]:
        return stored_bags(self.path), self.origin


@dataclass(frozen=True)
class _KernelMatrix(StoredTable):
    """A stored table that holds the finished kernel, on both sides of the diagonal."""

    pickled_kernel: bytes

    def store(self, place: Place, values: np.ndarray) -> None:
        sizes, (row, column) = self.source.open()[0].sizes, place
        tile = Tile(
            values[0],
            sizes[self.array.span(row)],
            sizes[self.array.span(column)],
            lambda: values[0].diagonal() if row == column else _diagonal(self, row),
            lambda: values[0].diagonal() if row == column else _diagonal(self, column),
        )
        finished = pickle.loads(self.pickled_kernel).finish(tile)
        self.array.write(place, finished)
        if row != column:
            self.array.write((column, row), finished.T)


def _diagonal(matrix: _KernelMatrix, position: int) -> np.ndarray:
    """Return the table's diagonal for one run of bags. A worker keeps it for the other tiles of that run."""

    def compute() -> np.ndarray:
        bags, origin = matrix.source.open()
        return matrix.table().diagonal(bags[matrix.array.span(position)], origin, matrix.gammas[0])

    return current_cache().inputs.get((matrix, position), compute, kind="diagonal", keep=4096)


def write_kernel_matrix(
    bags: Bags,
    method: StudyMethod,
    path: Path,
    *,
    overwrite: bool = False,
    cluster: str | None = None,
    workers: int | None = None,
    memory: int | None = None,
) -> BagKernel:
    """Write `kernel(bags)` to `path`, or finish an earlier attempt at the same matrix. Return the resolved kernel."""
    geometry = Geometry(bags)
    kernel = _kernel_of(method).resolved(geometry.sample())
    (table, gamma), sizes = kernel.layer(), bags.sizes
    table.check(sizes, sizes)
    features, filled = fingerprint(bags)
    params = kernel.get_params(deep=False)
    step = tile_step(len(bags), 1, table.seconds(sizes, sizes, filled, 1))
    code_key = method.code and method.code.fingerprint
    key = digest(FORMAT_VERSION, features, method.name, params, table.identity(), step, code_key)
    about = {"key": key, "kernel": method.name, "params": params, "bag_ids": bags.ids.tolist()}
    missing = _start_or_resume(TileArray(path, (), len(bags), step, about=about), overwrite)
    if not missing:
        return kernel

    scratch, shape = path / f".{key}.partial", Shape.of(bags, filled)
    code = ShippedCode.of(method.code, scratch) if method.code and method.code.modules else method.code
    matrix = _KernelMatrix(
        TileArray(path, (), len(bags), step),
        _Snapshot(scratch / "bags.zarr", geometry.origin),
        table.identity(),
        (gamma,),
        rows_per_side(table, filled, shape.stored_features, 1),
        pickle.dumps(table),
        code,
        pickle.dumps(kernel),
    )
    tasks = [task for tile in matrix.tasks(table, shape, missing) for task in tile]
    demand = Demand(max(task.n_bytes for task in tasks), "A tile", table.device == "cuda")
    seconds = sum(task.seconds for task in tasks)
    try:
        with (
            connect(cluster, worker_count(workers, len(tasks)), device=table.device, memory=memory) as client,
            progress_bar(path.name) as advance,
        ):
            snapshot(bags, scratch / "bags.zarr")
            if isinstance(code, ShippedCode):
                code.ship()
            dispatcher = Dispatcher(client, tasks, demand, path, scratch / "bags.zarr" / "zarr.json")
            while not dispatcher.done:
                for task, result in dispatcher.poll():
                    if isinstance(result, Failure):
                        problem = result.error.removeprefix("InputError: ")
                        raise InputError(problem) if result.blame == "input" else ChildProcessError(problem)
                    advance(task.seconds / seconds)
    finally:
        with storage(path):
            remove(scratch)
    return kernel


def _start_or_resume(array: TileArray, overwrite: bool) -> list[Place]:
    """Make the output ready, and return the tiles that it lacks."""
    path, earlier = array.path, description(array.path).get("key")
    with storage(path):
        if earlier is None and (path.is_file() or entries(path)):
            raise InputError(f"{path} exists and is not a milpipe kernel matrix; it was left as it is.")
        if earlier not in (None, array.about["key"]) and not overwrite:
            raise InputError(f"{path} holds another kernel matrix. Pass {option('overwrite', True)} to replace it.")
        for entry in entries(path) if overwrite else ():
            if entry.name == "c" or entry.suffix == ".partial":
                remove(entry)
    array.describe()
    present = array.present()
    return [
        place
        for place in array.upper_places()
        if any(side not in present or array.read(side) is None for side in {place, place[::-1]})
    ]


def _kernel_of(method: StudyMethod) -> BagKernel:
    if method.code:
        method.code.activate()
    kind = method_class(method.name)
    if not issubclass(kind, BagKernel):
        raise InputError(f"{method.name} is not a bag kernel. `milpipe methods` shows which are.")
    kernel: BagKernel = construct(kind, method.params, method.name)
    kernel.check_params()
    return kernel
