"""Probabilities from scores, fitted on scores that were made out of fold."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from milpipe.bags import Bags, BagsLike
from milpipe.data.targets import WITHOUT_CLASSES
from milpipe.errors import unknown_name
from milpipe.learners.base import BaseLearner, Learner, Model
from milpipe.learners.context import Context
from milpipe.learners.meta.external import ExternalLearner
from milpipe.learners.registry import make_method
from milpipe.parameters import check_whole_number
from milpipe.selection.candidates import Candidate
from milpipe.selection.folds import inner_folds
from milpipe.selection.metrics import METRICS
from milpipe.selection.split import Decisions, Split
from milpipe.selection.thresholds import best_thresholds

_LEAST_SLOPE = 1e-3  # per standard deviation: scores that tell nothing give flat probabilities, yet keep their order


@dataclass(frozen=True, eq=False)
class Calibration:
    """Log-odds are slope × score + offset: Platt's sigmoid for each output, or one softmax if they are `exclusive`."""

    slope: np.ndarray
    offset: np.ndarray
    exclusive: bool

    @classmethod
    def of(
        cls,
        target: str,
        truth: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray | None = None,
        half_at: np.ndarray | None = None,
    ) -> Self:
        """Fit by maximum likelihood, on labels softened as Platt (1999) does, so that a clean split is no certainty.

        Given `half_at`, a score or one for each label, the sigmoids pass ½ there, and only their slopes are fitted.
        """
        weights = np.ones(truth.shape[-1]) if weights is None else weights / weights.mean()
        if target == "multiclass":
            return cls(np.array(_softmax_slope(truth, scores, weights)), np.array(0.0), True)
        truth, scores = np.atleast_2d(truth, scores)
        halves = [None] * len(truth) if half_at is None else np.broadcast_to(half_at, len(truth)).tolist()
        lines = np.array([_sigmoid(*output, weights) for output in zip(truth, scores, halves, strict=True)])
        if target == "binary":
            return cls(np.array(lines[0, 0]), np.array(lines[0, 1]), False)
        return cls(lines[:, :1], lines[:, 1:], False)

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Return the log-odds of these scores."""
        return self.slope * scores + self.offset

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Return the probabilities, laid out like `scores`."""
        return softmax(self.log_odds(scores), axis=0) if self.exclusive else expit(self.log_odds(scores))


def _sigmoid(truth: np.ndarray, scores: np.ndarray, half_at: float | None, weights: np.ndarray) -> tuple[float, float]:
    """Return the slope and the offset of one output's log-odds."""
    positives, negatives = weights[truth].sum(), weights[~truth].sum()
    soft = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre = scores.mean() if half_at is None else half_at
    unit = np.sqrt(np.mean((scores - centre) ** 2)) or 1.0
    design = np.array([(scores - centre) / unit, np.ones(len(scores))])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        odds = line @ design
        return weights @ (np.logaddexp(0, odds) - soft * odds), design @ (weights * (expit(odds) - soft))

    bounds = [(_LEAST_SLOPE, None), (None, None) if half_at is None else (0.0, 0.0)]
    slope, offset = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12).x
    return slope / unit, offset - slope / unit * centre


