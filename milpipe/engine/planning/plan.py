"""A study's cells, and which still lack a result. For a finished study this imports and parses nothing heavy."""

import gc
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from milpipe.catalog.filters import matching
from milpipe.catalog.storage.files import CatalogFiles, Row
from milpipe.catalog.summary import summarise
from milpipe.data.source import DataSource
from milpipe.engine.planning.earlier_results import SEARCH_COLUMNS, Lender, finished_searches
from milpipe.engine.planning.prepared import Prepared
from milpipe.engine.planning.study import Entry, Study, time_limit_error
from milpipe.errors import InputError, Unavailable
from milpipe.keys import digest, plain_digest
from milpipe.locations import location, storage
from milpipe.selection.candidates import Candidate
from milpipe.selection.protocol import Protocol

if TYPE_CHECKING:
    from milpipe.engine.planning.work import Work

log = logging.getLogger(__name__)

RESULT_VERSION = 1  # raise it when a change to the protocol's code changes results
MAX_CELLS = 5_000_000


@dataclass
class Pair:
    """One method on one dataset. What has an entry for each fold is by the fold's position in `prepared.folds`.

    `borrowed` has the parameters that active learning starts from, and `searches` the finished results whose search a
    fold's further repetitions share.
    """

    source: DataSource
    prepared: Prepared
    entry: Entry
    protocol: Protocol
    redo: bool
    borrowed: list[Candidate] = field(default_factory=list)
    by_fold: list[list[Row]] = field(default_factory=list)
    pending: dict[int, list[Row]] = field(default_factory=dict)
    searches: dict[int, list[Row]] = field(default_factory=dict)

    @property
    def target(self) -> str:
        return str(self.prepared.about["target"])

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.protocol.metrics_for(self.target)


