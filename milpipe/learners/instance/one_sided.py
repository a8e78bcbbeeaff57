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
    """Single-instance learning with its threshold at the highest score of a training negative.

    `class_weight` changes the ranking but never that threshold, so it does not trade one class for the other.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of slack, which is divided among the examples. For the linear kernel, "auto" is also divided by the sum
        of the features' variances.
    gamma : float or str, default "auto"
        The γ of the instance kernel exp(−γ‖x − y‖²). "auto" is the power of two nearest to 1 / (the sum of the
        features' variances), and "auto*4" or "auto/4" is a multiple of that.
    kernel : {"rbf", "linear", "poly"}, default "rbf"
        The kernel between two instances.
    degree : int, default 3
        The polynomial kernel's degree.
    coef0 : float, default 1.0
        The polynomial kernel's constant term.
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver for small problems.
    tune_threshold : bool, default False
        Whether to divide the classes at the score that is best in five-fold cross-validation of the training bags, and
        not at zero. That takes five more fits.
    estimator : scikit-learn classifier or its dotted path, default None
        Takes the place of the SVM and of its parameters. Its own are set as `estimator__name`.
    random_state : int or None, default 0
        Seeds `estimator`, unless that has a seed of its own.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    threshold_ : float, or array of shape (n_labels,)
        What is subtracted from the model's scores. It is zero unless it is tuned.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The SVM's support instances and coefficients, or the fitted `estimator`.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] H. U. Simon. PAC-learning in the presence of one-sided classification noise. Annals of Mathematics and
       Artificial Intelligence, 2012.

    Examples
    --------
    >>> from milpipe.learners import OneSidedSIL
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = OneSidedSIL().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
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
    """A threshold on one feature, which rejects all training negatives and accepts the most other instances.

    The search is exact. Ties go to the lowest feature, and to values above the threshold.

    Parameters
    ----------
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The rule's `feature`, `direction` and `threshold`.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] H. U. Simon. PAC-learning in the presence of one-sided classification noise. Annals of Mathematics and
       Artificial Intelligence, 2012.

    Examples
    --------
    >>> from milpipe.learners import OneSidedStump
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = OneSidedStump().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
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
    """Return, for each feature j, the weight of the instances with x > edges[j, 0], and with −x > edges[j, 1]."""
    if not sparse.issparse(instances):
        beyond = (instances > edges[:, 0], instances < -edges[:, 1])
        return np.column_stack([np.einsum("i,ij->j", weights, side) for side in beyond])
    entries = instances.tocoo()
    zero_is_beyond = edges < 0
    # Count every instance as a zero, and then correct for the stored values.
    change = (np.outer(entries.data, [1, -1]) > edges[entries.col]).astype(np.float64) - zero_is_beyond[entries.col]
    corrections = [np.bincount(entries.col, weights[entries.row] * side, len(edges)) for side in change.T]
    return weights.sum() * zero_is_beyond + np.column_stack(corrections)
