"""What is to be predicted: one of two classes, one of many, a set of labels, a number, or a survival time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from milpipe.data.dataset import Dataset
from milpipe.data.labels import class_position, one_label_each, positive_position, two_classes
from milpipe.data.options import WITHOUT_CLASSES
from milpipe.data.roles import words
from milpipe.data.survival import are_outcomes, signed_times, times_and_events
from milpipe.errors import InputError, listing, option

LARGEST_VALUE = 1e100  # so that sums of squares stay finite


@dataclass(frozen=True, eq=False)
class Target:
    """Translates the user's labels to `truth` and back.

    `truth` has bags along its last axis. It says whether each bag is positive (binary), has a row of such booleans for
    each class or label (multiclass, multilabel), or holds the values (regression) or the signed times (survival).

    `classes` is the negative and the positive label, the sorted classes, the names of the labels, or empty.
    `marks` is how a multi-label table spells absent and present.
    """

    kind: str
    classes: np.ndarray
    marks: np.ndarray | None = None

    def __str__(self) -> str:
        if self.kind == "binary":
            return f"positive class {self.classes.tolist()[1]!r}"
        counted = {"multiclass": "classes", "multilabel": "labels"}.get(self.kind)
        return f"{len(self.classes)} {counted}" if counted else self.kind

    @classmethod
    def of_dataset(cls, dataset: Dataset, spelling: str = "{}") -> Self:
        """Return the target that a dataset names, or else the only one that its labels can mean."""
        y, n_bags, kind = np.asarray(dataset.outcomes()), len(dataset.bags), dataset.target
        kind = "survival" if are_outcomes(y) else kind or _inferred_kind(y, dataset.columns.get("label", ()))
        if (y.ndim == 2) != (kind == "multilabel"):
            found = f"{y.shape[1]} label columns" if y.ndim == 2 else "one label column"
            raise InputError(f"A {kind} target cannot have {found}. Choose with {option('label')}.")
        if dataset.positive is not None and kind in ("multiclass", *WITHOUT_CLASSES):
            raise InputError(
                f"{option('positive')} needs two classes, but the labels are {listing(np.unique(y), most=6)}."
            )
        if kind in WITHOUT_CLASSES:
            return cls(kind, np.empty(0))
        target = cls.of_classes(y, n_bags, dataset.positive, option("positive"), kind)
        if kind == "multilabel":
            names = dataset.label_names or [f"label{number}" for number in range(1, y.shape[1] + 1)]
            return cls(kind, np.array(names), target.marks)
        return target

    @classmethod
    def of_classes(cls, y: Any, n_bags: int, positive: Any, ask_for: str | None, kind: str | None = None) -> Self:
        """Return the target of a classifier. `positive` and `ask_for` are as for `positive_position`."""
        _refuse_outcomes(y)
        if np.ndim(y) == 2 and len(y) == n_bags and np.shape(y)[1] > 1:
            marks = np.unique(one_label_each(np.ravel(y), np.size(y)))
            if len(marks) != 2:
                raise InputError(
                    f"Several label columns must each say yes or no, spelt alike; these hold {listing(marks, most=6)}. "
                    "For classes or numbers, choose one column."
                )
            present = positive_position(marks, positive, ask_for or "pos_label")
            return cls("multilabel", np.arange(np.shape(y)[1]), marks[[1 - present, present]])
        classes = np.unique(one_label_each(y, n_bags))
        if len(classes) > 2 and kind != "binary":
            if kind is None and _has_fractions(classes):
                raise InputError("The labels are real numbers. Use a regressor, such as KernelSVR.")
            if positive is not None:
                raise InputError(f"A positive class needs two classes; there are {len(classes)}.")
            return cls("multiclass", classes)
        classes = two_classes(y, n_bags)
        if kind == "multiclass":
            return cls(kind, classes)
        position = positive_position(classes, positive, ask_for)
        return cls("binary", classes[[1 - position, position]])

    def encode(self, y: Any, n_bags: int) -> np.ndarray:
        """Return `truth` for the labels `y`, which need not be those that this target was made from."""
        if self.kind == "survival":
            return signed_times(y, n_bags)
        _refuse_outcomes(y)
        if self.kind == "regression":
            return _numbers(one_label_each(y, n_bags))
        if self.marks is not None:
            if np.shape(y) != (n_bags, len(self.classes)):
                raise InputError(f"Expected {len(self.classes)} labels for each bag: {listing(self.classes)}.")
            return _positions(np.asarray(y), self.marks).T == 1
        positions = _positions(one_label_each(y, n_bags), self.classes)
        return positions == (1 if self.kind == "binary" else np.arange(len(self.classes))[:, None])

    def decode(self, predicted: np.ndarray) -> np.ndarray:
        """Return the user's labels, a row per bag, from an array laid out like `truth`."""
        if self.kind in WITHOUT_CLASSES:
            return predicted
        if self.marks is not None:
            return self.marks[predicted.T.astype(np.intp)]
        return self.classes[predicted.astype(np.intp) if self.kind == "binary" else predicted.argmax(axis=0)]