def _softmax_slope(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """Return one slope for all classes, which keeps the best-scoring class the likeliest."""
    doubt = 1 / ((truth @ weights) @ truth + 2)
    soft = np.where(truth, 1 - doubt, doubt / (len(truth) - 1))
    unit = (scores - scores.mean(axis=0)).std() or 1.0

    def loss(slope: np.ndarray) -> tuple[float, float]:
        logs = log_softmax(slope * scores / unit, axis=0)
        return -((soft * logs) @ weights).sum(), (((np.exp(logs) - soft) * scores) @ weights).sum() / unit

    return float(minimize(loss, [1.0], jac=True, bounds=[(_LEAST_SLOPE, None)], tol=1e-12).x[0] / unit)


@dataclass(frozen=True, eq=False)
class CalibratedModel:
    """A model whose scores are calibrated log-odds, less the `cut` at which a bag is called positive."""

    inner: Model
    calibration: Calibration
    cut: np.ndarray
    converged: bool

    def rescaled(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration.log_odds(scores) - self.cut

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.rescaled(self.inner.bag_scores(bags))

    def instance_scores(self, bags: Bags) -> np.ndarray | None:
        scores = self.inner.instance_scores(bags)
        return None if scores is None else self.rescaled(scores)

    def of_its_scores(self) -> Calibration:
        """Return the calibration that turns the scores of this model, not those of `inner`, into probabilities."""
        return Calibration(np.array(1.0), self.cut, self.calibration.exclusive)

    def probabilities(self, bags: Bags) -> np.ndarray:
        return self.calibration.probabilities(self.inner.bag_scores(bags))


class CalibratedClassifier(Learner):
    """Adds `predict_proba` to a classifier of bags, which is trained once on all of them.

    The probabilities are fitted on cross-validated scores. Give `fit` the `groups`, and those folds keep them whole.
    Identical bags share a fold in any case.

    Parameters
    ----------
    estimator : classifier of bags, or a method's name, default "NSK"
        The folds of one of milpipe's own share its tables. Any other, such as a `Pipeline`, is cloned for each.
    cv : int, default 5
        The number of folds; fewer if a class is that rare.
    metric : str, optional
        Predict at the threshold that is best by this metric on those scores, not at a probability of ½.
        One of many classes is always the likeliest.
    pos_label : label, optional
        The positive class. Default: that of `estimator`.
    random_state : int, default 0
        Draws the folds.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    model_ : CalibratedModel
        The trained estimator with its calibration.

    References
    ----------
    Platt (1999). Probabilistic outputs for support vector machines and comparisons to regularized likelihood methods.
    Advances in Large Margin Classifiers.

    Examples
    --------
    >>> from milpipe import BagScaler, load_dataset
    >>> from milpipe.learners import CalibratedClassifier
    >>> data = load_dataset("musk1")
    >>> bags = BagScaler().fit_transform(data.bags)
    >>> CalibratedClassifier("NSK").fit(bags[::2], data.y[::2]).predict_proba(bags[1::2]).shape
    (46, 2)
    """

    def __init__(
        self,
        estimator: Any = "NSK",
        *,
        cv: int = 5,
        metric: str | None = None,
        pos_label: Any = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.metric = metric
        self.pos_label = pos_label
        self.random_state = random_state

    def predict_proba(self, bags: BagsLike) -> np.ndarray:
        """Return the probabilities: a row per bag, with a column for each of `classes_`."""
        bags = self._checked(bags)
        assert isinstance(self.model_, CalibratedModel)
        return probability_columns(self.model_.probabilities(bags), self.target_.classes)

    def _positive_class(self) -> tuple[Any, bool]:
        parts = [self._inner] if isinstance(self.estimator, str) else [self.estimator]
        parts += parts[0].get_params().values() if hasattr(parts[0], "get_params") else ()
        theirs, matters = next((part._positive_class() for part in parts if isinstance(part, Learner)), (None, False))
        return theirs if self.pos_label is None else self.pos_label, matters

    def for_target(self, target: str) -> BaseLearner:
        return super().for_target(target) if target in WITHOUT_CLASSES else self

    def check_params(self) -> None:
        check_whole_number("cv", self.cv, least=2)
        if self.metric is not None and self.metric not in METRICS:
            raise unknown_name("metric", self.metric, METRICS)
        self._inner.check_params()

    def train(self, context: Context, split: Split) -> tuple[CalibratedModel, Decisions]:
        self.check_params()
        learner, target = self._inner.for_target(context.target), context.target
        candidates: list[Candidate] = learner.resolve(context, [{}])
        splits = inner_folds(target, context.truth, context.groups, split.train, self.cv, self.random_state)
        scores = learner.cross_validate(context, candidates, splits).scores[0][..., split.train]
        truth = context.truth[..., split.train]
        calibration = Calibration.of(target, truth, scores, context.sample_weight[split.train])
        cut = np.array(0.0)
        if self.metric is not None and target != "multiclass":
            cut = best_thresholds(self.metric, truth, calibration.log_odds(scores))[..., None]
        inner, decisions = learner._configured(candidates[0]).train(context, split)
        model = CalibratedModel(inner, calibration, cut, inner.converged)
        return model, Decisions.of(target, model.rescaled(decisions.scores))

    @property
    def _inner(self) -> Learner:
        made = make_method(self.estimator) if isinstance(self.estimator, str) else self.estimator
        return made if isinstance(made, Learner) else ExternalLearner(made, {})


def probability_columns(probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Lay probabilities out as scikit-learn does. Two `classes`, given negative first, come out in sorted order."""
    if probabilities.ndim == 2:
        return probabilities.T
    return np.column_stack([1 - probabilities, probabilities])[:, np.argsort(classes)]
