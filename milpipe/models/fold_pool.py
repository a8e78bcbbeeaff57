"""The folds of one fit, on threads of this process: no cluster to start, and tables that folds can share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from rich.filesize import decimal

from milpipe.bags import Bags
from milpipe.cache import current_cache, using
from milpipe.data.scaling import BagScaler
from milpipe.engine.planning.fold_memory import fold_memory
from milpipe.errors import InputError
from milpipe.kernels.compute.points import origin_of
from milpipe.kernels.tables.base import gammas_by_table
from milpipe.kernels.tables.geometry import Geometry, layer_bytes
from milpipe.learners.base import BaseLearner
from milpipe.memory import IDLE_BYTES, FoldMemory, budget
from milpipe.selection.candidates import Candidate
from milpipe.threads import map_tiles, thread_count

Result = TypeVar("Result")


class View(NamedTuple):
    """The bags as one fold sees them, and how they were scaled."""

    geometry: Geometry
    scaler: BagScaler | None


class FoldPool:
    """`scale` is as in a study, and `pool` is the bags whose features a model may know of.

    The tables that the learner's candidates ask for are computed before a fold starts, each on all threads.
    """

    def __init__(
        self, bags: Bags, pool: np.ndarray, scale: str, learner: BaseLearner, candidates: list[Candidate], threads: bool
    ) -> None:
        self.bags, self.learner, self.candidates = bags.load_if_small(), learner, candidates
        self.threads, self.scales_each_fold = threads and not self.bags.on_disk, scale == "train"
        self.scaler = BagScaler().fit_on(self.bags, pool) if scale == "dataset" else None
        self.seen = self.bags if self.scaler is None else self.scaler.transform(self.bags)
        self.origin = None if self.scales_each_fold else origin_of(self.seen, pool)
        self.cache = current_cache()
        self.shared = self.cache.section()

    def map(self, work: Callable[[int, View], Result], trains: list[np.ndarray]) -> Iterator[Result]:
        """`work` on each position of `trains`, in order, with as many at once as there are threads and memory for."""
        done = 0
        while done < len(trains):
            with using(self.cache):
                results = self._batch(work, trains, done)
            yield from results
            done += len(results)

    def _batch(self, work: Callable[[int, View], Result], trains: list[np.ndarray], first: int) -> list[Result]:
        views = [self._view(trains[first])]
        at_once = self._reserve_memory(views[0].geometry, len(trains) - first)
        views += map(self._view, trains[first + 1 : first + at_once])
        for geometry, _ in views:
            for table, gammas in gammas_by_table(self.learner.layers(geometry, self.candidates)).items():
                if table.stored:
                    geometry.prefetch(table, gammas)
        if at_once == 1:
            return [work(first, views[0])]  # which may then use all threads itself
        return list(map_tiles(lambda task: work(*task), list(enumerate(views, first))))

    def _view(self, train: np.ndarray) -> View:
        if not self.scales_each_fold:
            return View(Geometry.of_fold(self.seen, train, self.origin, self.shared), self.scaler)
        scaler = BagScaler().fit_on(self.bags, train)
        return View(Geometry(scaler.transform(self.bags), train), scaler)

    def _reserve_memory(self, geometry: Geometry, n_left: int) -> int:
        """Return how many folds like this to run at once: as many as fit in half the budget with all their layers."""
        bags, tables = self.bags, gammas_by_table(self.learner.layers(geometry, self.candidates))
        for table in tables:
            table.check(bags.sizes, bags.sizes)
        n_values = 1.5 * bags.instances.nnz if bags.is_sparse else bags.n_instances * bags.n_features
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