def instance_truth(target: Target, instance_y: np.ndarray | None) -> np.ndarray | None:
    """Return which instances are positive, for a binary target. Their labels are those of the bags, or like 0 and 1."""
    if instance_y is None or target.kind != "binary":
        return None
    try:
        return _positions(instance_y, target.classes) == 1
    except InputError:
        own = np.unique(instance_y)
        if len(own) != 2:
            raise InputError(f"Instance labels must be binary; they are {own[:5].tolist()}.") from None
        return instance_y == own[positive_position(own, None, "instance labels spelt like the bag labels")]


def check_class_weight(target: Target, class_weight: Any) -> None:
    """Raise `InputError` if the weights name a class that does not exist. Each of many labels has classes 0 and 1."""
    for label in class_weight if isinstance(class_weight, dict) and target.kind not in WITHOUT_CLASSES else ():
        class_position(np.arange(2) if target.kind == "multilabel" else target.classes, label)


def check_events(target: Target, truth: np.ndarray) -> None:
    """Raise `InputError` if survival times to train on are all censored."""
    if target.kind == "survival" and not times_and_events(truth)[1].any():
        raise InputError("Every survival time is censored, so there is no event to learn from.")


def _refuse_outcomes(y: Any) -> None:
    if are_outcomes(y):
        raise InputError("The labels are survival times, which need a survival estimator such as KernelCox.")


def _inferred_kind(y: np.ndarray, columns: tuple[str, ...]) -> str:
    if y.ndim == 2:
        return "multilabel"
    values = np.unique(one_label_each(y, len(y)))
    if len(values) <= 2:
        return "binary"
    if _has_fractions(values):
        return "regression"
    if y.dtype.kind not in "iuf" or any(words(name) in ("class", "bag class") for name in columns):
        return "multiclass"
    raise InputError(
        f"The labels are {len(values):,} whole numbers from {values[0]:g} to {values[-1]:g}. Are they classes or "
        f"quantities? Set {option('target')} to multiclass or regression."
    )


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((values != np.round(values)).any())


def _positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    distinct, which = np.unique(labels, return_inverse=True)
    known = {label: position for position, label in enumerate(classes.tolist())}
    found = [known[label] if label in known else class_position(classes, label) for label in distinct.tolist()]
    return np.array(found)[which].reshape(labels.shape)


def _numbers(labels: np.ndarray) -> np.ndarray:
    try:
        values = labels.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Regression needs a number for each bag: {error}.") from None
    if not (fine := np.abs(values) < LARGEST_VALUE).all():
        raise InputError(f"The target of bag {np.argmin(fine)} (counting from 0) is {values[np.argmin(fine)]:g}.")
    return values
