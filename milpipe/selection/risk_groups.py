"""Kaplan–Meier curves of the bags with high and with low held-out risk, and the log-rank test between them.

References
----------
R. M. Simon, J. Subramanian, M.-C. Li and S. Menezes. Using cross-validation to evaluate predictive accuracy of
survival risk classifiers based on high-dimensional data. Briefings in Bioinformatics 12, 2011.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from milpipe.data.survival import times_and_events


class SurvivalCurve(NamedTuple):
    """The Kaplan–Meier estimate for some bags. It starts at time 0, and each share holds until the next time."""

    times: np.ndarray
    shares: np.ndarray
    n_bags: int
    n_events: int


class RiskGroups(NamedTuple):
    """The curves by "low risk" and "high risk", and the log-rank test's p-value, which is NaN if a group is empty."""

    curves: dict[str, SurvivalCurve]
    p_value: float

    @classmethod
    def of(cls, truth: np.ndarray, risks: np.ndarray, folds: np.ndarray, bags: np.ndarray) -> Self:
        """Cut held-out risks at the median of their fold, since each fold's model has a scale of its own.

        Each argument has an entry for each prediction: its signed time, risk, fold and bag. A bag that was tested
        several times counts once, by the mean of its ranks.
        """
        ranks = np.empty(len(risks))
        for own in (folds == fold for fold in np.unique(folds)):
            ranks[own] = (stats.rankdata(risks[own]) - 0.5) / own.sum()
        _, firsts, owners = np.unique(bags, return_index=True, return_inverse=True)
        is_high = np.bincount(owners, ranks) / np.bincount(owners) > 0.5
        times, events = times_and_events(truth[firsts])
        samples = {
            name: stats.CensoredData.right_censored(times[own], ~events[own])
            for name, own in (("low risk", ~is_high), ("high risk", is_high))
            if own.any()
        }
        with np.errstate(invalid="ignore", divide="ignore"):
            p_value = stats.logrank(*samples.values()).pvalue if len(samples) == 2 and events.any() else np.nan
        return cls({name: _curve(sample) for name, sample in samples.items()}, float(p_value))


def _curve(sample: stats.CensoredData) -> SurvivalCurve:
    estimate, n_events = stats.ecdf(sample).sf, len(sample) - sample.num_censored()
    return SurvivalCurve(np.r_[0, estimate.quantiles], np.r_[1, estimate.probabilities], len(sample), n_events)
