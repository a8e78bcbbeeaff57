"""The catalog on disk: immutable Parquet files, renamed into place, so that readers and writers never wait."""

import logging
import time
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from milpipe.catalog.schema import CELLS, FORMAT_VERSION, RESULTS
from milpipe.errors import InputError, unknown_name
from milpipe.locations import replacing

Row = dict[str, Any]
log = logging.getLogger(__name__)


class CatalogFiles:
    """`results/` holds batches of results; of rows with one key, the newest counts. `runs/` holds lists of cells."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def add_results(self, rows: list[Row]) -> None:
        now = time.time_ns()
        self._write("results", [row | {"written_ns": now} for row in rows], RESULTS)

    def results(self, keys: Collection[str], columns: Collection[str]) -> dict[str, Row]:
        """The newest result for each of `keys` that has one. Every column is checked, wanted or not."""
        newest: dict[str, Row] = {}
        for _, table in self._read("results"):
            wanted = [position for position, key in enumerate(table["key"].to_pylist()) if key in keys]
            rows = table.select(list({"key", "error", "written_ns", *columns})).to_pylist() if wanted else []
            for row in (rows[position] for position in wanted):
                if row["key"] not in newest or newest[row["key"]]["written_ns"] < row["written_ns"]:
                    newest[row["key"]] = row
        return newest

    def record_run(self, cells: list[Row]) -> None:
        """Make `cells` their study's current ones, and that study the last one run."""
        if next((table.to_pylist() for _, table in self._read("runs")), None) != cells:
            self._write("runs", cells, CELLS)

    def runs(self, study: str | None) -> Iterator[tuple[str, list[Row]]]:
        """A study's runs, newest first, each as its time and its cells. With None, those of the last study run."""
        for file, table in self._read("runs"):
            name = table["study"][0].as_py()
            study = name if study is None else study
            if name == study:
                yield time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(int(file.stem[:19]) // 10**9)), table.to_pylist()

    def missing_study(self, study: str | None) -> InputError:
        names = {table["study"][0].as_py(): None for _, table in self._read("runs")}
        if names:
            return unknown_name("study", study, names)
        return InputError(f"There are no results in {self.root}. Run a study first, or pass --catalog.")

    def _write(self, folder: str, rows: list[Row], schema: pa.Schema) -> None:
        with replacing(self.root / folder / f"{time.time_ns()}-{uuid4().hex[:8]}.parquet") as file:
            pq.write_table(pa.Table.from_pylist(rows, schema), file, compression="zstd", write_page_checksum=True)

    def _read(self, folder: str) -> Iterator[tuple[Path, pa.Table]]:
        """Newest first. A damaged file is named and passed over, and the next run recomputes what it held."""
        schema = CELLS if folder == "runs" else RESULTS
        for file in sorted((self.root / folder).glob("[0-9]*.parquet"), reverse=True):
            try:
                with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
                    table = parquet.read(use_threads=False)
                version = int(table.schema.metadata[b"milpipe.catalog"])
                if version == FORMAT_VERSION and table.schema.names != schema.names:
                    raise ValueError("its columns are wrong")
            except PermissionError:
                raise
            except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
                _report_damage(file)
                continue
            if version != FORMAT_VERSION:
                raise InputError(
                    f"{file} has catalog format {version}; this milpipe reads {FORMAT_VERSION}. Upgrade it."
                )
            yield file, table


@cache
def _report_damage(file: Path) -> None:
    log.warning("%s is damaged and is ignored. `milpipe run` recomputes what it held; you can delete it.", file)
