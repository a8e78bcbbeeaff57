"""Multi-instance logistic regression."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from scipy import sparse

from milpipe.bags import Bags, Matrix
from milpipe.compiled import compiled
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.base import ClassicLearner, Labelled
from milpipe.learners.classics.frame import Affine, Frame
from milpipe.parameters import Count, Positive, number
from milpipe.solvers.quasi_newton import add_multiple, dot, minimise

_LARGEST_LOGIT = 300.0


@compiled
def _bag_loss(logits: np.ndarray, is_positive: bool, weight: float, a: float, scratch: np.ndarray) -> float:
    """Return −weight × ln P(label) for one bag, free of cancellation, and write its slopes over `logits`."""
    total = positive = negative = 0.0
    for i in range(len(logits)):
        odds_against = np.exp(-min(max(logits[i], -_LARGEST_LOGIT), _LARGEST_LOGIT))
        p = 1 / (1 + odds_against)
        share = np.exp(a * (p - 0.5))
        total, positive, negative = total + share, positive + share * p, negative + share * (p * odds_against)
        scratch[i], logits[i] = p, share * (p * p * odds_against)
    own, chance = positive if is_positive else negative, positive / total
    factor = (-weight if is_positive else weight) / own
    for i in range(len(logits)):
        logits[i] *= factor * (1 + a * (scratch[i] - chance))
    return -weight * np.log(own / total)


@compiled
def _bag_losses(
    logits: np.ndarray, offsets: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, a: float
) -> np.ndarray:
    losses, scratch = np.empty(len(weights)), np.empty(len(logits))
    for bag in range(len(weights)):
        losses[bag] = _bag_loss(logits[offsets[bag] : offsets[bag + 1]], is_positive[bag], weights[bag], a, scratch)
    return losses


@compiled
def _dense_losses(
    points: np.ndarray, matrix: np.ndarray, offsets: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, a: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return all losses and gradients. It works bag by bag, so that the instances are read from memory once."""
    losses, gradients = np.zeros(len(points)), np.zeros(points.shape)
    values, scratch = np.empty(len(matrix)), np.empty(len(matrix))
    for bag in range(len(weights)):
        start, logits = offsets[bag], values[: offsets[bag + 1] - offsets[bag]]
        for k in range(len(points)):
            coef, by_coef = points[k, :-1], gradients[k, :-1]
            for i in range(len(logits)):
                logits[i] = dot(matrix[start + i], coef) + points[k, -1]
            losses[k] += _bag_loss(logits, is_positive[bag], weights[bag], a, scratch)
            for i in range(len(logits)):
                add_multiple(by_coef, logits[i], matrix[start + i])
                gradients[k, -1] += logits[i]
    return losses, gradients


def penalised_loss(
    matrix: Matrix, training: Labelled, a: float, ridges: np.ndarray, points: np.ndarray, which: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each row (coefficients, bias) of `points`, the loss and its gradient."""
    labels, coef = (training.bags.offsets, training.is_positive, training.weights, float(a)), points[:, :-1]
    if sparse.issparse(matrix):
        slopes = np.add(coef @ matrix.T, points[:, -1:], order="C")
        losses = np.array([_bag_losses(own, *labels).sum() for own in slopes])
        gradients = np.column_stack([slopes @ matrix, slopes.sum(axis=1)])
    else:
        losses, gradients = _dense_losses(points, matrix, *labels)
    pulls = ridges[which, None] * coef
    gradients[:, :-1] += pulls
    return losses + np.vecdot(pulls, coef) / 2, gradients


@dataclass(frozen=True, eq=False)
class LogisticModel:
    """Scores are log-odds. `logits` gives an instance's, from `coef` and `bias` in the units of the data."""

    logits: Affine
    a: float
    converged: bool

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.logits(bags)

    def bag_scores(self, bags: Bags) -> np.ndarray:
        logits, ones = self.logits(bags), np.ones(len(bags))
        if_not, if_so = (_bag_losses(logits.copy(), bags.offsets, ones == label, ones, self.a) for label in (0, 1))
        return if_not - if_so


@dataclass(eq=False, repr=False, kw_only=True)
class MILogistic(ClassicLearner):
    """Multiple-instance logistic regression, in which a bag's probability is a soft maximum of its instances'.

    A bag's probability is Σ p·exp(a·p) / Σ exp(a·p). An instance's p is logistic in its features. L-BFGS maximises the
    penalised likelihood of the labels, from zero and without restarts. All values of `ridge` in a search run together.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    a : float, default 3
        Zero gives the mean of p, and a large value its maximum.
    ridge : float, default 10
        The penalty is ridge × ‖w‖² / 2, for features divided by the root of their mean variance.
    max_steps : int, default 500
        The most steps that L-BFGS takes.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The linear function that gives an instance's log-odds.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] S. Ray and M. Craven. Supervised versus multiple instance learning: an empirical comparison. ICML, 2005.

    Examples
    --------
    >>> from milpipe.learners import MILogistic
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = MILogistic().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    a: Annotated[float, number(least=0, below=500)] = 3
    ridge: Positive = 10
    max_steps: Count = 500

    _path_parameters = ("ridge",)
    _seconds_per_value = 5e-8

    def search_space(self) -> SearchSpace:
        return {"ridge": [100, 10, 1, 0.1]}

    def _fit_path(self, job: Job) -> Fits:
        training, test = Labelled.of(job), job.test_bags()
        frame, ridges = Frame.of(training.bags.instances), np.array(job.values("ridge"))
        loss = partial(penalised_loss, frame.matrix, training, self.a, ridges)
        found = minimise(loss, np.zeros((len(job.path), len(frame.features) + 1)), self.max_steps, 1e-6)
        for point, converged in zip(found.points, found.converged, strict=True):
            model = LogisticModel(frame.affine(point[:-1], point[-1]), float(self.a), bool(converged))
            yield model, model.bag_scores(test)
