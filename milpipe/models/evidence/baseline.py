"""The plain model that a method has to beat: ridge regression on one vector per bag."""

import numpy as np

from milpipe.bags import Bags, Matrix
from milpipe.data.scaling import BagScaler
from milpipe.data.survival import times_and_events
from milpipe.selection.folds import Fold
from milpipe.selection.protocol import Protocol
from milpipe.selection.search import best_by, inner_scores
from milpipe.selection.split import Decisions, inner_splits, outer_split
from milpipe.selection.thresholds import best_thresholds
from milpipe.solvers.cox import PartialLikelihood
from milpipe.solvers.ridge_path import ridge_path

_PENALTIES = np.logspace(3, -2, 11)  # times the sum of the features' variances; of equally good ones, the first wins


def linear_decisions(vectors: Matrix, target: str, truth: np.ndarray, fold: Fold, protocol: Protocol) -> Decisions:
    """Return a linear model's decisions on the test bags of an outer fold. `vectors` has a row for every bag.

    The scaling is fitted to the training bags. The penalty is tuned on the inner folds for the protocol's metric, and
    so is the threshold, unless that metric is accuracy.
    """
    (metric,), (train, test), splits = protocol.metrics, outer_split(fold.inner), inner_splits(fold.inner)
    rows = Bags(vectors, np.arange(vectors.shape[0] + 1))
    scaler = BagScaler(standardise=protocol.standardise, dtype="float64").fit_on(rows, train)
    scaled, penalties = scaler.transform(rows).instances, _PENALTIES * ((scaler.var_ / scaler.scale_**2).sum() or 1.0)

    # Each inner fold has a model that leaves it out, and one more model learns from all training bags.
    left_out = np.append(np.unique(fold.inner[train]), fold.inner.max() + 1)
    is_training = (fold.inner >= 0) & (fold.inner != left_out[:, None])
    judge, bags = np.where(fold.inner >= 0, np.searchsorted(left_out, fold.inner), -1), np.arange(len(rows))
    responses = _responses(target, truth, train, metric)
    by_output = [ridge_path(scaled, row, is_training, penalties)[:, judge, bags] for row in np.atleast_2d(responses)]
    scores = np.stack(by_output, axis=1).reshape(len(penalties), *responses.shape)

    tunes_threshold = target in ("binary", "multilabel") and metric != "accuracy"
    if tunes_threshold:
        scores -= best_thresholds(metric, truth[..., train], scores[..., train])[..., None]
    decisions = Decisions.of(target, scores)
    best = best_by(metric, inner_scores(metric, truth, decisions, splits, protocol.aggregate == "pooled", target))
    return Decisions.of(target, scores[best][..., test])


def _responses(target: str, truth: np.ndarray, train: np.ndarray, metric: str) -> np.ndarray:
    """Return the numbers to regress on. For balanced accuracy, each of many classes is divided by its size.

    For survival they are the training bags' martingale residuals, which are the slopes of Cox's loss.
    """
    if target == "survival":
        likelihood, residuals = (
            PartialLikelihood(*times_and_events(truth[train]), np.ones(len(train))),
            np.zeros(len(truth)),
        )
        residuals[train] = likelihood.events - likelihood.expected_events()
        return residuals
    if target == "regression":
        return truth
    if target == "multiclass" and metric == "balanced_accuracy":
        return np.asarray(truth / np.maximum(truth[:, train].sum(axis=1, keepdims=True), 1))
    return np.where(truth, 1.0, -1.0)
