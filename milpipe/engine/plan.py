"""A study's cells, and which still lack a result. For a finished study this imports and parses nothing heavy."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from milpipe.catalog.files import CatalogFiles, Row
from milpipe.catalog.summary import summarise
from milpipe.data.source import DataSource
from milpipe.engine.prepared import Prepared
from milpipe.engine.study import Study, matching
from milpipe.errors import InputError
from milpipe.experiments.method import StudyMethod
from milpipe.keys import digest
from milpipe.selection.protocol import Protocol

if TYPE_CHECKING:
    from milpipe.engine.work import Work

RESULT_VERSION = 1  # raise it when a change to the protocol's code changes results
MAX_CELLS = 5_000_000


@dataclass(frozen=True)
class Pair:
    """One method on one dataset. `pending` holds the cells to compute, by the position of their fold."""

    source: DataSource
    prepared: Prepared
    method: StudyMethod
    cells: list[Row]
    pending: dict[int, list[Row]]
    redo: bool


class Plan:
    """What running a study would do. Making one checks the study and prepares new datasets, and computes no result."""

    def __init__(
        self,
        study: str | Path,
        catalog: str | Path,
        store: str | Path | None = None,
        datasets: Sequence[str] = (),
        methods: Sequence[str] = (),
        redo: Sequence[str] = (),
    ) -> None:
        self.whole_study = Study.load(study)
        self.study = self.whole_study.narrowed(datasets, methods)
        self.catalog = CatalogFiles(Path(catalog).absolute())
        self.store = Path(store).absolute() if store else self.catalog.root / "store"
        redone = matching("method", redo, [method.label for method in self.study.methods])

        listed = [
            (source, prepared, method, list(self._cells(source, prepared, method)))
            for source, prepared in self._prepare()
            for method in self.study.methods
        ]
        self.cells = [cell for *_, cells in listed for _, cell in cells]
        done = {
            key for key, row in self.catalog.results({c["key"] for c in self.cells}, ()).items() if not row["error"]
        }
        self.pairs = []
        for source, prepared, method, cells in listed:
            pending: dict[int, list[Row]] = {}
            for fold, cell in cells:
                if method.label in redone or cell["key"] not in done:
                    pending.setdefault(fold, []).append(cell)
            self.pairs.append(Pair(source, prepared, method, [c for _, c in cells], pending, method.label in redone))

    @property
    def n_pending_folds(self) -> int:
        return sum(len(pair.pending) for pair in self.pairs)

    @cached_property
    def work(self) -> "Work":
        """The tasks that the pending cells need."""
        from milpipe.engine.work import work_for

        self._check_methods()
        return work_for(self.pairs, self.study.protocol)

    def record(self) -> None:
        """Make these the study's current cells. Those that narrowing left out stay, if their definition still holds."""
        previous = next(self.catalog.runs(self.study.name), ("", []))[1]
        by_definition: dict[str, list[Row]] = {}
        planned = {cell["definition"] for cell in self.cells}
        for cell in [*self.cells, *(cell for cell in previous if cell["definition"] not in planned)]:
            by_definition.setdefault(cell["definition"], []).append(cell)
        whole = self.whole_study
        order = (
            _definition(source, method, whole.protocol) for source, method in product(whole.datasets, whole.methods)
        )
        self.catalog.record_run([cell for definition in order for cell in by_definition.get(definition, [])])

    def summary(self) -> list[Row]:
        return summarise(self.catalog, self.cells)

    def _check_methods(self) -> None:
        for method in self.study.methods:
            method.check()

    def _prepare(self) -> list[tuple[DataSource, Prepared]]:
        protocol = self.study.protocol
        located = [(source, Prepared.of(source, protocol, self.store)) for source in self.study.datasets]
        missing = [(source, prepared) for source, prepared in located if not prepared.exists()]
        if missing:
            from milpipe.engine.preparation import prepare

            self._check_methods()
            for source, prepared in missing:
                prepare(source, protocol, prepared)
        per_fold = len(protocol.metrics) * sum(method.repetitions for method in self.study.methods)
        n_cells = per_fold * sum(len(prepared.folds) for _, prepared in located)
        if n_cells > MAX_CELLS:
            raise InputError(f"The study has {n_cells:,} results to compute; the limit is {MAX_CELLS:,}. Split it.")
        return located

    def _cells(self, source: DataSource, prepared: Prepared, method: StudyMethod) -> Iterator[tuple[int, Row]]:
        protocol = self.study.protocol
        settings = protocol.model_dump(include={"scale", "aggregate", "seed"})
        shared = digest(RESULT_VERSION, prepared.about["fingerprint"], source.title, method.key, settings)
        about = {
            "study": self.study.name,
            "kind": "cv",
            "method_name": method.name,
            "definition": _definition(source, method, protocol),
            "protocol": json.dumps(protocol.model_dump(exclude={"metrics"})),
        }
        for index, fold in enumerate(prepared.folds):
            for metric, repetition in product(protocol.metrics, range(method.repetitions)):
                place = {"metric": metric, "repeat": fold.repeat, "fold": fold.number, "repetition": repetition}
                key = digest(shared, fold.key, place)
                yield index, {"key": key, "dataset": source.title, "method": method.label} | place | about


def _definition(source: DataSource, method: StudyMethod, protocol: Protocol) -> str:
    """A key for what the study file says of one dataset and method."""
    entry = (method.key, method.label, method.repetitions)
    return digest(source.model_dump(mode="json"), entry, protocol.model_dump())
