"""Confidence intervals and paired tests from held-out predictions.

A figure's variance comes from drawing whole groups, or else bags, with replacement. A group brings along its
predictions from every repeat, so repeats are never taken for new data. That covers the luck of the test bags. In
cross-validation each bag also trains the models that judge the others, so the variance is multiplied by
1 + (bags tested) / (bags trained on), which is Nadeau and Bengio's correction for one pass through the data. With a
single test set there is no such overlap, and the interval is about the models that were trained.

References
----------
C. Nadeau and Y. Bengio (2003). Inference for the generalization error. Machine Learning 52, 239–281.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from milpipe.data.survival import times_and_events
from milpipe.errors import InputError
from milpipe.selection.metrics import LOWER_IS_BETTER, RANKING_METRICS, measure
from milpipe.selection.resampled_metrics import Draws, measure_draws
from milpipe.selection.split import Decisions

LEVEL = 0.95
_MOST_UNITS = 1000  # more groups are dealt at random into this many, which estimates the same variance
_BIASED_IN_SMALL_FOLDS = ("r2", "average_precision", "f1", "mcc")
_DRAWS_AT_ONCE = 1000
_MOST_OVERLAP = 3.0  # that of two folds


class HeldOut(NamedTuple):
    """Predictions for bags that the model was not trained on, fold after fold. A bag may occur in several folds.

    Attributes
    ----------
    target : str
        The kind of target.
    truth : ndarray
        The labels as `Target.encode` gives them, with a prediction's along the last axis.
    decisions : Decisions
        The scores and predictions.
    groups : ndarray
        The name or number of each prediction's group, or else of its bag.
    folds : ndarray
        The number of the model that made each prediction, from 0.
    passes : ndarray or None
        If the metric is pooled, the number of each prediction's pass through the data. Otherwise it is averaged over
        the folds.
    """

    target: str
    truth: np.ndarray
    decisions: Decisions
    groups: np.ndarray
    folds: np.ndarray
    passes: np.ndarray | None = None

    @classmethod
    def of_folds(
        cls,
        target: str,
        truth: np.ndarray,
        groups: np.ndarray | None,
        folds: Sequence[tuple[np.ndarray, Decisions]],
        pooled_by: Sequence[int] | None = None,
    ) -> "HeldOut":
        """Join folds, each given as the positions of its test bags and the decisions on them.

        `truth` and `groups` are those of all bags. `pooled_by` gives each fold's repeat, if the metric is pooled.
        """
        tests, parts = zip(*folds, strict=True)
        bags, sizes = np.concatenate(tests), list(map(len, tests))
        decisions = Decisions(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))
        passes = None if pooled_by is None else np.repeat(pooled_by, sizes)
        owners = bags if groups is None else np.asarray(groups)[bags]
        return cls(target, truth[..., bags], decisions, owners, np.repeat(np.arange(len(sizes)), sizes), passes)


class Score(NamedTuple):
    """A metric with its confidence interval. NaN where undefined."""

    value: float
    low: float
    high: float


class Difference(NamedTuple):
    """One method's metric minus another's, with its confidence interval and two-sided p-value. NaN where undefined."""

    value: float
    low: float
    high: float
    p_value: float


def interval(metric: str, held_out: HeldOut, level: float = LEVEL, n_resamples: int = 1000, seed: int = 0) -> Score:
    """Return a metric with its confidence interval.

    Examples
    --------
    >>> truth = np.arange(100) % 2 == 0
    >>> decisions = Decisions.at_zero(np.where(truth ^ (np.arange(100) < 20), 1.0, -1.0))
    >>> found = interval("accuracy", HeldOut.of_folds("binary", truth, None, [(np.arange(100), decisions)]))
    >>> print(f"{found.value:.2f}, from {found.low:.2f} to {found.high:.2f}")
    0.80, from 0.71 to 0.87
    """
    return Resampled(metric, held_out, n_resamples, seed).interval(level)


def difference(metric: str, one: HeldOut, other: HeldOut, level: float = LEVEL) -> Difference:
    """Return the metric of `one` minus that of `other`, which must be of the same bags and folds."""
    return Resampled(metric, one).minus(Resampled(metric, other), level)


class Resampled:
    """A metric on draws of the groups. Methods tested on the same groups get the same draws, and so can be paired."""

    def __init__(self, metric: str, held_out: HeldOut, n_resamples: int = 1000, seed: int = 0) -> None:
        target, truth, decisions, groups, folds, passes = held_out
        self.metric, (self.groups, units) = metric, np.unique(groups, return_inverse=True)
        parts = _positions(folds if passes is None else passes)
        values = np.array([measure(metric, truth[..., own], decisions.at(own), target) for own in parts])
        self.value = float(values.mean())

        n_groups = len(self.groups)
        groups_per_fold = len(np.unique(folds * n_groups + units)) / len(np.unique(folds))
        is_one_test_set = groups_per_fold == n_groups
        self.overlap = 1.0 if is_one_test_set else min(1 + n_groups / (n_groups - groups_per_fold), _MOST_OVERLAP)
        self.n_folds = n_groups / groups_per_fold
        self.by_fold = values if passes is None and not is_one_test_set else np.empty(0)
        self.n_deciding = n_groups
        if target == "binary" and metric != "accuracy":  # such a metric is as uncertain as its rarer class
            self.n_deciding = min(n_groups, 2 * min(len(np.unique(units[side])) for side in (truth, ~truth)))
        elif target == "survival":  # and the C-index as its events
            self.n_deciding = min(n_groups, 2 * len(np.unique(units[times_and_events(truth)[1]])))

        # A draw is measured on all folds together, since a small fold often loses a class. To follow a mean over
        # folds, each weighs the same, and its scores count only by their order within it.
        weights, scores = np.empty(len(units)), decisions.scores.astype(np.float64)
        for own in parts:
            weights[own] = len(units) / len(parts) / len(own)
            if metric in RANKING_METRICS and len(parts) > 1:
                scores[..., own] = np.apply_along_axis(_quantiles, -1, scores[..., own])
        random = np.random.default_rng(seed)
        self.n_units = n_units = min(n_groups, _MOST_UNITS)
        units = (random.permutation(n_groups) % n_units)[units]
        decisions, batches = Decisions(scores, decisions.predicted), [np.empty(0)]
        for done in range(0, n_resamples, _DRAWS_AT_ONCE):
            drawn = random.integers(n_units, size=(min(n_resamples - done, _DRAWS_AT_ONCE), n_units))
            cells = (drawn + n_units * np.arange(len(drawn))[:, None]).ravel()
            counts = np.bincount(cells, minlength=drawn.size).reshape(drawn.shape).astype(np.float64)
            batches.append(measure_draws(metric, truth, decisions, target, Draws(counts, units, weights)))
        self.draws, self.centres = np.concatenate(batches), [self.value]
        if metric in _BIASED_IN_SMALL_FOLDS and len(self.by_fold):
            once = Draws(np.ones((1, n_units)), units, weights)
            self.centres += measure_draws(metric, truth, decisions, target, once).tolist()

    def interval(self, level: float = LEVEL) -> Score:
        """Return the metric with its interval. Where small folds bias their mean, it spans the pooled figure's too."""
        variance, t = self._variance(self.draws, self.by_fold), self._quantile(level)
        if np.isnan(self.value + variance + t):
            return Score(self.value, np.nan, np.nan)
        ends = np.concatenate([[self.value], *(self._ends(centre, variance, t) for centre in self.centres)])
        return Score(self.value, float(np.nanmin(ends)), float(np.nanmax(ends)))

    def minus(self, other: "Resampled", level: float = LEVEL) -> Difference:
        """Return this metric minus another method's, by a paired t-test."""
        if not np.array_equal(self.groups, other.groups):
            raise InputError("A paired test needs both methods' predictions for the same bags.")
        n_values = max(len(self.by_fold), len(other.by_fold))  # one method may run its folds more often
        by_fold = np.resize(self.by_fold, n_values) - np.resize(other.by_fold, n_values)
        gap, error = self.value - other.value, float(np.sqrt(self._variance(self.draws - other.draws, by_fold)))
        gap = 0.0 if abs(gap) <= 1e-12 * abs(self.value) else gap
        p_value = 2 * stdtr(self.n_deciding - 1, -abs(gap) / max(error, 1e-150))
        least = 0.5 ** (len(self.groups) - 1)  # the chance that all groups favour one method
        margin = self._quantile(level) * error
        return Difference(gap, gap - margin, gap + margin, float(np.maximum(p_value, least)))

    def _ends(self, value: float, variance: float, t: float) -> np.ndarray:
        """Return an interval's ends: for errors on a log scale, and else Wilson's for a share of equal variance."""
        if self.metric in (*LOWER_IS_BETTER, "r2"):
            error = 1 - value if self.metric == "r2" else value
            ends = error * np.exp(np.array([-t, t]) * min(np.sqrt(variance) / (error or 1), 10))
            return np.asarray(1 - ends if self.metric == "r2" else ends)
        least = -1 if self.metric == "mcc" else 0
        share, variance = (value - least) / (1 - least), variance / (1 - least) ** 2
        spread = max(share * (1 - share), 0)
        # Near a perfect figure all draws are alike, so half an error is added. With none, the number of groups decides.
        widening = t**2 * (variance + 0.5 / self.n_deciding**2) / (spread + 0.5 / self.n_deciding)
        half = np.sqrt(widening * spread + widening**2 / 4)
        low, high = (share + widening / 2 + np.array([-half, half])) / (1 + widening)
        if self.overlap > 1:  # folds train on fewer bags and so err low: go halfway to the symmetric interval's top
            high = max(high, (high + min(share + t * np.sqrt(variance), 1)) / 2)
        return np.asarray(least + (1 - least) * np.clip([low, high], 0, 1))

    def _variance(self, draws: np.ndarray, by_fold: np.ndarray) -> float:
        """Return a figure's variance. It is at least what its folds show, as they may differ by more than chance."""
        draws, by_fold = draws[np.isfinite(draws)], by_fold[np.isfinite(by_fold)]
        if len(draws) < 2 or self.n_units < 2:
            return np.nan
        variance = draws.var(ddof=1) * self.n_units / (self.n_units - 1) * self.overlap
        return float(max(variance, by_fold.var(ddof=1) / self.n_folds if len(by_fold) > 1 else 0))

    def _quantile(self, level: float) -> float:
        return float(stdtrit(self.n_deciding - 1, (1 + level) / 2))


def _positions(numbers: np.ndarray) -> list[np.ndarray]:
    """Return the positions of each distinct number, from the lowest."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def _quantiles(scores: np.ndarray) -> np.ndarray:
    """Return the share of scores below each, with ties counted half."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places] / len(scores)
