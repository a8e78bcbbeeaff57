"""A model's predictions, as tables to join with the user's own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from milpipe.data.dataset import Dataset
from milpipe.data.survival import times_and_events
from milpipe.data.targets import Target
from milpipe.errors import InputError, option
from milpipe.locations import location, replacing, storage
from milpipe.models.grouping import Grouping
from milpipe.selection.split import Decisions


@dataclass(frozen=True, eq=False)
class Predictions:
    """Predictions for the bags of a dataset.

    Bags and instances run along the last axis of each array. Scores are measured from the threshold. `unfamiliar` marks
    the bags that are unlike the training bags, and `margin` is half the width of a value's 90% interval.
    """

    dataset: Dataset
    target: Target
    decisions: Decisions
    probabilities: np.ndarray | None
    instance_scores: np.ndarray | None
    unfamiliar: np.ndarray | None = None
    margin: float | None = None

    def by_bag(self, key_instances: bool = False) -> pa.Table:
        """Return a row per bag: `bag`, `prediction`, `score`, and the further columns of this kind of target."""
        columns = {"bag": self.dataset.bags.ids.astype(str)}
        columns |= _prediction_columns(self.target, self.decisions, self.probabilities)
        if self.margin is not None:
            columns |= {"low": self.decisions.scores - self.margin, "high": self.decisions.scores + self.margin}
        if key_instances:
            for name, values in self._key_columns().items():
                columns |= _per_output(self.target, f"key_{name}", values)
        table = pa.table(columns | ({} if self.unfamiliar is None else {"unfamiliar": self.unfamiliar}))
        if not self.dataset.failed:
            return table
        names = np.insert(columns["bag"].astype(object), self._gaps(), list(self.dataset.failed))
        rows = np.insert(np.arange(len(table)), self._gaps(), -1)
        return table.take(pa.array(rows, mask=rows < 0)).set_column(0, "bag", pa.array(names))

    def with_failed_bags(self, values: np.ndarray) -> np.ndarray:
        """Return `values`, which has a row per bag, with NaN or None in the place of each that could not be made."""
        if not self.dataset.failed:
            return values
        if values.dtype.kind == "f":
            return np.insert(values, self._gaps(), np.nan, axis=0)
        return np.insert(values.astype(object), self._gaps(), np.array(None), axis=0)

    def _gaps(self) -> np.ndarray:
        """Return, for each bag that could not be made, the number of other bags before it."""
        return np.array(list(self.dataset.failed.values())) - np.arange(len(self.dataset.failed))

    def write_key_conformers(self, path: str | Path) -> None:
        """Write each molecule's highest-scoring conformer to an SDF file, with its predictions as fields."""
        if "smiles" not in self.dataset.columns or self.dataset.origins is None:
            raise InputError(f"Only bags that were made with {option('smiles')} or from an SDF file have conformers.")
        if self.target.kind == "multilabel":
            raise InputError("With many labels, each has a key conformer of its own. Fit a model for one label.")
        from milpipe.data.readers.sdf import write_sdf

        rows = [row for row in self.by_bag(key_instances=True).to_pylist() if row["bag"] not in self.dataset.failed]
        place = location(path)
        with storage(place), replacing(place) as file:
            write_sdf(self.dataset.origins[self._key_rows()[0]].tolist(), rows, file)

    def by_instance(self) -> pa.Table:
        """Return a row per instance: `bag`, `instance`, any coordinates, and `score`."""
        assert self.instance_scores is not None
        bags = self.dataset.bags
        columns = {"bag": bags.ids.astype(str)[bags.owners]} | self._instance_columns()
        return pa.table(columns | _per_output(self.target, "score", self.instance_scores))

    def _key_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row of each bag's top instance, and its score: for the predicted class, or for each label."""
        assert self.instance_scores is not None
        bags, scores = self.dataset.bags, self.instance_scores
        if self.target.kind == "multiclass":
            scores = scores[self.decisions.predicted.argmax(axis=0)[bags.owners], np.arange(bags.n_instances)]
        rows = np.array([part.argmax(axis=0) for part in bags.split(scores.T)]).T + bags.offsets[:-1]
        return rows, np.take_along_axis(scores, rows, axis=-1)

    def _key_columns(self) -> dict[str, np.ndarray]:
        """Return the columns that describe each bag's top instance."""
        rows, scores = self._key_rows()
        return {name: values[rows] for name, values in self._instance_columns().items()} | {"score": scores}

    def _instance_columns(self) -> dict[str, np.ndarray]:
        """Return the columns that identify each instance: its id, or else its position in its bag, and coordinates.

        Where instances of a bag share an id, as the tiles of one slide do, `position` counts from 0 among those.
        """
        data, bags = self.dataset, self.dataset.bags
        positions = np.arange(bags.n_instances) - bags.offsets[bags.owners]
        places = {"instance": positions}
        if data.instance_ids is not None:
            ids = np.asarray(data.instance_ids).astype(str)
            positions = _earlier_repeats(bags.owners * len(ids) + pa.array(ids).dictionary_encode().indices.to_numpy())
            places = {"instance": ids} | ({"position": positions} if positions.any() else {})
        if data.coordinates is not None:
            names = data.columns.get("coordinates", ())
            if len(names) != data.coordinates.shape[1] or {"bag", "score", *places} & set(names):
                names = tuple(f"coordinate{axis + 1}" for axis in range(data.coordinates.shape[1]))
            places |= dict(zip(names, data.coordinates.T, strict=True))
        return places


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """The predictions behind the estimate of `fit`. Each comes from a model that saw neither the bag nor its group.

    Bags run along the last axis of each array, in the order of the data. Scores are measured from the threshold.

    Attributes
    ----------
    target : Target
    ids, folds : arrays of shape (n_bags,)
        Each bag's id, and the number of the outer fold that tested it.
    groups : array of shape (n_bags,) or None
        What shared a fold: the groups, joined wherever they hold identical bags.
    truth : array
        The labels, as `Target.encode` gives them.
    decisions : Decisions
    probabilities : array or None
        None for regression and survival.
    is_pooled : bool
        Whether the metrics are computed on all folds together, and not averaged over them.
    """

    target: Target
    ids: np.ndarray
    folds: np.ndarray
    groups: np.ndarray | None
    truth: np.ndarray
    decisions: Decisions
    probabilities: np.ndarray | None
    is_pooled: bool

    def table(self) -> pa.Table:
        """Return a row per bag: `bag`, `fold`, `truth`, and the columns that `milpipe predict` writes.

        For survival, `truth` is the time, and a column `event` follows it.
        """
        columns = {"bag": self.ids.astype(str), "fold": self.folds, "truth": _labels(self.target, self.truth)}
        if self.target.kind == "survival":
            columns["truth"], columns["event"] = times_and_events(self.truth)
        return pa.table(columns | _prediction_columns(self.target, self.decisions, self.probabilities))


