"""A catalog as pandas data frames."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import pandas as pd

from milpipe.catalog import sql
from milpipe.catalog.filters import Filter, Names
from milpipe.catalog.grid import Grid, grids
from milpipe.catalog.published import with_published
from milpipe.catalog.status import progress
from milpipe.catalog.storage import compaction, merging
from milpipe.catalog.storage.files import CatalogFiles
from milpipe.catalog.storage.schema import Row
from milpipe.catalog.summary import study_summary
from milpipe.errors import unknown_name
from milpipe.locations import location

if TYPE_CHECKING:
    from milpipe.catalog.statistics import Comparison


class Filters(TypedDict, total=False):
    datasets: Names
    methods: Names
    metrics: Names


class Catalog:
    """The results in a folder or at an s3:// URL. Every call reads them afresh, so a study may still be running.

    `study` defaults to the last one run. The filters `datasets`, `methods` and `metrics` take a name, a pattern with
    `*`, or a list of those. Each frame has the columns of the SQL view of its name.
    """

    def __init__(self, root: str | Path = "milpipe-results") -> None:
        self.files = CatalogFiles(location(root))

    def __repr__(self) -> str:
        return f"Catalog({str(self.files.root)!r})"

    def query(self, text: str, parameters: Sequence[Any] = ()) -> pd.DataFrame:
        """SQL over all studies. Each `?` takes one of `parameters`."""
        return sql.query(self.files, text, parameters).to_pandas()

    def runs(self) -> pd.DataFrame:
        """Each run of each study, newest first."""
        return self.query("FROM runs")

    def status(self, study: str | None = None) -> pd.DataFrame:
        """How many results of each dataset and method are done, failed and pending."""
        return pd.DataFrame(progress(self.files, study))

    def metrics(
        self, study: str | None = None, *, published: bool = False, history: bool = False, **filters: Unpack[Filters]
    ) -> pd.DataFrame:
        """What `milpipe results` prints."""
        rows = self._summary(study, filters, history)
        return pd.DataFrame(with_published(rows) if published else rows).astype({"value": float, "std": float})

    def pivot(
        self, study: str | None = None, metric: str | None = None, level: str = "bag", **filters: Unpack[Filters]
    ) -> pd.DataFrame:
        """Datasets × methods of one metric, by default the study's first."""
        grid = self._grid(study, metric, level, filters)
        return pd.DataFrame(grid.values, pd.Index(grid.datasets, name="dataset"), pd.Index(grid.methods, name="method"))

    def compare(
        self,
        study: str | None = None,
        metric: str | None = None,
        level: str = "bag",
        alpha: float = 0.05,
        **filters: Unpack[Filters],
    ) -> Comparison:
        """Mean ranks and the tests of Friedman, Nemenyi and Wilcoxon."""
        from milpipe.catalog.statistics import Comparison

        return Comparison(self._grid(study, metric, level, filters), alpha)

    def folds(self, study: str | None = None, **filters: Unpack[Filters]) -> pd.DataFrame:
        """Each fold's status, metric and provenance."""
        return self._view("folds", study, filters)

    def predictions(self, study: str | None = None, **filters: Unpack[Filters]) -> pd.DataFrame:
        """Each test bag's truth, prediction and score, under the user's id."""
        return self._view("predictions", study, filters)

    def instance_scores(self, study: str | None = None, **filters: Unpack[Filters]) -> pd.DataFrame:
        """Each test instance's score, where true instance labels exist."""
        return self._view("instance_scores", study, filters)

    def parameters(self, study: str | None = None, **filters: Unpack[Filters]) -> pd.DataFrame:
        """The parameters that each fold chose."""
        return self._view("parameters", study, filters)

    def trials(self, study: str | None = None, **filters: Unpack[Filters]) -> pd.DataFrame:
        """Each candidate of each fold's search, with its inner score."""
        return self._view("trials", study, filters)

    def timings(self, study: str | None = None, **filters: Unpack[Filters]) -> pd.DataFrame:
        """Seconds for tables, the search and the final fit."""
        return self._view("timings", study, filters)

    def curves(self, study: str | None = None, **filters: Unpack[Filters]) -> pd.DataFrame:
        """Active-learning curves, averaged over folds and repetitions."""
        return self._view("curves", study, filters)

    def mmd_tests(self, study: str | None = None, **filters: Unpack[Filters]) -> pd.DataFrame:
        """Whether shuffled bags differ from each dataset's own."""
        return self._view("mmd_tests", study, filters)

    def failures(self, study: str | None = None, **filters: Unpack[Filters]) -> pd.DataFrame:
        """Each failed fold's error and traceback."""
        return self._view("failures", study, filters)

    def report(self, output: str | Path, study: str | None = None, **filters: Unpack[Filters]) -> None:
        """Write the HTML report."""
        from milpipe.catalog.report.page import Report

        Report(self.files, study, Filter(**filters)).write(location(output))

    def compact(self) -> None:
        """Merge the files of results into as few as fit."""
        compaction.compact(self.files.root / "results")

    def merge(self, *others: str | Path) -> int:
        """Add other catalogs to this one, and return how many results were new."""
        return sum(merging.merge(CatalogFiles(location(other)), self.files) for other in others)

    def _view(self, name: str, study: str | None, filters: Filters) -> pd.DataFrame:
        cells = Filter(**filters).of_cells(self.files.current(study).cells)
        return sql.query(self.files, f"FROM {name}", cells=cells).to_pandas()

    def _summary(self, study: str | None, filters: Filters, history: bool = False) -> list[Row]:
        return Filter(**filters).of_rows(study_summary(self.files, study, history))

    def _grid(self, study: str | None, metric: str | None, level: str, filters: Filters) -> Grid:
        found = grids(self._summary(study, filters))
        for grid in found:
            if grid.level == level and metric in (None, grid.metric):
                return grid
        raise unknown_name("level and metric", f"{level} {metric}", (f"{grid.level} {grid.metric}" for grid in found))
