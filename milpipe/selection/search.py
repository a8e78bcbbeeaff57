"""Picking a candidate from its inner-fold decisions."""

import numpy as np

from milpipe.selection.metrics import LOWER_IS_BETTER, measure
from milpipe.selection.split import Decisions, Split

_TIE = 1e-12


def inner_scores(
    metric: str, truth: np.ndarray, decisions: Decisions, splits: list[Split], pooled: bool, target: str = "binary"
) -> np.ndarray:
    """Return each candidate's metric: averaged over the inner folds that define it, or once over all their bags."""
    if not pooled:
        by_fold = [measure(metric, truth[..., split.test], decisions.at(split.test), target) for split in splits]
        defined = [values for values in by_fold if not np.isnan(values).any()]
        if defined:
            return np.mean(defined, axis=0)
    validated = np.concatenate([split.test for split in splits])
    return measure(metric, truth[..., validated], decisions.at(validated), target)


def best_by(metric: str, scores: np.ndarray) -> int:
    """Return the position of the first best score. Errors have a unit, so they tie relative to their size."""
    return first_best(-scores / (scores.min() or 1.0) if metric in LOWER_IS_BETTER else scores)


def first_best(scores: np.ndarray) -> int:
    """Return the position of the first score that ties with the highest."""
    return int(np.argmax(scores >= scores.max() - _TIE))
