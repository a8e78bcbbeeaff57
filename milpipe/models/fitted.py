"""A trained model with all that it needs to read new data."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from milpipe.data.dataset import Dataset
from milpipe.data.layout import Layout
from milpipe.data.readers.files import naming, require
from milpipe.data.scaling import BagScaler
from milpipe.data.select import select_labels
from milpipe.data.targets import Target
from milpipe.errors import InputError, listing, option
from milpipe.learners.base import Model
from milpipe.learners.meta.calibration import CalibratedModel, Calibration, probability_columns
from milpipe.learners.meta.external import ExternalModel
from milpipe.locations import location, replacing, storage
from milpipe.models.file.allowed import trusted
from milpipe.models.file.archive import HEAD_BYTES, check_head, from_bytes, to_bytes
from milpipe.models.predictions import Predictions
from milpipe.models.reading import new_data
from milpipe.models.scoring import REPORTED, Estimate, Score, with_intervals
from milpipe.parameters import check_whole_number
from milpipe.selection.protocol import metrics_of_target
from milpipe.selection.split import Decisions

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A trained model, as `fit_model` returns it and `load_model` reads it.

    Its methods take a path, a data frame, a `Dataset`, or bare bags, and the options of `read_bags`. Features are
    matched by name where both sides have names.

    Attributes
    ----------
    method : str
    params : dict
        What the search chose, by `metric`.
    estimate : dict of Estimate
        By metric, from bags that took no part in the tuning. Empty if none was asked for.
    target : Target
        Its `kind`, and its `classes`: the negative and the positive one, the sorted classes, or the labels' names.
    threshold : array or None
        The tuned threshold, which scores have had subtracted.
    """

    method: str
    params: dict[str, Any]
    metric: str
    estimate: dict[str, Estimate]
    target: Target
    layout: Layout
    scaler: BagScaler | None
    model: Model
    threshold: np.ndarray | None
    calibration: Calibration | None
    trust: tuple[str, ...]

    def __repr__(self) -> str:
        return f"FittedModel({self.method}, {self.target.kind}, {self.layout.n_features} features)"

    def account(self) -> str:
        """Describe what `auto` chose, or a tree or rules under the features' names. Other methods give ""."""
        from milpipe.learners.classics.trees.base import account_by_class  # predicting should not wait for the trees

        if isinstance(self.model, CalibratedModel) or self.target.kind == "regression":
            return str(self.model.account(self.layout.features)) if hasattr(self.model, "account") else ""
        return account_by_class(self.model, self.target, self.layout.features)

    def save(self, path: str | Path) -> None:
        """Write the model file, whole or not at all."""
        content = to_bytes(self, self.trust)
        place = location(path)
        with storage(place), replacing(place) as file:
            file.write(content)

    def predict(self, data: Any, **reading: Any) -> np.ndarray:
        """Return a label, a row of labels, or a value for each bag."""
        return self.target.decode(self.predictions(data, **reading).decisions.predicted)

    def predict_proba(self, data: Any, **reading: Any) -> np.ndarray:
        """Return probabilities with a row per bag, and a column for each class in sorted order, or for each label."""
        probabilities = self.predictions(data, **reading).probabilities
        if probabilities is None:
            raise InputError("A regression model has no probabilities.")
        return probability_columns(probabilities, self.target.classes)

    def bag_table(self, data: Any, key_instances: bool = False, **reading: Any) -> pa.Table:
        """Return a table with each bag's id, prediction, score and probability, as `milpipe predict` writes it."""
        return self.predictions(data, key_instances, **reading).by_bag(key_instances)

    def instance_table(self, data: Any, **reading: Any) -> pa.Table:
        """Return a table with each instance's bag, id, coordinates and score."""
        return self.predictions(data, True, **reading).by_instance()

    def predictions(self, data: Any, instances: bool = False, **reading: Any) -> Predictions:
        """Predict every bag, labelled or not, and with `instances` score every instance too."""
        return self._predicted(new_data(data, reading, self.layout, labelled=False), instances)

    def score(
        self, data: Any, metrics: Sequence[str] = (), *, resamples: int = 1000, seed: int = 0, **reading: Any
    ) -> dict[str, Score]:
        """Return metrics on the labelled bags, with 95% intervals from resampling their groups, or else the bags.

        Where the data has a train/test split, only its test bags count.
        """
        check_whole_number("resamples", resamples, least=0)
        check_whole_number("seed", seed, least=0)
        kind = self.target.kind
        metrics = metrics_of_target(metrics or list(dict.fromkeys([self.metric, *REPORTED[kind]])), kind)
        dataset = self._with_its_labels(new_data(data, reading, self.layout, labelled=True))
        counted = np.flatnonzero(dataset.split == "test") if dataset.split is not None else np.empty(0, int)
        if len(counted):
            log.info("Only the %s bags marked as test count.", f"{len(counted):,}")
        else:
            counted = np.arange(len(dataset.bags))
        truth = self.target.encode(dataset.y, len(dataset.bags))[..., counted]
        groups = None if dataset.groups is None else dataset.groups[counted]
        if groups is None and self.layout.columns.get("group"):
            log.warning("The training data had groups and this has none, so the intervals may be too narrow.")
        units = "bags" if groups is None else f"{len(np.unique(groups)):,} groups"
        log.info("%s bags. The 95%% intervals come from resampling the %s.", f"{len(counted):,}", units)
        decisions = self._predicted(dataset, False).decisions.at(counted)
        return with_intervals(metrics, kind, truth, decisions, groups, resamples, seed)

    def _with_its_labels(self, dataset: Dataset) -> Dataset:
        """Keep, of many label columns, those that the model was trained on, in its order."""
        if dataset.y is None and (names := self.layout.columns.get("label")):
            raise InputError(
                f"The data has no labels in {listing(names)}. Name their column with {option('label')}, or their "
                f"table with {option('labels')}."
            )
        if np.ndim(dataset.require_labels()) == 1:
            return dataset
        if self.target.kind != "multilabel":
            return select_labels(dataset, self.layout.columns.get("label") or ("label",))
        return select_labels(dataset, tuple(self.target.classes.tolist())) if dataset.label_names else dataset

    def _predicted(self, dataset: Dataset, instances: bool) -> Predictions:
        bags = dataset.bags if self.scaler is None else self.scaler.transform(dataset.bags)
        if isinstance(self.model, ExternalModel):  # its own `predict` has the last word
            decisions = self.model.decide(bags)
        else:
            decisions = Decisions.of(self.target.kind, self.model.bag_scores(bags))
        if not np.isfinite(decisions.scores).all():
            bad = np.flatnonzero(~np.isfinite(np.atleast_2d(decisions.scores)).all(axis=0))[0]
            raise InputError(f"Bag '{bags.ids[bad]}' has no finite score: its features are far out of range.")
        probabilities = None if self.calibration is None else self.calibration.probabilities(decisions.scores)
        instance_scores = self.model.instance_scores(bags) if instances else None
        if instances and instance_scores is None:
            raise InputError(f"{self.method} does not score instances.")
        if self.threshold is not None:
            cut = np.asarray(self.threshold)[..., None]
            decisions = Decisions.at_zero(decisions.scores - cut)
            instance_scores = None if instance_scores is None else instance_scores - cut
        return Predictions(dataset, self.target, decisions, probabilities, instance_scores)


def load_model(path: str | Path, trust: Collection[str] = ()) -> FittedModel:
    """Read a model file. `trust` lists the dotted paths of any classes of your own that it holds."""
    place, trust = location(path), trusted(trust)
    with storage(place):
        require(place)
    with storage(place), naming(path):
        if place.is_dir():
            raise InputError("It is a folder, not a milpipe model.")
        with place.open("rb") as file:
            check_head(file.read(HEAD_BYTES))  # before reading what may be a huge dataset
        found = from_bytes(place.read_bytes(), trust)
        if not isinstance(found, FittedModel):
            raise InputError("It holds no model that `milpipe fit` made.")
    return replace(found, trust=trust)  # a file has no say in what is trusted
