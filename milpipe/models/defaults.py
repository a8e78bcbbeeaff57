"""The settings of `fit` that depend on the labels, where the user has not given them."""

import logging
from typing import Any

import numpy as np

from milpipe.data.targets import WITHOUT_CLASSES
from milpipe.errors import InputError, option
from milpipe.experiments.method import StudyMethod
from milpipe.experiments.probabilities import is_class_weighted
from milpipe.selection.metrics import RANKING_METRICS, measure
from milpipe.selection.protocol import Protocol, metrics_of_target
from milpipe.selection.split import Decisions

log = logging.getLogger(__name__)

_USUAL_METRICS = {
    "binary": ("accuracy", "balanced_accuracy", "f1", "auc"),
    "multiclass": ("accuracy", "balanced_accuracy", "f1", "auc"),
    "multilabel": ("f1", "accuracy", "auc"),
    "regression": ("r2", "mae", "rmse"),
    "survival": ("c_index",),
}
_RARE_RATIO = 4  # of two classes, one that is outnumbered by more than this holds under a fifth of the bags
_FEWEST_VALUES = 5  # in a test fold, for an R² of its own


def has_rare_class(target: str, truth: np.ndarray) -> bool:
    """Return whether the largest class has over four times as many bags as the smallest."""
    if target not in ("binary", "multiclass"):
        return False
    counts = np.bincount(truth if target == "binary" else truth.argmax(axis=0))
    return bool(_RARE_RATIO * counts[counts > 0].min() < counts.max())


def reported_metrics(tuned_for: str, target: str, truth: np.ndarray) -> list[str]:
    """Return the metrics that `fit` and `score` print. A rare class adds average precision."""
    for_rare = ["average_precision"] if has_rare_class(target, truth) else []
    return list(dict.fromkeys([tuned_for, *_USUAL_METRICS[target], *for_rare]))


def with_metric_and_threshold(protocol: Protocol, method: StudyMethod, target: str, truth: np.ndarray) -> Protocol:
    """Return the protocol with the one metric to tune for, and a threshold to suit. `truth` is the training bags'."""
    if protocol.class_weight and target in WITHOUT_CLASSES:
        raise InputError(f"A {target} target has no classes to weight.")
    if protocol.threshold == "tuned" and target in ("multiclass", *WITHOUT_CLASSES):
        raise InputError(f"A {target} target has no threshold to tune.")
    is_rare, is_given = has_rare_class(target, truth), "metrics" in protocol.model_fields_set
    is_weighted = is_class_weighted(protocol, method)
    balances = (is_rare or protocol.class_weight) and target != "multilabel"
    default = "balanced_accuracy" if balances else _USUAL_METRICS[target][0]
    metric, *others = metrics_of_target(protocol.metrics if is_given else [default], target)
    if others:
        raise InputError("A model is tuned for one metric. `milpipe score` measures any number.")
    if is_rare and not is_given:
        message = "One class is rare, so the model is tuned for balanced accuracy. %s tunes for plain accuracy."
        log.info(message, option("metric", "accuracy"))

    changes: dict[str, Any] = {"metrics": (metric,)}
    favours_rare = is_rare and metric != "accuracy" and not is_weighted
    if protocol.threshold == "auto" and method.takes_metric(target):
        changes["threshold"] = "auto" if is_given or favours_rare else "zero"  # it then predicts the likeliest class
    elif protocol.threshold == "auto" and (favours_rare or metric in RANKING_METRICS):
        changes["threshold"] = "tuned"  # or the predictions would be left to chance
    return protocol.model_copy(update=changes)


def with_aggregate(protocol: Protocol, target: str, truth: np.ndarray, tests: list[np.ndarray]) -> Protocol:
    """Return the protocol with pooled figures if one of the test folds at `tests` cannot have figures of its own."""

    def is_measurable(labels: np.ndarray) -> bool:
        if target == "regression":
            return len(labels) >= _FEWEST_VALUES and bool(np.ptp(labels))
        if target == "survival":
            return not np.isnan(measure("c_index", labels, Decisions.of(target, labels), target))
        return not np.isnan(measure("auc", labels, Decisions.at_zero(labels - 0.5), target))

    if "aggregate" in protocol.model_fields_set or len(tests) < 2 or all(is_measurable(truth[..., t]) for t in tests):
        return protocol
    log.info("A test fold is too small or lacks a class, so each metric is computed once, on all folds together.")
    return protocol.model_copy(update={"aggregate": "pooled"})
