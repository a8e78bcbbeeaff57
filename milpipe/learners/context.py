"""What a learner is given to work on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from milpipe.data.labels import class_position
from milpipe.data.targets import WITHOUT_CLASSES, Target
from milpipe.kernels.tables.geometry import Geometry
from milpipe.parameters import CLASS_WEIGHT, check_positive


@dataclass(frozen=True)
class Context:
    """Bags with their tables and training labels. `fit` builds one in memory; a sweep builds one per fold.

    `signs` is +1 or −1 for the training bags and 0 for held-out ones, whose labels no learner ever sees.
    `classes` holds the user's negative and positive label.

    For other targets, which only learners that ask for them get, the labels are in `outputs`, `signs` is 1 for every
    training bag, and `classes` names the outputs.
    """

    geometry: Geometry
    signs: np.ndarray
    classes: np.ndarray
    sample_weight: np.ndarray
    target: str = "binary"
    values: np.ndarray | None = None
    groups: np.ndarray | None = None
    label_weight: Any = None
    """The class weights that each label of a multi-label target is to get."""
    stands_for: tuple[np.ndarray, int] | None = None
    """In one class against the rest: all the classes, and the position of this one."""

    @classmethod
    def of(
        cls,
        geometry: Geometry,
        target: Target,
        truth: np.ndarray,
        groups: np.ndarray | None = None,
        sample_weight: np.ndarray | None = None,
    ) -> "Context":
        """Return the context that holds the labels of the geometry's training bags, and no others."""
        known = np.zeros(truth.shape[-1], dtype=bool)
        known[geometry.train] = True
        weights = np.ones(len(known)) if sample_weight is None else sample_weight
        has_classes = target.kind not in WITHOUT_CLASSES
        values = np.where(known, 2.0 * truth - 1, 0) if has_classes else np.where(known, truth, np.nan)
        if target.kind == "binary":
            return cls(geometry, values, target.classes, weights, groups=groups)
        return cls(geometry, known.astype(float), target.classes, weights, target.kind, np.atleast_2d(values), groups)

    @property
    def outputs(self) -> np.ndarray:
        """Of shape (outputs, bags): a row of signs for each class or label, or one of values with NaN if held out."""
        return self.signs[None] if self.values is None else self.values

    @property
    def truth(self) -> np.ndarray:
        """The labels as metrics take them. Those of held-out bags mean nothing."""
        if self.target in WITHOUT_CLASSES:
            return self.outputs[0]
        return (self.signs if self.values is None else self.values) > 0

    def output(self, position: int) -> "Context":
        """Return the binary problem of one class or label, on the same geometry."""
        if self.values is None:
            return self
        stands_for = (self.classes, position) if self.target == "multiclass" else None
        alone = Context(self.geometry, self.values[position], np.arange(2), self.sample_weight, groups=self.groups)
        return replace(alone, stands_for=stands_for).weighted(self.label_weight)

    def weighted(self, class_weight: Any) -> "Context":
        """Return this context with class weights folded into the sample weights, so that they reach any learner."""
        if class_weight is None or self.target in WITHOUT_CLASSES:
            return self
        if self.target == "multilabel":
            return replace(self, label_weight=class_weight)
        train, weights = np.flatnonzero(self.signs), self.sample_weight.copy()
        weights[train] = self.weights(train, class_weight)
        return replace(self, sample_weight=weights)

    def weights(self, train: np.ndarray, class_weight: Any) -> np.ndarray:
        """Return each training bag's sample weight times the weight of its class."""
        weights = self.sample_weight[train]
        if class_weight is None or self.target in ("multilabel", *WITHOUT_CLASSES):
            return weights
        CLASS_WEIGHT.check("class_weight", class_weight)
        own = (self.signs[train] > 0).astype(np.intp) if self.values is None else self.values[:, train].argmax(axis=0)
        if class_weight == "balanced":
            totals = np.bincount(own, weights)
            return weights * (weights.sum() / (np.count_nonzero(totals) * totals[own]))
        classes, position = self.stands_for or (self.classes, None)
        by_class = np.ones(len(classes))
        for label, weight in class_weight.items():
            check_positive(f"The weight of class {label!r}", weight)
            by_class[class_position(classes, label)] = weight
        return weights * (by_class[own] if position is None else np.where(own, by_class[position], 1.0))
