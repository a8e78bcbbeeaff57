"""A study's results, read once for the whole report, so that its parts agree while the study runs."""

import json
from collections.abc import Iterable
from functools import cached_property
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog import sql
from milpipe.catalog.arrays import groups
from milpipe.catalog.filters import Filter
from milpipe.catalog.grid import grids
from milpipe.catalog.held_out import BAG_COLUMNS, StoredPredictions
from milpipe.catalog.published import with_published
from milpipe.catalog.report.blocks import PALETTE
from milpipe.catalog.statistics import method_named
from milpipe.catalog.storage.schema import planned
from milpipe.catalog.studies import StudyCells
from milpipe.catalog.summary import SUMMARY_COLUMNS, figures
from milpipe.experiments.measures import P_VALUE, Row

_VIEWS = ("timings", "curves", "mmd_tests", "failures")
_PICTURED = (*BAG_COLUMNS, "candidates", "inner_scores", "versions")


class StudyResults:
    """A study's cells joined to their results as `folds`, and its figures as `rows` and `grids`.

    Its tests are at the level `alpha`, and between all pairs of methods unless one is named as `against`.
    """

    def __init__(
        self, study: StudyCells, only: Filter, published: bool, chapter: int | None, alpha: float, against: str | None
    ) -> None:
        self.run, catalog, self.only, self.alpha = study.run, study.catalog, only, alpha
        cells = _with_mmd_tests(only.of_cells(study.cells), study.cells)
        self.folds = catalog.joined(cells, [*SUMMARY_COLUMNS, *sql.view_columns(_VIEWS), *_PICTURED]).combine_chunks()
        self.rows = figures(catalog, self.folds)
        if published or chapter:
            self.rows = with_published(self.rows, chapter)
        self.grids = grids(self.rows)
        self.protocol = json.loads((planned(cells) or cells)["protocol"][0].as_py())
        self.datasets = list(dict.fromkeys(row["dataset"] for row in self.rows))
        methods = dict.fromkeys(row["method"] for row in self.rows if row["metric"] != P_VALUE)
        self.colours = dict(zip(methods, cycle(PALETTE)))
        self.against = against and method_named(against, list(methods))
        self.active_methods = {row["method"] for row in self.rows if row["kind"] == "active"}
        self.predictions = StoredPredictions(catalog, self.folds)
        is_current = self.folds["outdated"].is_null()
        current = self.folds if pc.all(is_current).as_py() else self.folds.filter(is_current)
        self._connection = sql.connect(current, _VIEWS)

    def select(self, query: str) -> list[Row]:
        """Run SQL over the folds that are not outdated."""
        return self._connection.sql(query).to_arrow_table().to_pylist()

    def legend(self, methods: Iterable[str]) -> dict[str, str]:
        """Return the colour of each of these methods."""
        return {method: self.colours[method] for method in methods}

    @cached_property
    def outer_folds(self) -> dict[str, int]:
        """The number of each dataset's outer folds. A split that comes with the data overrides the protocol."""
        last = planned(self.folds).filter(pc.field("kind") != "mmd").group_by("dataset").aggregate([("fold", "max")])
        found = {row["dataset"]: row["fold_max"] + 1 for row in last.to_pylist()}
        return {dataset: found[dataset] for dataset in self.datasets if dataset in found}

    @property
    def has_folds(self) -> bool:
        """Whether any dataset is cross-validated, and not tested on one fixed split."""
        return set(self.outer_folds.values()) != {1}

    @cached_property
    def finished(self) -> dict[str, dict[str, dict[str, np.ndarray]]]:
        """The positions in `folds` of each figure whose results are all there, by dataset, metric and method."""
        names = ("dataset", "method", "metric")
        whole = {tuple(row[name] for name in names) for row in self.rows if row["status"] in ("ok", "undefined")}
        found: dict[str, dict[str, dict[str, np.ndarray]]] = {}
        for positions in groups(self.folds, names):
            dataset, method, metric = (self.folds[name][positions[0]].as_py() for name in names)
            if (dataset, method, metric) in whole and metric != P_VALUE:
                found.setdefault(dataset, {}).setdefault(metric, {})[method] = positions
        return found


def _with_mmd_tests(chosen: pa.Table, cells: pa.Table) -> pa.Table:
    """Return the `chosen` cells with their datasets' MMD tests, whichever methods and metrics are chosen."""
    tests = cells.filter((pc.field("kind") == "mmd") & pc.field("dataset").isin(chosen["dataset"].unique()))
    return pa.concat_tables([chosen.filter(pc.field("kind") != "mmd"), tests])
