"""The figures of a fit: each metric with its interval, against baselines and by site."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.data.covariates import CovariateEncoder
from milpipe.data.preprocessing import Preprocessing
from milpipe.data.roles import SITE, named_like
from milpipe.experiments.aggregation import over_folds
from milpipe.experiments.preparation import Problem
from milpipe.kernels.pooling import pooled
from milpipe.models.evidence.baseline import linear_decisions
from milpipe.models.scoring import Baseline, Estimate, Site, SiteColumn
from milpipe.selection.folds import Fold
from milpipe.selection.intervals import HeldOut, Resampled, interval
from milpipe.selection.protocol import Protocol
from milpipe.selection.split import Decisions, outer_split

_FEWEST_BAGS_PER_SITE = 5  # on average; a column with fewer names something else
_METRICS_BY_SITE = ("accuracy", "auc", "mae")  # beside the one that was tuned for
_RESAMPLES_BY_SITE = 200


@dataclass(frozen=True, eq=False)
class Findings:
    """Computes a fit's metrics with their intervals, its baselines and its results by site.

    `decisions` holds the model's predictions for the test bags of each of the `folds`. The first of `metrics` is the
    one that the model was tuned for.
    """

    problem: Problem
    protocol: Protocol
    folds: Sequence[Fold]
    decisions: Sequence[Decisions]
    metrics: Sequence[str]

    def estimate(self) -> dict[str, Estimate]:
        """Return each metric of the model."""
        return self._estimate(self.decisions, self._of_model)

    def baseline(self, vectors: Matrix) -> Baseline:
        """Return how a linear model on one vector per bag does on the same folds."""
        return self._baseline([vectors] * len(self.folds))

    def mean_pooling(self, means: Matrix, preprocessings: Sequence[Preprocessing | None]) -> Baseline:
        """Return how a linear model on each bag's mean instance does on the same folds.

        `preprocessings` has an entry for each fold. Where it is None, the given `means` are used. Otherwise they are
        computed again, after that fold's filling of gaps or weighting of words.
        """
        dataset = self.problem.dataset
        return self._baseline(
            [means if own is None else pooled(own.applied_to(dataset).bags, "mean") for own in preprocessings]
        )

    def covariates_alone(self) -> Baseline:
        """Return how a linear model on the covariates does. Each fold's training bags fill their gaps."""
        bags = self.problem.dataset.bags
        return self._baseline(
            [CovariateEncoder.of(bags, outer_split(fold.inner).train).vectors(bags) for fold in self.folds]
        )

    def _baseline(self, by_fold: Sequence[Matrix]) -> Baseline:
        kind, truth = self.problem.target.kind, self.problem.truth
        decisions = [
            linear_decisions(vectors, kind, truth, fold, self.protocol)
            for vectors, fold in zip(by_fold, self.folds, strict=True)
        ]
        resampled = self._resampled(decisions)
        differences = {metric: self._of_model[metric].minus(resampled[metric]) for metric in self.metrics}
        return Baseline(self._estimate(decisions, resampled), differences)

    def sites(self) -> dict[str, SiteColumn]:
        """Return the results for each column that is named like a site or a batch."""
        dataset, found = self.problem.dataset, {}
        columns = dict(dataset.bag_columns)
        if dataset.groups is not None and dataset.columns.get("group"):
            columns[dataset.columns["group"][0]] = dataset.groups
        for name, values in columns.items():
            if not named_like(name, SITE):
                continue
            sites, codes = np.unique(values.astype(str), return_inverse=True)
            if 1 < len(sites) <= len(codes) / _FEWEST_BAGS_PER_SITE:
                found[name] = SiteColumn(self._site_alone(codes), self._by_site(sites.tolist(), codes))
        return found

    def _site_alone(self, codes: np.ndarray) -> Baseline | None:
        """Return the baseline that knows only each bag's site, or None if no site is both trained on and tested."""
        splits = [outer_split(fold.inner) for fold in self.folds]
        if not any(np.isin(codes[test], codes[train]).any() for train, test in splits):
            return None
        return self.baseline(sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1))))

    def _by_site(self, sites: list[str], codes: np.ndarray) -> dict[str, Site]:
        """Return each site's metrics on its held-out bags of all folds together, from the largest site down."""
        decisions = self.decisions if self.protocol.aggregate == "pooled" else list(map(_standardised, self.decisions))
        whole, tested, found = self._held_out(decisions), np.concatenate(self._tests), {}
        metrics = [metric for metric in self.metrics if metric in (self.metrics[0], *_METRICS_BY_SITE)]
        for code in np.unique(codes[tested]):
            own = np.flatnonzero(codes[tested] == code)
            held_out = whole._replace(
                truth=whole.truth[..., own],
                decisions=whole.decisions.at(own),
                groups=whole.groups[own],
                folds=whole.folds[own],
                passes=np.zeros(len(own), int),
            )
            scores = {metric: interval(metric, held_out, n_resamples=_RESAMPLES_BY_SITE) for metric in metrics}
            found[sites[code]] = Site(len(np.unique(tested[own])), scores)
        return dict(sorted(found.items(), key=lambda item: -item[1].n_bags))

    @cached_property
    def _tests(self) -> list[np.ndarray]:
        return [outer_split(fold.inner).test for fold in self.folds]

    @cached_property
    def _of_model(self) -> dict[str, Resampled]:
        return self._resampled(self.decisions)

    def _held_out(self, decisions: Sequence[Decisions]) -> HeldOut:
        problem, folds = self.problem, list(zip(self._tests, decisions, strict=True))
        pooled_by = [0] * len(folds) if self.protocol.aggregate == "pooled" else None
        return HeldOut.of_folds(problem.target.kind, problem.truth, problem.groups, folds, pooled_by)

    def _resampled(self, decisions: Sequence[Decisions]) -> dict[str, Resampled]:
        held_out = self._held_out(decisions)
        return {metric: Resampled(metric, held_out) for metric in self.metrics}

    def _estimate(self, decisions: Sequence[Decisions], resampled: dict[str, Resampled]) -> dict[str, Estimate]:
        kind, aggregate = self.problem.target.kind, self.protocol.aggregate
        folds = [(self.problem.truth[..., test], own) for test, own in zip(self._tests, decisions, strict=True)]
        return {
            metric: Estimate(*over_folds(metric, kind, folds, aggregate), *resampled[metric].interval()[1:])
            for metric in self.metrics
        }


def _standardised(decisions: Decisions) -> Decisions:
    """Return a fold's decisions with scores that can be ranked together with those of other folds' models."""
    centred = decisions.scores - decisions.scores.mean(axis=-1, keepdims=True)
    spread = centred.std(axis=-1, keepdims=True)
    return decisions._replace(scores=centred / np.where(spread > 0, spread, 1))
