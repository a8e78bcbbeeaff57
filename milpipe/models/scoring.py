"""How good a model is: by cross-validation, and on labelled data with bootstrap intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions

LEVEL = 0.95
REPORTED = {
    "binary": ("accuracy", "balanced_accuracy", "f1", "auc"),
    "multiclass": ("accuracy", "balanced_accuracy", "f1", "auc"),
    "multilabel": ("f1", "accuracy", "auc"),
    "regression": ("r2", "mae", "rmse"),
}
"""What `fit` and `score` print. The first is what `fit` tunes for, unless told otherwise."""


class Estimate(NamedTuple):
    """A metric over held-out folds, with the standard deviation between them. NaN where undefined."""

    value: float
    std: float


class Score(NamedTuple):
    """A metric with its bootstrap interval. NaN where undefined."""

    value: float
    low: float
    high: float


def over_folds(metric: str, target: str, folds: Sequence[tuple[np.ndarray, Decisions]]) -> Estimate:
    """The mean over the folds that define the metric. Regression pools them: a small fold's R² is biased."""
    values = np.array([measure(metric, truth, decisions, target) for truth, decisions in folds])
    values = values[~np.isnan(values)]
    value = values.mean() if len(values) else np.nan
    if target == "regression":
        estimates = np.concatenate([decisions.scores for _, decisions in folds])
        value = measure(metric, np.concatenate([truth for truth, _ in folds]), Decisions.of(target, estimates), target)
    return Estimate(float(value), float(values.std(ddof=1)) if len(values) > 1 else np.nan)


def with_intervals(
    metrics: Sequence[str],
    target: str,
    truth: np.ndarray,
    decisions: Decisions,
    groups: np.ndarray | None,
    n_resamples: int,
    seed: int,
) -> dict[str, Score]:
    """Percentile intervals, from drawing whole groups (or else bags) with replacement."""
    units = np.arange(truth.shape[-1]) if groups is None else np.unique(groups, return_inverse=True)[1]
    everything, n_units, random = np.arange(len(units)), units.max() + 1, np.random.default_rng(seed)

    def measured(bags: np.ndarray) -> list[float]:
        some = decisions.at(bags)
        return [float(measure(metric, truth[..., bags], some, target)) for metric in metrics]

    resampled = np.empty((n_resamples if n_units > 1 else 0, len(metrics)))
    for row in resampled:
        times_drawn = np.bincount(random.integers(n_units, size=n_units), minlength=n_units)
        row[:] = measured(np.repeat(everything, times_drawn[units]))
    scores = {}
    for metric, value, values in zip(metrics, measured(everything), resampled.T, strict=True):
        defined = values[~np.isnan(values)]
        ends = np.quantile(defined, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]) if len(defined) else (np.nan, np.nan)
        scores[metric] = Score(value, float(ends[0]), float(ends[1]))
    return scores
