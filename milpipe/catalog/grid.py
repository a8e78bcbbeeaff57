"""One metric of a study as datasets × methods."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from milpipe.catalog.formats import active_note, entry, figure, measure_name, published_note
from milpipe.catalog.sheets import Entry, Line, Sheet, counted
from milpipe.catalog.storage.schema import P_VALUE, Row
from milpipe.selection.metrics import LOWER_IS_BETTER


class Grid:
    """`values` is NaN where there is no figure."""

    def __init__(self, rows: list[Row]) -> None:
        self.level, self.metric = rows[0]["level"], rows[0]["metric"]
        self.name = measure_name(self.level, self.metric)
        self.sign = -1 if self.metric in LOWER_IS_BETTER else 1
        self.rows = {(row["dataset"], row["method"]): row for row in rows}
        self.datasets = list(dict.fromkeys(row["dataset"] for row in rows))
        self.methods = list(dict.fromkeys(row["method"] for row in rows))
        self.values = self.matrix("value")

    def matrix(self, column: str) -> np.ndarray:
        lines = [
            [self.rows.get((dataset, method), {}).get(column) for method in self.methods] for dataset in self.datasets
        ]
        return np.array(lines, dtype=np.float64)

    @cached_property
    def present(self) -> np.ndarray:
        """The methods that have any figure."""
        return np.isfinite(self.values).any(axis=0)

    @cached_property
    def complete(self) -> np.ndarray:
        """The datasets on which all those methods have one. Only these are averaged or ranked."""
        return np.isfinite(self.values[:, self.present]).all(axis=1) & self.present.any()

    def best(self, values: np.ndarray) -> list[bool]:
        """Which are the best as printed. A lone figure is not."""
        printed = [self.sign * float(figure(value, self.metric)) for value in values]
        known = [value for value in printed if not np.isnan(value)]
        return [len(known) > 1 and value == max(known) for value in printed]

    def means(self, which: np.ndarray) -> list[Entry]:
        """Each method's mean over some datasets, with the published mean if all of them have a published figure."""
        means, published = self.values[which].mean(axis=0), self.matrix("published")[which].mean(axis=0)
        return [
            Entry("")
            if np.isnan(mean)
            else Entry(
                figure(mean, self.metric), mean, "" if np.isnan(theirs) else f"({figure(theirs, self.metric)})", best
            )
            for mean, theirs, best in zip(means, published, self.best(means), strict=True)
        ]

    def sheet(self) -> Sheet:
        body: list[Line] = []
        for dataset, values in zip(self.datasets, self.values, strict=True):
            rows = zip((self.rows.get((dataset, method)) for method in self.methods), self.best(values), strict=True)
            body.append([dataset, *(entry(row, best) if row else "" for row, best in rows)])
        n_complete = int(self.complete.sum())
        foot: list[Line] = [[f"mean of {n_complete}", *self.means(self.complete)]] if n_complete > 1 else []
        notes = published_note(self.rows.values()) + active_note(self.rows.values())
        if foot and n_complete < len(self.datasets):
            notes.append(
                f"The mean leaves out {counted(len(self.datasets) - n_complete, 'dataset')} with a figure missing."
            )
        return Sheet(["dataset", *self.methods], body, foot=foot, title=self.name, notes=notes)


def grids(rows: list[Row]) -> list[Grid]:
    """One per level and metric, bag level first."""
    by_measure = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["level"]):
        if row["metric"] != P_VALUE:
            by_measure[row["level"], row["metric"]].append(row)
    return [Grid(own) for own in by_measure.values()]


def wide_lines(pivots: list[Grid]) -> list[list[object]]:
    """A header, and a line per level, metric and dataset with a column per method."""
    methods = list(dict.fromkeys(method for grid in pivots for method in grid.methods))
    lines: list[list[object]] = [["dataset", "level", "metric", *methods]]
    for grid in pivots:
        for dataset in grid.datasets:
            values = (grid.rows.get((dataset, method), {}).get("value") for method in methods)
            lines.append([dataset, grid.level, grid.metric, *values])
    return lines
