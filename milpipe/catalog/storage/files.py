"""The catalog on disk: immutable Parquet files, renamed into place, so that readers and writers never wait."""

import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog.storage import compaction, parts
from milpipe.catalog.storage.schema import CELLS, RESULTS, Row
from milpipe.errors import InputError, unknown_name
from milpipe.locations import is_remote, location, storage

__all__ = ["CatalogFiles", "Row", "Run", "utc"]

_LONG_AND_REPEATED = ("candidates", "versions")


class Run(NamedTuple):
    study: str
    time_ns: int
    cells: pa.Table


class CatalogFiles:
    """`results/` holds batches of results; of rows with one key, the newest counts. `runs/` holds lists of cells."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def add_results(self, rows: list[Row]) -> None:
        """Also merges small files as they gather, so that a long run leaves dozens and not thousands."""
        now = time.time_ns()
        parts.write(self.root / "results", pa.Table.from_pylist([row | {"written_ns": now} for row in rows], RESULTS))
        compaction.tidy(self.root / "results")

    def results(self, keys: Collection[str], columns: Collection[str]) -> dict[str, Row]:
        """The newest result for each of `keys` that has one."""
        newest: dict[str, Row] = {}
        for _, table in parts.read_all(self.root / "results", _schema(columns)):
            wanted = [key in keys for key in table["key"].to_pylist()]
            for row in (table if all(wanted) else table.filter(wanted)).to_pylist() if any(wanted) else ():
                if row["key"] not in newest or newest[row["key"]]["written_ns"] < row["written_ns"]:
                    newest[row["key"]] = row
        return newest

    def found(self, keys: pa.ChunkedArray, columns: Iterable[str]) -> tuple[pa.Table, pa.ChunkedArray]:
        """Results as the files hold them, and the position of the newest for each key, null if there is none."""
        schema = _schema(columns)
        batches: list[pa.Table] = []
        for _, batch in parts.in_batches(parts.read_all(self.root / "results", schema)):
            if batches and not pc.all(wanted := pc.is_in(batches[-1]["key"], keys)).as_py():
                batches[-1] = batches[-1].filter(wanted)  # only what is wanted may pile up
            batches.append(batch)
        results = pa.concat_tables(batches) if batches else schema.empty_table()
        newest_first = pc.sort_indices(results, [("written_ns", "descending")])
        return results, pc.take(newest_first, pc.index_in(keys, results["key"].take(newest_first)))

    def joined(self, cells: pa.Table, columns: Iterable[str]) -> pa.Table:
        """`cells` with `columns`, `error` and `written_ns` of their newest results, which are null if there is none."""
        results, rows = self.found(cells["key"], (name for name in columns if name not in cells.column_names))
        for name in results.column_names[1:]:
            cells = cells.append_column(name, results[name].take(rows))
        return cells

    def record_run(self, cells: list[Row]) -> None:
        """Make `cells` their study's current ones, and that study the last one run."""
        table, last = pa.Table.from_pylist(cells, CELLS), next(self.all_runs(), None)
        if last is None or not last.cells.equals(table):
            parts.write(self.root / "runs", table, at_ns=max(time.time_ns(), last.time_ns + 1 if last else 0))

    def all_runs(self) -> Iterator[Run]:
        """Newest first."""
        for file, cells in parts.read_each(parts.listing(self.root / "runs"), CELLS):
            if len(cells):
                yield Run(cells["study"][0].as_py(), parts.time_ns(file), cells)

    def runs_of(self, study: str | None) -> Iterator[Run]:
        """A study's runs, newest first. With None, those of the last study run."""
        for run in self.all_runs():
            study = run.study if study is None else study
            if run.study == study:
                yield run

    def runs(self, study: str | None) -> Iterator[tuple[str, list[Row]]]:
        """As `runs_of`, each as its time and its cells."""
        return ((utc(run.time_ns), run.cells.to_pylist()) for run in self.runs_of(study))

    def current(self, study: str | None) -> Run:
        run = next(self.runs_of(study), None)
        if run is None:
            raise self.missing_study(study)
        return run

    def studies(self) -> dict[str, Run]:
        """The current run of every study, from the last one run."""
        found: dict[str, Run] = {}
        for run in self.all_runs():
            found.setdefault(run.study, run)
        return found

    def missing_study(self, study: str | None) -> InputError:
        names = self.studies()
        if names:
            return unknown_name("study", study, names)
        with storage(self.root):
            if is_remote(self.root) and not location(f"s3://{self.root.drive}").exists():
                return InputError(f"Cannot use {self.root}: there is no bucket {self.root.drive}.")
        return InputError(f"There are no results in {self.root}. Run a study first, or pass --catalog.")


def utc(time_ns: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time_ns // 10**9))


def _schema(columns: Iterable[str]) -> pa.Schema:
    coded = pa.dictionary(pa.int32(), pa.string())
    names = dict.fromkeys(["key", "error", "written_ns", *columns])
    return pa.schema([(name, coded if name in _LONG_AND_REPEATED else RESULTS.field(name).type) for name in names])
