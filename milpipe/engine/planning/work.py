"""The tiles and folds that a plan's pending cells need, with what they should cost."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, cast

import cloudpickle

from milpipe.data.storage.zarr_dataset import open_dataset
from milpipe.engine.execution.capacity import Demand
from milpipe.engine.execution.fold_task import FoldJob, fold_task, repetition_task
from milpipe.engine.execution.shuffling_tasks import active_task, mmd_task
from milpipe.engine.graph import Task
from milpipe.engine.planning.fold_memory import fold_memory
from milpipe.engine.planning.pairs import Pair
from milpipe.engine.planning.preparation import prepare
from milpipe.engine.store.joint_tiles import joint_task
from milpipe.engine.store.prepared import FoldFacts
from milpipe.engine.store.snapshots import sound_snapshot
from milpipe.engine.store.tables import TASK_SECONDS, Needed, Shape, StoredTable, View
from milpipe.engine.store.tile_pieces import rows_per_side
from milpipe.engine.store.tiles import FORMAT_VERSION, Place, TileArray, strip_step, tile_step
from milpipe.engine.store.user_modules import ShippedCode
from milpipe.errors import InputError
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.nested_cv import tunes_threshold
from milpipe.experiments.user_code import UserCode
from milpipe.kernels.base import OwnTable
from milpipe.kernels.tables.base import Table, gammas_by_table
from milpipe.kernels.tables.one_pass import pass_of
from milpipe.keys import digest
from milpipe.learners.base import Learner
from milpipe.learners.one_vs_rest import OneVsRest
from milpipe.locations import entries, storage
from milpipe.memory import FoldMemory
from milpipe.parameters import bandwidth_for
from milpipe.selection.protocol import Protocol

_USUAL_LAYERS = 12  # up to here, the grid and so the rounding do not depend on which methods share a table
_ACTIVE_STEP_SECONDS = 0.003  # scoring the pool and the test bags


@dataclass
class Work:
    """The tasks of a plan, each listed after those that it needs, and their estimated costs.

    `tables` has each table in use, with the task that waits for its tiles.
    """

    tables: dict[Path, Task | None] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    shipments: set[ShippedCode] = field(default_factory=set)
    largest: Demand = field(default_factory=lambda: Demand(0, ""))
    n_tiles: int = 0
    n_cached_tiles: int = 0
    disk_bytes: int = 0

    @cached_property
    def seconds(self) -> float:
        """The estimated time on one core."""
        return sum(task.seconds for task in self.tasks)

    @property
    def demand(self) -> Demand:
        return self.largest._replace(gpu=any(task.gpu for task in self.tasks))

    def add(self, tasks: list[Task], name: str) -> None:
        """Add tasks. `name` is what a message about their memory calls them."""
        self.tasks += tasks
        self.largest = max(self.largest, Demand(max(task.n_bytes for task in tasks), name))


class _Needs(NamedTuple):
    """What a pair asks of the tables, by the position of the fold, and what its search and one refit take."""

    method: StudyMethod
    folds: list[FoldFacts]
    layers: list[dict[Table, tuple[float, ...]]]
    pickles: dict[Table, bytes]
    search_seconds: float
    fit_seconds: float
    memory: FoldMemory


class _Search:
    """A method's candidates, and the tables that they ask for. Datasets share a grid, but draw their own trials."""

    def __init__(self, method: StudyMethod, target: str, *seed_parts: object) -> None:
        self.learner = cast(Learner, method.learner().for_target(target))
        self.candidates = method.candidates(self.learner, *seed_parts)
        self._layers: dict[float, dict[Table, tuple[float, ...]]] = {}

    def layers(self, fold: FoldFacts) -> dict[Table, tuple[float, ...]]:
        """Return the bandwidths of each table that the candidates ask for on this fold.

        They depend on its spread only through a power of two. A layer that this misses is computed in its fold.
        """
        rung = bandwidth_for(fold.spread)
        if rung not in self._layers:
            self._layers[rung] = gammas_by_table(self.learner.layers(fold, self.candidates))
        return self._layers[rung]


def work_for(pairs: "list[Pair]", protocol: Protocol, store: Path) -> Work:
    """Return the tasks that compute the pairs' pending cells, and the tiles that those need."""
    work, searches = Work(), dict[tuple[str, str], _Search]()
    with storage(store):
        cached = {path.name for path in entries(store / "tables")}
    for prepared, grouped in groupby(pairs, key=lambda pair: pair.prepared):
        of_dataset = list(grouped)
        if any(pair.pending for pair in of_dataset):
            if (bags := sound_snapshot(prepared.bags_path)) is None:
                with storage(store):
                    prepare(of_dataset[0].source, protocol, prepared)
                    bags = open_dataset(prepared.bags_path).bags
            _DatasetWork(work, of_dataset, Shape.of(bags, prepared.about["filled_features"]), cached, searches).add()
    return work


