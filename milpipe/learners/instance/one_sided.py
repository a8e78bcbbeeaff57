"""Minimum one-sided disagreement (Simon 2012): reject every negative instance, and accept as many others as can be."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.kernels.compute.points import as_dense
from milpipe.learners.base import Learner
from milpipe.learners.context import Context
from milpipe.learners.instance.pool import Fit, Training, pooled
from milpipe.learners.instance.sil import SIL, InstanceClassifier
from milpipe.parameters import Flag
from milpipe.selection.split import Decisions, Split
from milpipe.solvers.kernel_rows import KernelRows

_ROUNDING = 1e-9  # a score moves in its last digits with the bags that it is computed alongside


def _threshold(negative_scores: np.ndarray) -> float:
    return float(negative_scores.max() + _ROUNDING * (1 + np.abs(negative_scores).max()))


@dataclass(eq=False, repr=False, kw_only=True)
class OneSidedSIL(SIL):
    """SIL's scores, less the highest score of a training negative. Parameters are as for `SIL`.

    `class_weight` changes the ranking but never that threshold, so it does not trade one class for the other.
    """

    tune_threshold: Flag = False

    class_weight_moves_threshold = False

    def _fit_costs(self, training: Training, rows: KernelRows, costs: list[float]) -> Iterator[Fit]:
        for fit in super()._fit_costs(training, rows, costs):
            # On a large problem the solver's scores are good only to its tolerance, so the highest are redone.
            scores, negatives, used = fit.scores.copy(), training.negative.points, np.flatnonzero(fit.coef)
            highest = negatives[scores[negatives] >= scores[negatives].max() - self.tol]
            if rows.is_outgrown_by(fit.points[used]):
                scores[highest] = rows.products(highest, fit.points[used], fit.coef[used]) + fit.bias
            threshold = _threshold(scores[negatives])
            yield fit._replace(bias=fit.bias - threshold, scores=scores - threshold)

    def _wrapped(self, estimator: Any, negatives: Bags) -> InstanceClassifier:
        return InstanceClassifier(estimator, _threshold(InstanceClassifier(estimator).instance_scores(negatives)))


@dataclass(frozen=True)
class Stump:
    """An instance scores direction · x[feature] − threshold."""

    feature: int
    direction: float
    threshold: float
    converged: bool = True

    def instance_scores(self, bags: Bags) -> np.ndarray:
        values = as_dense(bags.load().instances[:, [self.feature]])[:, 0].astype(np.float64)
        return self.direction * values - self.threshold

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return pooled(self.instance_scores(bags), bags.offsets)


@dataclass(eq=False, repr=False, kw_only=True)
class OneSidedStump(Learner):
    """The exact best rule "one feature lies beyond every training negative". Ties go to the lowest feature, upwards.

    Parameters
    ----------
    pos_label : label, optional
        The positive class. Needed unless the labels make it obvious.
    """

    pos_label: Any = None

    needs_positive = True

    def train(self, context: Context, split: Split) -> tuple[Stump, Decisions]:
        bags, is_positive = context.geometry.bags, context.signs[split.train] > 0
        negatives, positives = bags[split.train[~is_positive]].instances, bags[split.train[is_positive]]
        weights = context.sample_weight[split.train[is_positive]][positives.owners]
        edges = np.column_stack([as_dense(negatives.max(axis=0)).ravel(), -as_dense(negatives.min(axis=0)).ravel()])
        accepted = _weight_beyond(positives.instances, weights, edges)
        feature, side = np.unravel_index(np.argmax(accepted), accepted.shape)
        model = Stump(int(feature), 1.0 - 2 * int(side), float(edges[feature, side]))
        return model, Decisions.at_zero(model.bag_scores(bags[split.test]))

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 1e-3 + 2e-8 * float(sizes.sum()) * n_features


def _weight_beyond(instances: Matrix, weights: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each feature, the weight of the instances with x > edges[feature, 0], and with −x > edges[feature, 1]."""
    if not sparse.issparse(instances):
        beyond = (instances > edges[:, 0], instances < -edges[:, 1])
        return np.column_stack([np.einsum("i,ij->j", weights, side) for side in beyond])
    entries = instances.tocoo()
    zero_is_beyond = edges < 0
    # Count every instance as a zero, and then correct for the stored values.
    change = (np.outer(entries.data, [1, -1]) > edges[entries.col]).astype(np.float64) - zero_is_beyond[entries.col]
    corrections = [np.bincount(entries.col, weights[entries.row] * side, len(edges)) for side in change.T]
    return weights.sum() * zero_is_beyond + np.column_stack(corrections)