def table_of_groups(
    column: str, groups: Grouping, of_bags: Predictions, decisions: Decisions, probabilities: np.ndarray | None
) -> pa.Table:
    """Return a row per group: its name under `column`, its prediction, `n_bags`, and whether one is `unfamiliar`."""
    columns = _prediction_columns(of_bags.target, decisions, probabilities) | {"n_bags": groups.sizes}
    if of_bags.unfamiliar is not None:
        columns["unfamiliar"] = np.bincount(groups.codes, of_bags.unfamiliar) > 0
    return pa.table({"group" if column in columns else column: groups.names.astype(str)} | columns)


def _prediction_columns(target: Target, decisions: Decisions, probabilities: np.ndarray | None) -> dict[str, Any]:
    scores, predicted = decisions
    columns = {"prediction": _labels(target, predicted), "score": np.atleast_2d(scores).max(axis=0)}
    if target.kind == "multilabel":
        columns |= _per_output(target, "prediction", target.decode(predicted).T) | _per_output(target, "score", scores)
    elif probabilities is not None:
        columns["probability"] = np.atleast_2d(probabilities).max(axis=0)
    if probabilities is not None and scores.ndim == 2:
        columns |= _per_output(target, "probability", probabilities)
    return columns


def _labels(target: Target, encoded: np.ndarray) -> Any:
    """Return a cell for each bag: its class, its value, or the names of its labels joined by semicolons."""
    if target.kind == "multilabel":
        return [";".join(target.classes[present].astype(str)) for present in encoded.T]
    return target.decode(encoded)


def _per_output(target: Target, name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """Return one column, or one for each class or label."""
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{label}": row for label, row in zip(target.classes.tolist(), values, strict=True)}


def _earlier_repeats(keys: np.ndarray) -> np.ndarray:
    """Return, for each entry, the number of equal entries before it."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts
