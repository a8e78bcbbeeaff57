"""The catalog on disk: immutable Parquet files, renamed into place, so that readers and writers never wait."""

import time
from collections.abc import Collection, Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog.storage import compaction, parts
from milpipe.catalog.storage.runs import Run, StudyRecord, unique_names
from milpipe.catalog.storage.schema import CELLS, RESULTS
from milpipe.errors import InputError
from milpipe.experiments.measures import Row
from milpipe.locations import is_remote, location, storage

__all__ = ["CatalogFiles", "Row", "utc"]

_LONG_AND_REPEATED = ("candidates", "versions")
_STUDY = b"milpipe.study"  # the entry of a run's Parquet metadata that holds its StudyRecord


class CatalogFiles:
    """The files of the catalog at `root`.

    `results/` holds batches of results; of those with one key, the newest counts. `runs/` lists the cells of each run.
    """

    def __init__(self, root: str | Path) -> None:
        self.root = location(root)

    def add_results(self, rows: list[Row]) -> None:
        """Store results, and merge small files as they gather, so that a long run leaves dozens and not thousands."""
        now = time.time_ns()
        parts.write(self.root / "results", pa.Table.from_pylist([row | {"written_ns": now} for row in rows], RESULTS))
        compaction.tidy(self.root / "results")

    def results(self, keys: Collection[str], columns: Iterable[str]) -> dict[str, Row]:
        """Return the newest result for each of `keys` that has one."""
        results, positions = self.find_results(pa.array(keys, pa.string()), columns)
        return {row["key"]: row for row in results.take(positions.drop_null()).to_pylist()}

    def find_results(self, keys: pa.Array, columns: Iterable[str]) -> tuple[pa.Table, pa.Array]:
        """Return a table of results, and the position in it of the newest for each key, or null if there is none."""
        coded = pa.dictionary(pa.int32(), pa.string())
        names = dict.fromkeys(["key", "error", "written_ns", *columns])
        schema = pa.schema(
            [(name, coded if name in _LONG_AND_REPEATED else RESULTS.field(name).type) for name in names]
        )
        batches: list[pa.Table] = []
        for _, batch in parts.in_batches(parts.read_all(self.root / "results", schema)):
            if batches and not pc.all(wanted := pc.is_in(batches[-1]["key"], keys)).as_py():
                batches[-1] = batches[-1].filter(wanted)  # only what is wanted may pile up
            batches.append(batch)
        results = pa.concat_tables(batches) if batches else schema.empty_table()
        newest_first = pc.sort_indices(results, [("written_ns", "descending")])
        return results, pc.take(newest_first, pc.index_in(keys, results["key"].take(newest_first)))

    def joined(self, cells: pa.Table, columns: Iterable[str]) -> pa.Table:
        """Return `cells` with `columns`, `error` and `written_ns` of their newest results, or nulls where none is."""
        results, rows = self.find_results(cells["key"], (name for name in columns if name not in cells.column_names))
        for name in results.column_names[1:]:
            cells = cells.append_column(name, results[name].take(rows))
        return cells

    def add_run(self, study: StudyRecord, cells: pa.Table, time_ns: int | None = None) -> None:
        """Record a run. Without a time it becomes the last one run, unless it equals that one."""
        if time_ns is None:
            last = next(iter(self.runs()), None)
            if last and last.study == study and self.cells(last).drop("study").equals(cells.drop("study")):
                return
            time_ns = max(time.time_ns(), last.time_ns + 1 if last else 0)
        table = cells.replace_schema_metadata(CELLS.metadata | {_STUDY: study.to_json()})
        parts.write(self.root / "runs", table, at_ns=time_ns)

    def runs(self) -> list[Run]:
        """Return the runs of all studies, newest first."""
        studies = {}
        for file, table in parts.read_each(parts.listing(self.root / "runs"), pa.schema([CELLS.field("study")])):
            stem, recorded = table["study"][0].as_py(), table.schema.metadata.get(_STUDY)
            studies[file] = StudyRecord.from_json(recorded) if recorded else StudyRecord(stem, stem)
        names = unique_names({study.id: study for study in reversed(studies.values())}.values())
        return [Run(names[study.id], study, parts.time_ns(file), file) for file, study in studies.items()]

    def studies(self) -> dict[str, Run]:
        """Return each study's newest run by its name, starting with the last one run. There must be one."""
        if runs := self.runs():
            return newest_runs(runs)
        with storage(self.root):
            if is_remote(self.root) and not location(f"s3://{self.root.drive}").exists():
                raise InputError(f"Cannot use {self.root}: there is no bucket {self.root.drive}.")
        raise InputError(f"There are no results in {self.root}. Run a study first, or name another catalog.")

    def cells(self, run: Run) -> pa.Table:
        """Return a run's cells, with the name that its study has now."""
        ((_, cells),) = parts.read_each([run.file], CELLS)
        return cells.set_column(CELLS.get_field_index("study"), "study", pa.repeat(run.name, len(cells)))


def newest_runs(runs: list[Run]) -> dict[str, Run]:
    """Return each study's first run in `runs`, by its name."""
    newest: dict[str, Run] = {}
    for run in runs:
        newest.setdefault(run.name, run)
    return newest


def utc(time_ns: int) -> str:
    """Format a time as ISO 8601, in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time_ns // 10**9))
