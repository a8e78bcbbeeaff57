"""The tasks that evaluate one method on one outer fold, and return catalog rows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from platform import python_version
from threading import get_ident

import numpy as np

from milpipe.cache import Section, current_cache
from milpipe.catalog.storage.files import Row
from milpipe.engine.execution.fold_rows import fold_context, held_out_columns, result_row
from milpipe.engine.graph import Failure
from milpipe.engine.store.prepared import Prepared
from milpipe.engine.store.snapshots import stored_bags
from milpipe.engine.store.tables import Needed, View, stored_layers
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import Choice, Search, refit_fold, search_fold
from milpipe.kernels.tables.geometry import Geometry
from milpipe.keys import derive_seed
from milpipe.learners.context import Context
from milpipe.memory import FoldMemory
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import Split, outer_split


@dataclass(frozen=True)
class OpenFold:
    """`columns` is what each of its results says of the test bags and of the software."""

    context: Context
    inner: np.ndarray
    split: Split
    columns: Row

    @property
    def has_instance_labels(self) -> bool:
        return self.columns.get("instance_is_positive") is not None


@dataclass(frozen=True)
class FoldJob:
    """`position` is the fold's in `prepared.folds`."""

    dataset: str
    prepared: Prepared
    position: int
    method: StudyMethod
    protocol: Protocol
    tables: tuple[Needed, ...]
    memory: FoldMemory

    def seed(self, purpose: str) -> int:
        fold = self.prepared.folds[self.position]
        return derive_seed(self.protocol.seed, self.dataset, fold.repeat, fold.number, purpose)

    def geometry(self, train: np.ndarray) -> Geometry:
        if self.method.learner()._wants_raw_features and not self.tables:
            return Geometry(stored_bags(self.prepared.bags_path), train)
        fold = self.prepared.folds[self.position]
        bags, origin = View(self.prepared, fold.view).open()
        geometry = Geometry.of_fold(bags, train, origin, self._shared_section(), stored_layers(self.tables))
        geometry.spread = fold.spread
        return geometry

    def open(self) -> OpenFold:
        """Return the fold, and leave it room beside the cache. A worker keeps its last one for the next repetition."""

        def opened() -> OpenFold:
            (inner,) = self.prepared.arrays(f"inner.{self.position}")
            split = outer_split(inner)
            columns = held_out_columns(self.prepared, split.test) | {"versions": versions()}
            return OpenFold(fold_context(self.prepared, self.geometry(split.train)), inner, split, columns)

        cache, layers = current_cache(), tuple((table.array.path, gammas) for table, gammas in self.tables)
        cache.reserve(self.memory)
        key = (self.prepared, self.position, self.method.key, layers)
        of_this_thread = ("fold", get_ident())
        return cache.inputs.get((of_this_thread, key), opened, kind=of_this_thread)

    def _shared_section(self) -> Section:
        """Return what the worker's last fold left in the cache, if it had the same scaled bags and stored tables."""
        cache, paths = current_cache(), tuple(table.array.path for table, _ in self.tables)
        key = (self.prepared.folds[self.position].view, paths)
        return cache.inputs.get(key, cache.section, kind="shared section")


@dataclass(frozen=True)
class Evaluated:
    """A task's rows, and what the fold's further repetitions take from it."""

    rows: list[Row]
    search: Search | None = None
    table_seconds: float = 0.0


def fold_task(job: FoldJob, cells: list[Row], earlier: list[Row] | None, *table_seconds: float) -> Evaluated:
    """One repetition. It searches first, unless `earlier` results of the fold hold the search."""
    fold = job.open()
    if earlier:
        search = _stored_search(earlier)
    else:
        search = search_fold(job.method, job.dataset, job.protocol, fold.context, fold.inner, job.seed("fit"))
    return repetition_task(job, cells, Evaluated([], search, sum(table_seconds)))


def repetition_task(job: FoldJob, cells: list[Row], first: Evaluated) -> Evaluated:
    fold, search = job.open(), first.search
    assert search
    seed = derive_seed(job.seed("fit"), cells[0]["repetition"])
    refits, rows = {}, []
    for cell in cells:
        choice = search.choices[cell["metric"]]
        same = repr(choice.params)
        if same not in refits:
            refits[same] = refit_fold(job.method, choice, fold.context, fold.split, seed, fold.has_instance_labels)
        rows.append(result_row(cell | fold.columns | {"table_seconds": first.table_seconds}, search, refits[same]))
    return Evaluated(rows, search, first.table_seconds)


def failed_rows(cells: Sequence[Row], failure: Failure) -> list[Row]:
    return [cell | {"error": failure.error, "traceback": failure.traceback, "versions": versions()} for cell in cells]


def _stored_search(rows: list[Row]) -> Search:
    choices = {
        row["metric"]: Choice(json.loads(row["params"]), row["inner_scores"] and np.array(row["inner_scores"]))
        for row in rows
    }
    return Search(json.loads(rows[0]["candidates"]), choices, rows[0]["search_seconds"])


@cache
def versions() -> str:
    packages = ("milpipe", "numpy", "scipy", "scikit-learn", "numba")
    return json.dumps({"python": python_version()} | {package: version(package) for package in packages})