class Plan:
    """What running a study would do. Making one checks the study and prepares new datasets, and computes no result.

    `expect_work` is called before new datasets are prepared, so that whatever is slow to start can start meanwhile.
    """

    def __init__(
        self,
        study: str | Path,
        catalog: str | Path,
        store: str | Path | None = None,
        datasets: Sequence[str] = (),
        methods: Sequence[str] = (),
        redo: Sequence[str] = (),
        device: str = "cpu",
        memory: str | None = None,
        expect_work: Callable[[], object] = lambda: None,
    ) -> None:
        self.device, self.memory = device, parse_memory(memory)
        whole = Study.load(study).on_device(device)
        self.study, self._definitions = whole.narrowed(datasets, methods), _definitions(whole)
        self.catalog = CatalogFiles(location(catalog))
        self.store = location(store) if store else self.catalog.root / "store"
        self._unchecked = list(self.study.methods)
        redone = matching("method", redo, self.study.labels)
        self.pairs = [
            Pair(source, prepared, entry, self.study.protocol, entry.method.label in redone)
            for source, prepared in self._prepare(expect_work)
            for entry in self.study.entries
            if entry.covers(source)
        ]
        self._check_size()
        for pair in self.pairs:
            if pair.entry.kind != "cv" and pair.target != "binary":
                raise InputError(
                    f"Active learning and the MMD test need two classes; {pair.source.title} is {pair.target}."
                )
        with storage(self.catalog.root), _without_collecting():
            self._borrow_parameters()
            for pair in self.pairs:
                pair.by_fold = self._cells(pair)
            self.cells = [cell for pair in self.pairs for cells in pair.by_fold for cell in cells]
            self._find_pending()

    @property
    def n_pending_folds(self) -> int:
        return sum(len(pair.pending) for pair in self.pairs)

    @property
    def n_pending_cells(self) -> int:
        return sum(len(cells) for pair in self.pairs for cells in pair.pending.values())

    @cached_property
    def work(self) -> "Work":
        """The tasks that the pending cells need."""
        from milpipe.engine.planning.work import work_for

        self._check_methods()
        with _without_collecting():
            return work_for(self.pairs, self.study.protocol, self.store)

    def record(self) -> None:
        """Make these the study's current cells. Those that narrowing left out stay, if their definition still holds."""
        with storage(self.catalog.root):
            by_definition: dict[str, list[Row]] = {}
            planned = {cell["definition"] for cell in self.cells}
            is_whole = len(planned) == len(self._definitions)
            previous = [] if is_whole else next(self.catalog.runs(self.study.name), ("", []))[1]
            for cell in [*self.cells, *(cell for cell in previous if cell["definition"] not in planned)]:
                by_definition.setdefault(cell["definition"], []).append(cell)
            order = self._definitions.values()
            self.catalog.record_run([cell for definition in order for cell in by_definition.get(definition, [])])

    def summary(self) -> list[Row]:
        with storage(self.catalog.root):
            return summarise(self.catalog, self.cells)

    def _check_methods(self) -> None:
        while self._unchecked:
            self._unchecked[0].check()
            del self._unchecked[0]

    def _prepare(self, expect_work: Callable[[], object]) -> list[tuple[DataSource, Prepared]]:
        protocol, located, skipped = self.study.protocol, [], []
        for source in self.study.datasets:
            try:
                located.append((source, Prepared.of(source, protocol, self.store)))
            except Unavailable:
                skipped.append(source.title)
                if not self.study.skip_unavailable or len(skipped) == len(self.study.datasets):
                    raise
        if skipped:
            log.warning("These datasets cannot be had, and are skipped: %s.", ", ".join(skipped))
        missing = [(source, prepared) for source, prepared in located if not prepared.exists()]
        if missing:
            expect_work()
            from milpipe.engine.planning.preparation import prepare

            self._check_methods()
            for source, prepared in missing:
                with storage(self.store):
                    prepare(source, protocol, prepared)
        return located

    def _check_size(self) -> None:
        n_cells = sum(
            len(pair.metrics) * pair.entry.method.repetitions * len(pair.prepared.folds) for pair in self.pairs
        )
        if n_cells > MAX_CELLS:
            raise InputError(f"The study has {n_cells:,} results to compute; the limit is {MAX_CELLS:,}. Split it.")

    def _borrow_parameters(self) -> None:
        lenders: dict[str, Lender] = {}
        for pair in self.pairs:
            if pair.entry.active and (name := pair.entry.active.parameters_from):
                if name not in lenders:
                    lenders[name] = Lender(self.catalog, name, {other.source.title for other in self.pairs})
                pair.borrowed = lenders[name].parameters(pair.entry, pair.source.title, pair.prepared, pair.protocol)
            elif pair.entry.active:
                pair.borrowed = [{} for _ in pair.prepared.folds]

    def _cells(self, pair: Pair) -> list[list[Row]]:
        protocol, entry, method, title = pair.protocol, pair.entry, pair.entry.method, pair.source.title
        settings = protocol.model_dump(include={"scale", "aggregate", "seed"}) | protocol.result_settings()
        shared = digest(RESULT_VERSION, pair.prepared.about["fingerprint"], title, method.key, settings)
        about = {
            "dataset": title,
            "method": method.label,
            "study": self.study.name,
            "kind": entry.kind,
            "method_name": method.name,
            "definition": self._definitions[title, method.label],
            "protocol": json.dumps(protocol.model_dump(exclude={"metrics"})),
            "active": entry.active and entry.active.model_dump_json(exclude_none=True),
        }
        folds, metrics = pair.prepared.folds, pair.metrics
        if entry.kind == "mmd":
            folds, metrics = folds[:1], ("p_value",)
        by_fold = []
        for position, fold in enumerate(folds):
            own = shared
            if entry.active:
                active = entry.active.model_dump(exclude={"parameters_from", "parameters_of"})
                own = digest(shared, active, pair.borrowed[position])
            places = (
                {"metric": metric, "repeat": fold.repeat, "fold": fold.number, "repetition": repetition}
                for metric, repetition in product(metrics, range(method.repetitions))
            )
            by_fold.append([{"key": plain_digest(own, fold.key, place), **place, **about} for place in places])
        return by_fold

    def _find_pending(self) -> None:
        """Failures are tried again, but for a time limit that has not changed."""
        errors = {key: row["error"] for key, row in self.catalog.results({c["key"] for c in self.cells}, ()).items()}
        done = {key for key, error in errors.items() if not error}
        shared: list[tuple[Pair, int, list[str]]] = []
        for pair in self.pairs:
            timed_out = time_limit_error(pair.entry.time_limit or 0)
            for position, cells in enumerate(pair.by_fold):
                pending = [
                    c for c in cells if pair.redo or (c["key"] not in done and errors.get(c["key"]) != timed_out)
                ]
                if pending:
                    pair.pending[position] = pending
                if (
                    pending
                    and len(pending) < len(cells)
                    and pair.entry.kind == "cv"
                    and pair.protocol.threshold == "zero"
                ):
                    finished = finished_searches(cells, done)
                    if all(cell["metric"] in finished for cell in pending):
                        shared.append((pair, position, list(finished.values())))
        if shared:
            rows = self.catalog.results({key for *_, keys in shared for key in keys}, SEARCH_COLUMNS)
            for pair, position, keys in shared:
                pair.searches[position] = [rows[key] for key in keys]


def parse_memory(text: str | None) -> int | None:
    if text is None:
        return None
    from milpipe.engine.clusters.settings import worker_bytes

    return worker_bytes(text)


def _definitions(study: Study) -> dict[tuple[str, str], str]:
    """By dataset and method, in the study's order, a key for what its file says of the two."""
    protocol = digest(study.protocol.model_dump())
    sources = [(source, digest(source.model_dump(mode="json"))) for source in study.datasets]
    methods = [
        (
            entry,
            digest(
                entry.method.key,
                entry.method.label,
                entry.method.repetitions,
                entry.active and entry.active.model_dump(),
            ),
        )
        for entry in study.entries
    ]
    return {
        (source.title, entry.method.label): plain_digest(of_source, of_method, protocol)
        for (source, of_source), (entry, of_method) in product(sources, methods)
        if entry.covers(source)
    }


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A large plan is millions of live objects, which the garbage collector would scan over and over."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
