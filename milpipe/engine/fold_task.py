"""The task that evaluates one method on one outer fold, and returns catalog rows."""

import json
import traceback
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from platform import python_version

from milpipe.catalog.files import Row
from milpipe.engine.fold_rows import fold_context, held_out_columns, result_row
from milpipe.engine.prepared import Prepared
from milpipe.engine.stored import StoredGeometry, StoredTable, View
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import refit_fold, search_fold
from milpipe.kernels.threads import blas
from milpipe.keys import derive_seed
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import outer_split


@dataclass(frozen=True)
class FoldJob:
    """`position` is the fold's in `prepared.folds`."""

    prepared: Prepared
    position: int
    method: StudyMethod
    protocol: Protocol
    tables: tuple[StoredTable, ...]
    cells: list[Row]

    def failed(self, error: BaseException) -> list[Row]:
        reason = {"error": f"{type(error).__name__}: {error}", "traceback": "".join(traceback.format_exception(error))}
        return [cell | reason | {"versions": _versions()} for cell in self.cells]


def fold_task(job: FoldJob, tile_seconds: list[float]) -> list[Row]:
    """`tile_seconds` comes from the tile tasks that this one waits for."""
    try:
        with blas().limit(limits=1):
            return _evaluate(job, {"table_seconds": sum(tile_seconds)})
    except (Exception, SystemExit) as error:  # a failure is a result, and must not stop the other cells
        return job.failed(error)


def _evaluate(job: FoldJob, shared: Row) -> list[Row]:
    dataset, fold = job.cells[0]["dataset"], job.prepared.folds[job.position]
    (inner,) = job.prepared.arrays(f"inner.{job.position}")
    split = outer_split(inner)
    context = fold_context(
        job.prepared, StoredGeometry(View(job.prepared, fold.view), split.train, fold.spread, job.tables)
    )
    seed = derive_seed(job.protocol.seed, dataset, fold.repeat, fold.number, "fit")
    search = search_fold(job.method, dataset, job.protocol, context, inner, seed)
    shared |= held_out_columns(job.prepared, split.test) | {"versions": _versions()}
    refits, rows = {}, []
    for cell in job.cells:
        choice = search.choices[cell["metric"]]
        same = (repr(choice.params), cell["repetition"])
        if same not in refits:
            score_instances = shared["instance_is_positive"] is not None
            own_seed = derive_seed(seed, cell["repetition"])
            refits[same] = refit_fold(job.method, choice, context, split, own_seed, score_instances)
        rows.append(result_row(cell | shared, search, refits[same]))
    return rows


@cache
def _versions() -> str:
    packages = ("milpipe", "numpy", "scipy", "scikit-learn", "numba")
    return json.dumps({"python": python_version()} | {package: version(package) for package in packages})
