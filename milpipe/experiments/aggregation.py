"""From the figures of folds to one figure, for `fit` and for studies.

A figure is the mean over the folds, and is undefined if any of theirs is. A pooled figure is computed once from the
predictions of all folds.
"""

from collections.abc import Sequence

import numpy as np

from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions


def means_and_deviations(values: np.ndarray, owners: np.ndarray, n_owners: int) -> np.ndarray:
    """Return a row for each owner, with the mean and the sample standard deviation of its values.

    Examples
    --------
    >>> means_and_deviations(np.array([1, 2, 3, 5, np.nan, 5]), np.array([0, 0, 0, 1, 1, 2]), 3).tolist()
    [[2.0, 1.0], [nan, nan], [5.0, nan]]
    """
    counts = np.bincount(owners, minlength=n_owners)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.bincount(owners, values, n_owners) / counts
        variances = np.bincount(owners, (values - means[owners]) ** 2, n_owners) / (counts - 1)
        return np.column_stack([means, np.where(counts > 1, np.sqrt(variances), np.nan)])


def over_folds(
    metric: str, target: str, folds: Sequence[tuple[np.ndarray, Decisions]], aggregate: str
) -> tuple[float, float]:
    """Return a metric and its standard deviation, given the labels and decisions of each fold's test bags."""
    if aggregate == "pooled":
        truth, *joined = (np.concatenate(own, axis=-1) for own in zip(*((y, *made) for y, made in folds), strict=True))
        folds = [(truth, Decisions(*joined))]
    values = np.array([measure(metric, truth, decisions, target) for truth, decisions in folds])
    mean, deviation = means_and_deviations(values, np.zeros(len(values), np.intp), 1)[0].tolist()
    return mean, deviation
