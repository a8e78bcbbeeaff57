"""Where to cut out-of-fold scores into two classes."""

import numpy as np

from milpipe.selection.metrics import FROM_COUNTS

_TIE = 1e-12


def best_thresholds(metric: str, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each row of `scores`, the cut between two of them that is best by `metric`; of several, that nearest zero.

    `truth` is broadcast against `scores`. A metric that ignores thresholds, such as AUC, stands for balanced accuracy.
    A row with one class, or one score, gets zero.
    """
    order = np.argsort(-scores, axis=-1, kind="stable")
    ordered = np.take_along_axis(scores, order, axis=-1)
    labels = np.take_along_axis(np.broadcast_to(truth, scores.shape), order, axis=-1)
    n_bags, positives = scores.shape[-1], labels.sum(axis=-1, keepdims=True)
    hits = labels.cumsum(axis=-1, dtype=np.float64)[..., :-1]
    alarms = np.arange(1, n_bags) - hits
    with np.errstate(invalid="ignore", divide="ignore"):
        from_counts = FROM_COUNTS.get(metric, FROM_COUNTS["balanced_accuracy"])
        values = from_counts(hits, alarms, positives - hits, n_bags - positives - alarms)
    possible = (ordered[..., :-1] > ordered[..., 1:]) & (positives > 0) & (positives < n_bags)
    values = np.where(possible, values, -np.inf)
    cuts = (ordered[..., :-1] + ordered[..., 1:]) / 2
    distances = np.where(values >= values.max(axis=-1, keepdims=True) - _TIE, np.abs(cuts), np.inf)
    best = np.take_along_axis(cuts, distances.argmin(axis=-1)[..., None], axis=-1)[..., 0]
    return np.where(possible.any(axis=-1), best, 0.0)
