"""Where to cut out-of-fold scores into two classes."""

import numpy as np

from milpipe.selection.metrics import FROM_COUNTS

_TIE = 1e-12


def best_thresholds(
    metric: str, truth: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return, for each row of `scores`, the threshold that is best by `metric`.

    Of equally good thresholds, the one nearest zero wins. `truth` is broadcast against `scores`, and `weights` has one
    entry per bag. A metric that ignores thresholds, such as AUC, stands for balanced accuracy. A row with a single
    class, or a single score, gets zero.
    """
    order = np.argsort(-scores, axis=-1, kind="stable")
    ordered = np.take_along_axis(scores, order, axis=-1)
    labels = np.take_along_axis(np.broadcast_to(truth, scores.shape), order, axis=-1)
    counted = 1.0 if weights is None else weights[order]
    hits, alarms = (labels * counted).cumsum(axis=-1), (~labels * counted).cumsum(axis=-1)
    hits, alarms, positives, negatives = hits[..., :-1], alarms[..., :-1], hits[..., -1:], alarms[..., -1:]
    with np.errstate(invalid="ignore", divide="ignore"):
        from_counts = FROM_COUNTS.get(metric, FROM_COUNTS["balanced_accuracy"])
        values = from_counts(hits, alarms, positives - hits, negatives - alarms)
    possible = (ordered[..., :-1] > ordered[..., 1:]) & (positives > 0) & (negatives > 0)
    values = np.where(possible, values, -np.inf)
    cuts = (ordered[..., :-1] + ordered[..., 1:]) / 2
    distances = np.where(values >= values.max(axis=-1, keepdims=True) - _TIE, np.abs(cuts), np.inf)
    best = np.take_along_axis(cuts, distances.argmin(axis=-1)[..., None], axis=-1)[..., 0]
    return np.where(possible.any(axis=-1), best, 0.0)
