"""The folds of one fit, on threads of this process: no cluster to start, and tables that folds can share."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from operator import call
from typing import Any, TypeVar

import numpy as np
from rich.filesize import decimal

from milpipe.bags import Bags
from milpipe.cache import Section, current_cache, using
from milpipe.data.dataset import Dataset
from milpipe.engine.planning.fold_memory import fold_memory
from milpipe.errors import InputError
from milpipe.experiments.preparation import Scaling
from milpipe.kernels.tables.base import gammas_by_table
from milpipe.kernels.tables.geometry import Geometry, layer_bytes
from milpipe.learners.base import BaseLearner
from milpipe.memory import IDLE_BYTES, FoldMemory, budget
from milpipe.progress import Stage, stages
from milpipe.selection.candidates import Candidate
from milpipe.threads import map_tiles, thread_count

Result = TypeVar("Result")

_USUAL_INNER_FOLDS = 5  # only to apportion the progress bar


class FoldPool:
    """Runs the folds of one fit, as many at once as there are threads and memory for.

    The tables that the learner's candidates ask for are computed before a fold starts, each on all threads. Folds with
    the same scaling share them. Without `threads`, the folds run in turn on the calling thread.
    """

    def __init__(self, dataset: Dataset, learner: BaseLearner, candidates: list[Candidate], threads: bool) -> None:
        self.dataset, self.bags, self.learner, self.candidates = dataset, dataset.bags, learner, candidates
        self.threads, self.cache = threads and not self.bags.on_disk, current_cache()
        self._scaled: tuple[Scaling, Bags, Section] | None = None

    def map(
        self, work: Callable[[int, Geometry, Scaling], Result], trains: list[np.ndarray], scalings: Iterator[Scaling]
    ) -> Iterator[Result]:
        """Yield `work(position, geometry, scaling)` for each fold, in order. `trains` has their training bags."""
        waiting = deque(zip(range(len(trains)), trains, stages([len(train) for train in trains]), strict=True))
        while waiting:
            with using(self.cache):
                results = self._batch(work, waiting, scalings)
            yield from results

    def _batch(
        self,
        work: Callable[[int, Geometry, Scaling], Result],
        waiting: deque[tuple[int, np.ndarray, Stage]],
        scalings: Iterator[Scaling],
    ) -> list[Result]:
        """Run the next few folds side by side."""
        tasks, at_once = list[Callable[[], Result]](), 1
        while len(tasks) < at_once:
            (position, train, stage), scaling = waiting.popleft(), next(scalings)
            is_new = self._scaled is None or scaling is not self._scaled[0]
            geometry = self._geometry(train, scaling)
            at_once = at_once if tasks else self._reserve_memory(geometry, 1 + len(waiting))
            with stage:
                rest = self._compute_tables(geometry, is_new)
            tasks.append(partial(_within, rest, work, position, geometry, scaling))
        if at_once == 1:
            return [tasks[0]()]  # which may then use all threads itself
        return list(map_tiles(call, tasks))

    def _geometry(self, train: np.ndarray, scaling: Scaling) -> Geometry:
        if self._scaled is None or scaling is not self._scaled[0]:
            self._scaled = None  # first, so that the new copy can take the old one's memory
            bags = self.bags if scaling.preprocessing is None else scaling.preprocessing.applied_to(self.dataset).bags
            bags = bags if scaling.scaler is None else scaling.scaler.transform(bags)
            self._scaled = scaling, bags, self.cache.section()
        _, bags, shared = self._scaled
        return Geometry.of_fold(bags, train, scaling.origin, shared)

    def _compute_tables(self, geometry: Geometry, is_new: bool) -> Stage:
        """Compute a fold's tables, and return what is left of its stage for the search and the fit."""
        sizes, n_features = self.bags.sizes, self.bags.n_features
        tables = gammas_by_table(self.learner.layers(geometry, self.candidates))
        stored = {table: gammas for table, gammas in tables.items() if table.stored}
        costs = [is_new * table.seconds(sizes, sizes, n_features, len(gammas)) / 2 for table, gammas in stored.items()]
        n_fits = 1 + _USUAL_INNER_FOLDS * len(self.candidates) * (len(self.candidates) > 1)
        *of_tables, rest = stages([*costs, n_fits * self.learner.seconds_per_fit(sizes, n_features)], counts_tiles=True)
        for stage, (table, gammas) in zip(of_tables, stored.items(), strict=True):
            with stage:
                geometry.prefetch(table, gammas)
        return Stage(rest.advance, rest.share)

    def _reserve_memory(self, geometry: Geometry, n_left: int) -> int:
        """Return how many folds like this to run at once: as many as fit in half the budget with all their layers."""
        bags, tables = self.bags, gammas_by_table(self.learner.layers(geometry, self.candidates))
        for table in tables:
            table.check(bags.sizes, bags.sizes)
        n_values = bags.n_instances * bags.values_per_row * (1.5 if bags.is_sparse else 1)
        fold = fold_memory(self.learner, tables, bags.sizes, n_values / bags.n_instances)
        if IDLE_BYTES + fold.total > budget():
            raise InputError(
                f"This method needs about {decimal(IDLE_BYTES + fold.total)} of memory for these bags, and the limit "
                f"here is {decimal(budget())}. NSK-Nystroem, NSK-RFF and Pooled hold no bags × bags table."
            )
        layers = sum(len(gammas) * layer_bytes(table, len(bags), bags.n_instances) for table, gammas in tables.items())
        scaled_copy = 8 * n_values
        fitting = int((budget() - IDLE_BYTES) / 2 / (fold.total + layers + scaled_copy))
        at_once = max(1, min(fitting, n_left)) if self.threads and thread_count() > 1 else 1
        self.cache.reserve(FoldMemory(at_once * fold.working, at_once * fold.cached))
        return at_once


def _within(stage: Stage, work: Callable[..., Result], *arguments: Any) -> Result:
    with stage:
        return work(*arguments)
