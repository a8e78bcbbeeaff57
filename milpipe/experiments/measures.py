"""Labels and predictions as results store them, and the metrics computed from those.

Every kind of target is stored as flat lists of numbers, bag after bag:

==========  ===============================  ==========================
Target      `truth` and `estimates`          `scores`
==========  ===============================  ==========================
binary      1 for the positive class, or 0   one per bag
multiclass  the position of the bag's class  one per bag and class
multilabel  1 or 0 per bag and label         one per bag and label
regression  the value                        the estimate
survival    the signed time, and the risk    the risk
==========  ===============================  ==========================
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from milpipe.data.options import WITHOUT_CLASSES
from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions

Row = dict[str, Any]
"""A cell, a result or a figure, by column name."""

P_VALUE = "p_value"
"""The metric of an MMD test, which describes a dataset and is never ranked with methods."""


def as_column(target: str, labels: np.ndarray) -> np.ndarray:
    """Convert labels or predictions, as `Target.encode` gives them, to their stored form."""
    return (labels.argmax(axis=0) if target == "multiclass" else labels.T.ravel()).astype(np.float64)


def from_column(target: str, column: np.ndarray, n_classes: int) -> np.ndarray:
    """Invert `as_column`. Leading axes are kept."""
    if target == "multiclass":
        return np.asarray(column[..., None, :] == np.arange(n_classes)[:, None])
    return column if target in WITHOUT_CLASSES else row_per_output(target, column, n_classes) > 0


def measure_stored(metric: str, target: str, n_classes: int, columns: Mapping[str, Any]) -> np.ndarray:
    """Compute a metric from stored `truth`, `scores` and `estimates`. The last two may have a row for each model."""
    truth, estimates = (from_column(target, np.asarray(columns[name]), n_classes) for name in ("truth", "estimates"))
    scores = row_per_output(target, np.asarray(columns["scores"]), n_classes)
    return measure(metric, truth, Decisions(scores, estimates), target)


def measure_result(result: Row, level: str) -> float:
    """Compute a fold result's metric for its bags or, at the level "instance", for their instances."""
    if level == "bag":
        return float(measure_stored(result["metric"], result["target"], len(result["classes"]), result))
    scores, (threshold,) = np.asarray(result["instance_scores"]), result.get("thresholds") or [0]
    truth = np.asarray(result["instance_is_positive"])
    return float(measure(result["metric"], truth, Decisions(scores, scores > threshold)))


def row_per_output(target: str, column: np.ndarray, n_classes: int) -> np.ndarray:
    """Return a stored column with a row for each class or label, if the target has many."""
    if target not in ("multiclass", "multilabel"):
        return column
    return column.reshape(*column.shape[:-1], -1, n_classes).swapaxes(-1, -2)
