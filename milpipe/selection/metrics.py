"""Binary metrics, for many candidates at once. A metric that the labels leave undefined is NaN."""

from collections.abc import Callable

import numpy as np

from milpipe.selection.split import Decisions


def measure(metric: str, truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    """`metric` along the last axis of `decisions`, against the booleans `truth`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(METRICS[metric](truth, decisions))


def _counts(truth: np.ndarray, decisions: Decisions) -> tuple[np.ndarray, ...]:
    """True positives, false positives, false negatives, true negatives."""
    hits = (decisions.predicted & truth).sum(axis=-1, dtype=np.float64)
    alarms = decisions.predicted.sum(axis=-1) - hits
    return hits, alarms, truth.sum() - hits, (~truth).sum() - alarms


def _accuracy(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    return (decisions.predicted == truth).mean(axis=-1)


def _balanced_accuracy(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    tp, fp, fn, tn = _counts(truth, decisions)
    return (tp / (tp + fn) + tn / (tn + fp)) / 2


def _f1(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    tp, fp, fn, _ = _counts(truth, decisions)
    return 2 * tp / (2 * tp + fp + fn) if truth.any() else tp * np.nan


def _mcc(truth: np.ndarray, decisions: Decisions) -> np.ndarray:
    tp, fp, fn, tn = _counts(truth, decisions)
    return (tp * tn - fp * fn) / np.sqrt(np.maximum((tp + fp) * (tn + fn), 1) * (tp + fn) * (tn + fp))


def _ranked(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels by falling score, with the first and last place of each one's run of tied scores."""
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


RANKING_METRICS = ("auc", "average_precision")
"""These look at the order of the scores alone, not at the predictions."""

LOWER_IS_BETTER = ("mae", "rmse")

METRICS: dict[str, Callable[[np.ndarray, Decisions], np.ndarray]] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "auc": _auc,
    "average_precision": _average_precision,
    "f1": _f1,
    "mcc": _mcc,
}
