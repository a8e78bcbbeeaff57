"""Metrics, for many candidates at once. A metric that the labels leave undefined is NaN."""

from collections.abc import Callable
from functools import partial

import numpy as np

from milpipe.selection.concordance import c_index
from milpipe.selection.split import Decisions

Metric = Callable[[np.ndarray, Decisions], np.ndarray]


def measure(metric: str, truth: np.ndarray, decisions: Decisions, target: str = "binary") -> np.ndarray:
    """Compute `metric` along the last axis of `decisions`, against `truth` as `Target.encode` gives it.

    For many classes or labels it is the mean of the binary metric over those that define it, except that exclusive
    classes have their own accuracy, balanced accuracy and MCC.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(METRICS_OF[target][metric](truth, decisions))


def _counts(truth: np.ndarray, decisions: Decisions) -> tuple[np.ndarray, ...]:
    """Count true positives, false positives, false negatives and true negatives."""
    hits = (decisions.predicted & truth).sum(axis=-1, dtype=np.float64)
    alarms = decisions.predicted.sum(axis=-1) - hits
    return hits, alarms, truth.sum(axis=-1) - hits, (~truth).sum(axis=-1) - alarms


FROM_COUNTS: dict[str, Callable[..., np.ndarray]] = {
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    "f1": lambda tp, fp, fn, tn: np.where(tp + fn > 0, 2 * tp / (2 * tp + fp + fn), np.nan),
    "mcc": lambda tp, fp, fn, tn: (
        (tp * tn - fp * fn) / np.sqrt(np.maximum((tp + fp) * (tn + fn), 1) * (tp + fn) * (tn + fp))
    ),
}


def _by_counts(name: str, truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    return FROM_COUNTS[name](*_counts(truth, decisions))


def _ranked(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the labels by falling score, with the first and last place of each one's run of tied scores."""
    order = np.argsort(-scores, axis=-1)
    ordered, places = np.take_along_axis(scores, order, axis=-1), np.arange(len(truth))
    first = np.maximum.accumulate(np.where(ordered != np.roll(ordered, 1, axis=-1), places, 0), axis=-1)
    ends = np.where(ordered != np.roll(ordered, -1, axis=-1), places, places[-1])
    return truth[order], first, np.minimum.accumulate(ends[..., ::-1], axis=-1)[..., ::-1]


def _auc(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    labels, first, last = _ranked(truth, decisions.scores)
    positives = truth.sum()
    negatives_above = (labels * (first + last)).sum(axis=-1) / 2 - positives * (positives - 1) / 2
    return 1 - negatives_above / (positives * (len(truth) - positives))


def _average_precision(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    labels, _, last = _ranked(truth, decisions.scores)
    precision = np.take_along_axis(labels.cumsum(axis=-1), last, axis=-1) / (last + 1)
    return (labels * precision).sum(axis=-1) / truth.sum()


def _defined_mean(values: np.ndarray) -> np.ndarray:
    """Return the mean along the last axis of the values that are not NaN."""
    return np.nansum(values, axis=-1) / (~np.isnan(values)).sum(axis=-1)


def _macro(metric: Metric, truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    by_output = [metric(row, Decisions(*(part[..., at, :] for part in decisions))) for at, row in enumerate(truth)]
    return _defined_mean(np.stack(by_output, axis=-1))


def _class_accuracy(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    return _counts(truth, decisions)[0].sum(axis=-1) / truth.shape[-1]


def _mean_recall(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    return _defined_mean(_counts(truth, decisions)[0] / truth.sum(axis=-1))


def _class_mcc(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    """Return Gorodkin's correlation between the one-hot rows."""
    tp, fp, fn, tn = _counts(truth, decisions)
    variances = np.maximum(((tp + fp) * (tn + fn)).sum(axis=-1), 1) * ((tp + fn) * (tn + fp)).sum(axis=-1)
    return (tp * tn - fp * fn).sum(axis=-1) / np.sqrt(variances)


def _squared_error(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    return ((decisions.predicted - truth) ** 2).mean(axis=-1)


RANKING_METRICS = ("auc", "average_precision", "c_index")
"""These look at the order of the scores alone, not at the predictions."""

LOWER_IS_BETTER = ("mae", "rmse")

METRICS: dict[str, Metric] = {
    "accuracy": lambda truth, decisions: (decisions.predicted == truth).mean(axis=-1),
    "balanced_accuracy": partial(_by_counts, "balanced_accuracy"),
    "auc": _auc,
    "average_precision": _average_precision,
    "f1": partial(_by_counts, "f1"),
    "mcc": partial(_by_counts, "mcc"),
}
"""Those of a binary target."""

_MACRO: dict[str, Metric] = {name: partial(_macro, metric) for name, metric in METRICS.items()}
METRICS_OF: dict[str, dict[str, Metric]] = {
    "binary": METRICS,
    "multiclass": _MACRO | {"accuracy": _class_accuracy, "balanced_accuracy": _mean_recall, "mcc": _class_mcc},
    "multilabel": _MACRO,
    "regression": {
        "r2": lambda truth, decisions: (
            1 - _squared_error(truth, decisions) / (truth.var() if np.ptp(truth) else np.nan)
        ),
        "mae": lambda truth, decisions: np.abs(decisions.predicted - truth).mean(axis=-1),
        "rmse": lambda truth, decisions: np.sqrt(_squared_error(truth, decisions)),
    },
    "survival": {"c_index": lambda truth, decisions: c_index(truth, decisions.scores)},
}
