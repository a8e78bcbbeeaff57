"""The task that evaluates one method on one outer fold, and returns catalog rows."""

import json
import traceback
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np

from milpipe.catalog.files import Row
from milpipe.catalog.summary import measure_results
from milpipe.engine.prepared import Prepared
from milpipe.engine.stored import StoredGeometry, StoredTable, View
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import Outcome, Request, evaluate_fold
from milpipe.kernels.threads import blas
from milpipe.keys import derive_seed
from milpipe.learners.context import Context
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import HELD_OUT, outer_split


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
    prepared, dataset, fold = job.prepared, job.cells[0]["dataset"], job.prepared.folds[job.position]
    inner, positive, ids, instance_positive = prepared.arrays(
        f"inner.{job.position}", "positive", "ids", "instance_positive"
    )
    train, test = outer_split(inner)
    geometry = StoredGeometry(View(prepared, fold.view), train, fold.spread, job.tables)
    signs = np.where(inner == HELD_OUT, 0.0, np.where(positive, 1.0, -1.0))
    outcomes = evaluate_fold(
        job.method,
        (job.protocol.seed, dataset),
        Context(geometry, signs, np.array(prepared.about["classes"]), np.ones(len(signs))),
        inner,
        [Request(cell["metric"], cell["repetition"]) for cell in job.cells],
        seed=derive_seed(job.protocol.seed, dataset, fold.repeat, fold.number, "fit"),
        pooled=job.protocol.aggregate == "pooled",
        score_instances=instance_positive is not None,
    )
    shared |= {
        "bag_ids": ids[test].tolist(),
        "is_positive": positive[test],
        "bag_sizes": geometry.bags.sizes[test],
        "instance_is_positive": None if instance_positive is None else instance_positive[geometry.bags.rows_of(test)],
        "positive_label": str(prepared.about["classes"][1]),
        "data_fingerprint": prepared.about["fingerprint"],
        "versions": _versions(),
    }
    return [_row(cell | shared, outcome) for cell, outcome in zip(job.cells, outcomes, strict=True)]


def _row(known: Row, outcome: Outcome) -> Row:
    refit = outcome.refit
    row: Row = known | {
        "params": _json(refit.params),
        "converged": refit.converged,
        "predicts_one_class": len(np.unique(refit.decisions.predicted)) < len(np.unique(known["is_positive"])),
        "scores": refit.decisions.scores,
        "predicted": refit.decisions.predicted,
        "instance_scores": refit.instance_scores,
        "candidates": _json(outcome.candidates),
        "inner_scores": outcome.inner_scores,
        "search_seconds": outcome.search_seconds,
        "fit_seconds": refit.seconds,
        "seed": refit.seed,
    }
    row["value"] = measure_results(row["metric"], [row], "bag")
    if refit.instance_scores is not None:
        row["instance_value"] = measure_results(row["metric"], [row], "instance")
    return row


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))


@cache
def _versions() -> str:
    packages = ("milpipe", "numpy", "scipy", "scikit-learn", "numba")
    return json.dumps({"python": python_version()} | {package: version(package) for package in packages})
