"""Choosing among a study's datasets, methods and metrics by name."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from milpipe.errors import InputError
from milpipe.experiments.measures import Row
from milpipe.experiments.names import matching

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Filter:
    """Each takes names, comma-separated names or patterns with `*`; `datasets` also takes families, such as `musk`."""

    datasets: Names = None
    methods: Names = None
    metrics: Names = None

    def of_rows(self, rows: list[Row]) -> list[Row]:
        """Return the rows that pass. There must be some."""
        chosen = {column: matching(column, asked, (row[column] for row in rows)) for column, asked in self._given()}
        kept = [row for row in rows if all(row[column] in names for column, names in chosen.items())]
        if not kept:
            raise InputError("No result meets all of these filters.")
        return kept

    def of_cells(self, cells: pa.Table) -> pa.Table:
        """Return the cells that pass. There must be some."""
        if not self._given():
            return cells
        kept = self.of_rows(
            cells.group_by(["dataset", "method", "metric"], use_threads=False).aggregate([]).to_pylist()
        )
        for column, _ in self._given():
            cells = cells.filter(pc.is_in(cells[column], pa.array({row[column] for row in kept})))
        return cells

    def described(self) -> str:
        """Return the filters in words, such as "methods NSK*; metrics auc", or nothing if there are none."""
        return "; ".join(f"{column}s {', '.join(asked)}" for column, asked in self._given())

    def _given(self) -> list[tuple[str, Sequence[str]]]:
        given = {"dataset": self.datasets, "method": self.methods, "metric": self.metrics}
        return [(column, [asked] if isinstance(asked, str) else asked) for column, asked in given.items() if asked]
