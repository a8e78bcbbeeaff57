"""One bag-kernel matrix, computed on a cluster into a Zarr array of the user's."""

import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from distributed import KilledWorker, as_completed

from milpipe.bags import Bags
from milpipe.engine.cluster import connect, worker_count
from milpipe.engine.progress import progress
from milpipe.engine.snapshots import fingerprint, snapshot
from milpipe.engine.stored import stored_bags
from milpipe.engine.tiles import Place, TileArray, tile_step
from milpipe.errors import InputError
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.user_code import UserCode
from milpipe.kernels import BagKernel
from milpipe.kernels.geometry import SampledGeometry
from milpipe.kernels.threads import blas
from milpipe.keys import digest
from milpipe.learners.registry import construct, method_class


@dataclass(frozen=True)
class _Job:
    array: TileArray
    bags_path: Path
    origin: np.ndarray | None
    pickled_kernel: bytes
    code: UserCode | None


def write_kernel_matrix(
    bags: Bags, method: StudyMethod, path: Path, address: str | None, workers: int | None, overwrite: bool
) -> BagKernel:
    """Write `kernel(bags)` to `path`, or finish an earlier attempt at the same matrix. Return the resolved kernel."""
    geometry = SampledGeometry(bags)
    kernel = _kernel_of(method).resolved(geometry)
    table, sizes = kernel.layer().table, bags.sizes
    table.check(sizes, sizes)
    features, filled = fingerprint(bags)
    step = tile_step(len(bags), 1, table.seconds(sizes, sizes, filled, 1))
    array = TileArray(path.absolute(), (), len(bags), step)
    params = kernel.get_params(deep=False)
    key = digest(features, method.name, params, table.identity(), method.code and method.code.fingerprint)
    earlier = _key_at(path)
    if earlier is None and path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not a milpipe kernel matrix; it was left as it is.")
    if earlier not in (None, key) and not overwrite:
        raise InputError(f"{path} holds another kernel matrix. Pass --overwrite to replace it.")
    if overwrite or not array.is_described():
        array.create({"key": key, "kernel": method.name, "params": params, "bag_ids": bags.ids.tolist()})

    missing = [place for place in array.upper_places() if any(array.read(at) is None for at in {place, place[::-1]})]
    if missing:
        with TemporaryDirectory(dir=array.path.parent, prefix=".milpipe-") as scratch:
            job = _Job(array, Path(scratch, "bags.zarr"), geometry.origin, pickle.dumps(kernel), method.code)
            snapshot(bags, job.bags_path)
            with (
                connect(address, worker_count(workers, len(missing))) as client,
                progress(path.name, len(missing)) as advance,
            ):
                futures = [client.submit(_tile_task, job, place, pure=False) for place in missing]
                for future in as_completed(futures, loop=client.loop):
                    try:
                        future.result()
                    except KilledWorker as error:
                        raise ChildProcessError(
                            "A worker crashed or ran out of memory. Run again to resume."
                        ) from error
                    advance(1)
    return kernel


def _kernel_of(method: StudyMethod) -> BagKernel:
    if method.code:
        method.code.activate()
    kind = method_class(method.name)
    if not issubclass(kind, BagKernel):
        raise InputError(f"{method.name} is not a bag kernel. `milpipe methods` shows which are.")
    kernel: BagKernel = construct(kind, method.params, method.name)
    kernel.check_params()
    return kernel


def _key_at(path: Path) -> Any:
    try:
        return json.loads((path / "zarr.json").read_bytes())["attributes"]["key"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _tile_task(job: _Job, place: Place) -> None:
    if job.code:
        job.code.activate()
    kernel, bags = pickle.loads(job.pickled_kernel), stored_bags(job.bags_path)
    rows = bags[job.array.span(place[0])]
    columns = rows if place[0] == place[1] else bags[job.array.span(place[1])]
    with blas().limit(limits=1):
        values = kernel.between(rows, columns, job.origin)
    job.array.write(place, values)
    if columns is not rows:
        job.array.write(place[::-1], values.T)
