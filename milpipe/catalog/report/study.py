"""A study's results, read once for the whole report, so that its parts agree while the study runs."""

import json
from functools import cached_property
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog import sql
from milpipe.catalog.arrays import groups
from milpipe.catalog.filters import Filter
from milpipe.catalog.grid import grids
from milpipe.catalog.published import with_published
from milpipe.catalog.report.blocks import PALETTE
from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.schema import P_VALUE, Row
from milpipe.catalog.summary import SUMMARY_COLUMNS, figures

_VIEWS = ("timings", "curves", "mmd_tests", "failures")
_PICTURED = (
    "target",
    "classes",
    "is_positive",
    "scores",
    "truth",
    "estimates",
    "candidates",
    "inner_scores",
    "versions",
)


class StudyResults:
    def __init__(
        self, catalog: CatalogFiles, study: str | None, only: Filter, published: bool, chapter: int | None
    ) -> None:
        self.run = catalog.current(study)
        cells = _with_tests(only.of_cells(self.run.cells), self.run.cells)
        self.folds = catalog.joined(cells, [*SUMMARY_COLUMNS, *sql.view_columns(_VIEWS), *_PICTURED]).combine_chunks()
        self.rows = figures(catalog, self.folds)
        if published or chapter:
            self.rows = with_published(self.rows, chapter)
        self.grids = grids(self.rows)
        self.protocol = json.loads(cells["protocol"][0].as_py())
        self.datasets = list(dict.fromkeys(row["dataset"] for row in self.rows))
        methods = dict.fromkeys(row["method"] for row in self.rows if row["metric"] != P_VALUE)
        self.colours = dict(zip(methods, cycle(PALETTE)))
        self._connection = sql.connect(self.folds, _VIEWS)

    def select(self, query: str) -> list[Row]:
        return self._connection.sql(query).to_arrow_table().to_pylist()

    def finished(
        self, dataset: str, columns: list[str], preferred: str | None = None
    ) -> tuple[str, dict[str, pa.Table]]:
        """One metric of a dataset, `preferred` or else the first, and the folds of each method that has them all."""
        by_metric = self._finished.get(dataset, {"": {}})
        metric = str(preferred) if preferred in by_metric else next(iter(by_metric))
        table = self.folds.select(columns)
        return metric, {method: table.take(positions) for method, positions in by_metric[metric].items()}

    @cached_property
    def _finished(self) -> dict[str, dict[str, dict[str, np.ndarray]]]:
        names = ("dataset", "method", "metric")
        whole = {tuple(row[name] for name in names) for row in self.rows if row["status"] in ("ok", "undefined")}
        found: dict[str, dict[str, dict[str, np.ndarray]]] = {}
        for positions in groups(self.folds, names):
            dataset, method, metric = (self.folds[name][positions[0]].as_py() for name in names)
            if (dataset, method, metric) in whole and metric != P_VALUE:
                found.setdefault(dataset, {}).setdefault(metric, {})[method] = positions
        return found


def _with_tests(chosen: pa.Table, cells: pa.Table) -> pa.Table:
    """An MMD test belongs to its dataset, whichever methods and metrics are chosen."""
    tests = cells.filter((pc.field("kind") == "mmd") & pc.field("dataset").isin(chosen["dataset"].unique()))
    return pa.concat_tables([chosen.filter(pc.field("kind") != "mmd"), tests])
