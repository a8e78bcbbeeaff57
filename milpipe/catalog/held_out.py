"""Stored results as held-out predictions, the form that intervals, tests and the report's pictures take."""

import json
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from milpipe.catalog.arrays import Ragged, group_numbers, groups
from milpipe.catalog.storage.files import CatalogFiles
from milpipe.experiments.measures import from_column, row_per_output
from milpipe.selection.intervals import HeldOut
from milpipe.selection.split import Decisions

BAG_COLUMNS = ("target", "classes", "bag_ids", "bag_groups", "truth", "scores", "estimates")
_INSTANCE_COLUMNS = ("bag_ids", "bag_groups", "bag_sizes", "thresholds", "instance_is_positive", "instance_scores")


class BagPredictions(NamedTuple):
    """One method's held-out predictions, with the id of each one's bag and the names of the classes or labels."""

    held_out: HeldOut
    ids: np.ndarray
    classes: list[str]


class StoredPredictions:
    """The predictions of some cells. Columns that the cells lack are read from the catalog when first needed."""

    def __init__(self, catalog: CatalogFiles, cells: pa.Table) -> None:
        self._catalog, self._cells = catalog, cells
        self._tables: dict[tuple[str, ...], pa.Table] = {}

    def of_bags(self, dataset: str, metric: str, methods: list[str]) -> dict[str, BagPredictions]:
        """Return the predictions of these methods, which must be finished, when tuned for `metric`."""
        found = {}
        for method, folds in self._folds(dataset, metric, methods, BAG_COLUMNS).items():
            target, classes = folds["target"][0].as_py(), [name or "other" for name in folds["classes"][0].as_py()]
            truth, scores, estimates = (Ragged.of(folds[name]).values for name in ("truth", "scores", "estimates"))
            truth, estimates = (from_column(target, column, len(classes)) for column in (truth, estimates))
            decisions = Decisions(row_per_output(target, scores, len(classes)), estimates)
            ids = Ragged.of(folds["bag_ids"]).values.astype(str)
            found[method] = BagPredictions(HeldOut(target, truth, decisions, *_origins(folds)), ids, classes)
        return found

    def held_out(self, dataset: str, level: str, metric: str, methods: list[str]) -> dict[str, HeldOut]:
        """Return these methods' predictions for bags or, at the level "instance", for the bags' instances."""
        if level == "bag":
            return {method: own.held_out for method, own in self.of_bags(dataset, metric, methods).items()}
        found = {}
        for method, folds in self._folds(dataset, metric, methods, _INSTANCE_COLUMNS).items():
            truth, scores, sizes = (
                Ragged.of(folds[name]).values for name in ("instance_is_positive", "instance_scores", "bag_sizes")
            )
            owners, numbers, passes = _origins(folds)
            owners, numbers = np.repeat(owners, sizes), np.repeat(numbers, sizes)
            passes = None if passes is None else np.repeat(passes, sizes)
            thresholds = np.nan_to_num(pc.list_element(folds["thresholds"], 0).to_numpy())[numbers]
            found[method] = HeldOut("binary", truth, Decisions(scores, scores > thresholds), owners, numbers, passes)
        return found

    @cached_property
    def _positions(self) -> dict[tuple[str, ...], np.ndarray]:
        """The cells of each dataset, metric and method, by repetition, repeat and fold."""
        names, cells = ("dataset", "metric", "method"), self._cells
        places = np.array([cells[name].fill_null(0).to_numpy() for name in ("fold", "repeat", "repetition")])
        return {
            tuple(cells[name][own[0]].as_py() for name in names): own[np.lexsort(places[:, own])]
            for own in groups(cells, names)
        }

    def _folds(self, dataset: str, metric: str, methods: list[str], columns: tuple[str, ...]) -> dict[str, pa.Table]:
        """Return each method's results. If any has no record of its groups, none keeps its own, so that they pair."""
        if columns not in self._tables:
            wanted, table = ["protocol", "repeat", "repetition"], self._cells
            if not set(columns) <= set(table.column_names):
                table = self._catalog.joined(table.select(["key", *wanted]), columns)
            self._tables[columns] = table.select([*wanted, *columns]).combine_chunks()
        found = {method: self._tables[columns].take(self._positions[dataset, metric, method]) for method in methods}
        if any(folds["bag_groups"].null_count for folds in found.values()):
            return {method: folds.drop("bag_groups") for method, folds in found.items()}
        return found


def _origins(folds: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return each test bag's group or else its id, the number of its fold and, if pooled, that of its pass."""
    owners = Ragged.of(folds["bag_groups" if "bag_groups" in folds.column_names else "bag_ids"])
    numbers = np.repeat(np.arange(len(folds)), np.diff(owners.bounds))
    is_pooled = json.loads(folds["protocol"][0].as_py())["aggregate"] == "pooled"
    passes = group_numbers(folds, ("repeat", "repetition"))[numbers] if is_pooled else None
    return owners.values.astype(str), numbers, passes
