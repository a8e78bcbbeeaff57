"""The tasks that evaluate one method on one outer fold, and return catalog rows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from platform import python_version
from threading import get_ident

import numpy as np

from milpipe.cache import current_cache
from milpipe.catalog.storage.files import Row
from milpipe.data.targets import Target
from milpipe.engine.execution.fold_rows import held_out_columns, result_row
from milpipe.engine.graph import Failure
from milpipe.engine.store.prepared import FoldFacts, Prepared
from milpipe.engine.store.tables import Needed, View, stored_layers
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import Choice, OuterFold, Search
from milpipe.experiments.probabilities import fold_calibration
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.context import Context
from milpipe.memory import FoldMemory
from milpipe.selection.folds import Fold
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import outer_split


@dataclass(frozen=True)
class FoldJob:
    """What a worker needs to open one method's outer fold from the store. `position` is that in `prepared.folds`."""

    dataset: str
    prepared: Prepared
    position: int
    facts: FoldFacts
    method: StudyMethod
    protocol: Protocol
    tables: tuple[Needed, ...]
    memory: FoldMemory

    def context(self, train: np.ndarray) -> Context:
        """Return the fold's bags and stored tables, with the labels of the bags at `train` and no others."""
        cache, paths = current_cache(), tuple(table.array.path for table, _ in self.tables)
        # What the worker's last fold left in the cache, if it had the same scaled bags and stored tables.
        shared = cache.inputs.get((self.facts.view, paths), cache.section, kind="shared section")
        bags, origin = View(self.prepared, self.facts.view).open()
        truth, groups, covariates = self.prepared.arrays("truth", "groups", "covariates")
        geometry = Geometry.of_fold(bags.with_covariates(covariates), train, origin, shared, stored_layers(self.tables))
        geometry.spread = self.facts.spread
        target = Target(self.prepared.about["target"], np.array(self.prepared.about["classes"]))
        return Context.of(geometry, target, truth, groups).weighted(self.protocol.class_weight)

    def open(self) -> tuple[OuterFold, Row]:
        """Return the fold, and the columns that all its results share. A worker keeps them for the next repetition."""

        def opened() -> tuple[Fold, Context, Row]:
            (inner,) = self.prepared.arrays(f"inner.{self.position}")
            train, test = outer_split(inner)
            columns = held_out_columns(self.prepared, test) | {"versions": versions()}
            return Fold(self.facts.repeat, self.facts.number, inner), self.context(train), columns

        cache, layers = current_cache(), tuple((table.array.path, gammas) for table, gammas in self.tables)
        cache.reserve(self.memory)
        key, of_this_thread = (self.prepared, self.position, self.method.key, layers), ("fold", get_ident())
        fold, context, columns = cache.inputs.get((of_this_thread, key), opened, kind=of_this_thread)
        return OuterFold(self.method, self.dataset, self.protocol, fold, context), columns


@dataclass(frozen=True)
class Evaluated:
    """A task's rows, and what the fold's further repetitions take from it."""

    rows: list[Row]
    search: Search | None = None
    table_seconds: float = 0.0


def fold_task(job: FoldJob, cells: list[Row], earlier: list[Row] | None, *table_seconds: float) -> Evaluated:
    """Compute a fold's first pending repetition. It searches first, unless `earlier` results hold the search."""
    search = _stored_search(earlier) if earlier else job.open()[0].search()
    return repetition_task(job, cells, Evaluated([], search, sum(table_seconds)))


def repetition_task(job: FoldJob, cells: list[Row], first: Evaluated) -> Evaluated:
    """Compute one repetition with the search of the `first`. Metrics that chose alike share a fit."""
    (fold, columns), search = job.open(), first.search
    assert search
    refits, rows = {}, []
    for cell in cells:
        choice = search.choices[cell["metric"]]
        same = repr(choice.params)
        if same not in refits:
            refit = fold.refit(choice, cell["repetition"], columns["instance_is_positive"] is not None)
            refits[same] = refit._replace(model=None)
        # A later repetition may have read its search from the catalog, which keeps no out-of-fold scores.
        scored = choice._replace(out_of_fold=None) if cell["repetition"] else choice
        calibration = fold_calibration(fold, cell["metric"], scored, refit := refits[same])
        probabilities = None if calibration is None else calibration.probabilities(refit.decisions.scores).T.ravel()
        own = {"table_seconds": first.table_seconds, "probabilities": probabilities}
        rows.append(result_row(cell | columns | own, search, refit))
    return Evaluated(rows, search, first.table_seconds)


def failed_rows(cells: Sequence[Row], failure: Failure) -> list[Row]:
    """Return the results that record a task's failure."""
    return [cell | {"error": failure.error, "traceback": failure.traceback, "versions": versions()} for cell in cells]


def _stored_search(rows: list[Row]) -> Search:
    def choice(row: Row) -> Choice:
        cuts = row["thresholds"] and np.reshape(row["thresholds"], () if row["target"] == "binary" else -1)
        return Choice(json.loads(row["params"]), row["inner_scores"] and np.array(row["inner_scores"]), cuts)

    choices = {row["metric"]: choice(row) for row in rows}
    return Search(json.loads(rows[0]["candidates"]), choices, rows[0]["search_seconds"])


@cache
def versions() -> str:
    """Return the versions of Python and the main packages, as JSON."""
    packages = ("milpipe", "numpy", "scipy", "scikit-learn", "numba")
    return json.dumps({"python": python_version()} | {package: version(package) for package in packages})
