"""The records in which `fit` and `score` say how good a model is."""

import math
from typing import NamedTuple

from milpipe.selection.intervals import Difference, Score


class Estimate(NamedTuple):
    """A metric over the held-out folds of `fit`.

    Attributes
    ----------
    value : float
        The mean over the folds, or the metric of all their bags if they are pooled. NaN if it is undefined.
    std : float
        The standard deviation between the folds. NaN if they are pooled, or if there is one test set.
    low, high : float
        The ends of the 95% confidence interval, from resampling the groups or else the bags.
    """

    value: float
    std: float
    low: float = math.nan
    high: float = math.nan


class Baseline(NamedTuple):
    """How a linear model does on the folds of `fit`.

    Attributes
    ----------
    estimate : dict of Estimate
        By metric.
    difference : dict of Difference
        By metric, the fitted model's figure minus the baseline's, with its paired interval and p-value.
    """

    estimate: dict[str, Estimate]
    difference: dict[str, Difference]


class Site(NamedTuple):
    """The number of one site's held-out bags, and the `Score` of each metric on them."""

    n_bags: int
    scores: dict[str, Score]


class SiteColumn(NamedTuple):
    """What `fit` found out about a column of sites or batches.

    Attributes
    ----------
    alone : Baseline or None
        How well the site alone predicts the label. None if every site was held out whole.
    by_site : dict of Site
        The model's results at each site, from the largest down.
    """

    alone: Baseline | None
    by_site: dict[str, Site]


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