class _DatasetWork:
    def __init__(
        self, work: Work, pairs: "list[Pair]", shape: Shape, cached: set[str], searches: dict[tuple[str, str], _Search]
    ) -> None:
        self.work, self.pairs, self.shape, self.sizes, self.cached = work, pairs, shape, shape.sizes, cached
        self.prepared, self.title = pairs[0].prepared, pairs[0].source.title
        self.searches = searches
        self.needs = [self._needs(pair) for pair in pairs]
        # Finished cells count too: otherwise a table's bandwidths, and so its key, would change as a study progresses.
        self.gammas: dict[tuple[str, Table], set[float]] = defaultdict(set)
        for needs in self.needs:
            for fold, layers in zip(needs.folds, needs.layers, strict=True):
                for table, gammas in layers.items():
                    self.gammas[fold.view, table].update(gammas)
        self.stored: dict[tuple[str, Table, UserCode | None], StoredTable] = {}
        self.missing: list[tuple[StoredTable, Table, list[Place]]] = []

    def add(self) -> None:
        # Methods to redo come first, so that a table they share is computed again.
        ordered = sorted(zip(self.pairs, self.needs, strict=True), key=lambda both: not both[0].redo)
        folds = [(pair, needs, position) for pair, needs in ordered for position in pair.pending]
        tables = [self._needed(*fold) for fold in folds]
        self._add_tiles()
        for fold, needed in zip(folds, tables, strict=True):
            self._add_fold(*fold, needed)

    def _needs(self, pair: "Pair") -> _Needs:
        method, protocol, active = pair.entry.method, pair.protocol, pair.entry.active
        if method.code and method.code.modules:
            method = replace(method, code=(code := ShippedCode.of(method.code, self.prepared.store)))
            self.work.shipments.add(code)
        folds = self.prepared.folds_for(method.learner()._wants_raw_features)
        search, filled = self._search(method, pair), self.shape.filled_features
        learner, n_candidates = search.learner, len(search.candidates)
        seconds, search_seconds = learner.seconds_per_fit(self.sizes, filled), 0.0
        by_table: list[dict[Table, tuple[float, ...]]] = [{} for _ in folds]
        if active:
            starts = zip(folds, pair.borrowed, strict=True)
            by_table = [gammas_by_table(learner.layers(fold, [params])) for fold, params in starts]
            labelled = self.sizes[: 2 * active.initial + active.queries]
            seconds = len(active.steps) * (_ACTIVE_STEP_SECONDS + learner.seconds_per_fit(labelled, filled))
        elif pair.entry.kind == "cv":
            by_table = [search.layers(fold) for fold in folds]
            seconds *= self.prepared.about["n_outputs"] if isinstance(learner, OneVsRest) else 1
            if n_candidates > 1 or tunes_threshold(method, protocol, pair.target):
                search_seconds = seconds * n_candidates * protocol.folds.inner
        # Pickled at once: making the next learner may import the user's module anew.
        pickles = {table: cloudpickle.dumps(table) for table in {table for tables in by_table for table in tables}}
        for table in pickles if pair.pending else ():
            try:
                table.check(self.sizes, self.sizes)
            except InputError as error:
                raise InputError(f"Dataset {self.title}: {error}") from error
        memory = fold_memory(learner, pickles, self.sizes, self.shape.stored_features)
        return _Needs(method, folds, by_table, pickles, search_seconds, seconds, memory)

    def _search(self, method: StudyMethod, pair: "Pair") -> _Search:
        key = (method.key, pair.target)
        if key not in self.searches or method.trials or method.code:  # a user's module may have been imported anew
            try:
                self.searches[key] = _Search(method, pair.target, pair.protocol.seed, self.title)
            except InputError as error:
                raise InputError(f"Dataset {self.title}, method {method.label}: {error}") from error
        has_covariates = bool(self.prepared.about.get("covariates"))
        self.searches[key].learner._check_covariates(has_covariates, f"Dataset {self.title}: {method.label}")
        return self.searches[key]

    def _needed(self, pair: "Pair", needs: _Needs, position: int) -> tuple[Needed, ...]:
        return tuple(
            Needed(self._stored(table, needs, needs.folds[position].view, pair.redo), gammas)
            for table, gammas in needs.layers[position].items()
            if table.stored
        )

    def _add_fold(self, pair: "Pair", needs: _Needs, position: int, needed: tuple[Needed, ...]) -> None:
        layers, facts, cells = needs.layers[position], needs.folds[position], pair.pending[position]
        job = FoldJob(self.title, self.prepared, position, facts, needs.method, pair.protocol, needed, needs.memory)
        tiles = [done for table, _ in needed if (done := self.work.tables[table.array.path])]
        task = partial(
            Task,
            "evaluate",
            n_bytes=needs.memory.total,
            gpu=any(table.device == "cuda" and not table.stored for table in layers),
            time_limit=pair.entry.time_limit,
        )
        repetitions = defaultdict(list)
        for cell in cells:
            repetitions[cell["repetition"]].append(cell)
        seconds, tasks = TASK_SECONDS + needs.fit_seconds, list[Task]()
        earlier = pair.searches.get(position)
        for own in repetitions.values():
            if pair.entry.kind == "mmd":
                tasks.append(task(partial(mmd_task, job, own), 1.0, cells=own))
            elif pair.entry.active:
                call = partial(active_task, job, own, pair.borrowed[position], pair.entry.active)
                tasks.append(task(call, seconds, tiles, cells=own))
            elif earlier or not tasks:
                cost = seconds + (0.0 if earlier else needs.search_seconds)
                tasks.append(task(partial(fold_task, job, own, earlier), cost, tiles, cells=own))
            else:
                tasks.append(task(partial(repetition_task, job, own), seconds, tasks[:1], cells=own))
        self.work.add(tasks, f"{needs.method.label} on {self.title}")

    def _stored(self, table: Table, needs: _Needs, view: str, redo: bool) -> StoredTable:
        is_users = isinstance(table, OwnTable) or not type(table).__module__.startswith("milpipe.")
        code = needs.method.code if is_users else None
        if (view, table, code) in self.stored:
            return self.stored[view, table, code]
        sizes, gammas, filled = self.sizes, tuple(sorted(self.gammas[view, table])), self.shape.filled_features
        n_layers = len(gammas) if table.per_instance else max(len(gammas), _USUAL_LAYERS)
        # Tables that can share a pass have one grid, whether or not this study has the others.
        seconds = (pass_of(table, sizes) or table).seconds(sizes, sizes, filled, n_layers)
        width = int(sizes.sum()) if table.per_instance else None
        step = strip_step(len(sizes), n_layers, width, seconds) if width else tile_step(len(sizes), n_layers, seconds)
        key = digest(
            FORMAT_VERSION, view, table.identity(), gammas, step, code and code.fingerprint, "float64", table.device
        )
        about = {"dataset": self.title, "table": table.identity(), "gammas": gammas}
        array = TileArray(
            self.prepared.store / "tables" / f"{key}.zarr", (len(gammas),), len(sizes), step, width, about
        )
        most_rows = rows_per_side(table, filled, self.shape.stored_features, n_layers)
        stored = StoredTable(
            array, View(self.prepared, view), table.identity(), gammas, most_rows, needs.pickles[table], code
        )
        if array.path not in self.work.tables:
            self._find_missing(stored, table, redo)
        self.stored[view, table, code] = stored
        return stored

    def _find_missing(self, stored: StoredTable, table: Table, redo: bool) -> None:
        array, work = stored.array, self.work
        present = array.present() if array.path.name in self.cached and not redo else set()
        places = list(array.upper_places())
        missing = [place for place in places if place not in present]
        work.tables[array.path] = None
        work.n_tiles += len(missing)
        work.n_cached_tiles += len(places) - len(missing)
        work.disk_bytes += len(missing) * array.tile_bytes
        if missing:
            self.missing.append((stored, table, missing))

    def _add_tiles(self) -> None:
        """Add the missing tiles: one task for those that can share a pass, and each place under all scalings in a row.

        A worker then often gets the same bags twice running, and EMD starts from its last solutions.
        """
        passes: dict[tuple[Place, object], list[tuple[StoredTable, list[Task]]]] = defaultdict(list)
        for stored, table, places in self.missing:
            shared, array = None if stored.code else pass_of(table, self.sizes), stored.array
            for place, own in zip(places, stored.tasks(table, self.shape, places), strict=True):
                key = (stored.source, array.step, shared) if shared and len(own) == 1 else array.path
                passes[place, key].append((stored, own))
        tasks: list[Task] = []
        storing: dict[Path, list[Task]] = defaultdict(list)
        own_seconds, joint_seconds = defaultdict[Path, float](float), defaultdict[Path, float](float)
        for (place, _), members in sorted(passes.items(), key=lambda item: item[0][0]):
            alone = [task for _, own in members for task in own]
            tasks += alone if len(members) == 1 else [joint_task([stored for stored, _ in members], alone, place)]
            for stored, own in members:
                storing[stored.array.path].append(tasks[-1])
                own_seconds[stored.array.path] += sum(task.seconds for task in own)
                joint_seconds[stored.array.path] += sum(task.seconds for task in alone)
        for path, last_tasks in storing.items():  # A table is charged its estimated share of the time of joint tasks.
            self.work.tables[path] = done = Task("kernels", None, 0.0, last_tasks)
            done.share = own_seconds[path] / joint_seconds[path]
            tasks.append(done)
        if tasks:
            self.work.add(tasks, f"A kernel tile of {self.title}")
