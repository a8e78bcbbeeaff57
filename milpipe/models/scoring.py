"""How good a model is: by cross-validation, and on labelled data with bootstrap intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milpipe.selection.metrics import measure
from milpipe.selection.split import Decisions

LEVEL = 0.95


class Estimate(NamedTuple):
    """A metric over the held-out folds of `fit`.

    Attributes
    ----------
    value : float
        The mean over the folds, or the metric of all their bags if they are pooled. NaN if it is undefined.
    std : float
        The standard deviation between the folds. NaN if they are pooled, or if there is one test set.
    """

    value: float
    std: float


class Score(NamedTuple):
    """A metric with its 95% bootstrap interval.

    Attributes
    ----------
    value, low, high : float
        The metric, and the ends of the interval. NaN where undefined.
    """

    value: float
    low: float
    high: float


class Scores(dict[str, Score]):
    """The `Score` of each metric, and which bags they are of.

    Attributes
    ----------
    n_bags : int
        How many bags were scored.
    n_left_out : int
        How many were not, because the model was trained on them or on their groups.
    is_training_score : bool
        Whether such bags were scored, so that the figures say little about new ones.
    """

    def __init__(self, scores: dict[str, Score], n_bags: int, n_left_out: int, is_training_score: bool) -> None:
        super().__init__(scores)
        self.n_bags, self.n_left_out, self.is_training_score = n_bags, n_left_out, is_training_score


def with_intervals(
    metrics: Sequence[str],
    target: str,
    truth: np.ndarray,
    decisions: Decisions,
    groups: np.ndarray | None,
    n_resamples: int,
    seed: int,
) -> dict[str, Score]:
    """Return each metric with a percentile interval, from drawing whole groups (or else bags) with replacement."""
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
