"""Diverse Density and EM-DD."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from milpipe.bags import Bags
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.base import ClassicLearner, Labelled
from milpipe.learners.classics.density.concepts import Concepts, ConceptSearch, alternate
from milpipe.learners.classics.density.loss import CEILING, FLOOR, DensityLoss
from milpipe.parameters import Count
from milpipe.solvers.quasi_newton import Minima


def _log_mean(logs: np.ndarray) -> np.ndarray:
    return logsumexp(logs, axis=1) - np.log(logs.shape[1])


@dataclass(frozen=True, eq=False)
class DensityModel:
    """A score is ln(probability) − `threshold`, with the probability averaged over the concepts."""

    concepts: Concepts
    noisy_or: bool
    threshold: float = 0.0
    converged: bool = True

    def log_probabilities(self, bags: Bags) -> np.ndarray:
        """Return the log-probability of each bag under each concept."""
        distances = self.concepts.distances(bags)
        likeliest = -np.minimum.reduceat(distances, bags.offsets[:-1])
        if not self.noisy_or:
            return likeliest
        some = -np.expm1(np.add.reduceat(np.log1p(-CEILING * np.exp(-distances)), bags.offsets[:-1]))
        return np.where(some > FLOOR, np.log(np.maximum(some, FLOOR)), likeliest)

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return _log_mean(self.log_probabilities(bags)) - self.threshold

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return _log_mean(-self.concepts.distances(bags)) - self.threshold


def best_threshold(logs: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> float:
    """Return the cut among log-probabilities with the least weighted error: halfway between two probabilities."""
    order = np.argsort(logs)
    edges = np.concatenate([[-np.inf], logs[order], [max(0.0, logs.max())]])
    errors = np.append(0, np.where(is_positive, weights, -weights)[order].cumsum())
    errors[1:-1][np.diff(logs[order]) < 1e-9] = np.inf
    best = np.flatnonzero(errors <= errors.min() + 1e-9 * weights.mean())
    cut = best[len(best) // 2]
    return float(np.logaddexp(edges[cut], edges[cut + 1]) - np.log(2))


@dataclass(eq=False, repr=False, kw_only=True)
class DiverseDensity(ConceptSearch, ClassicLearner):
    """Diverse Density: a target point and feature scales, fitted under the noisy-or model.

    An instance is positive with probability p = exp(−Σ s²(x − t)²), and a bag with 1 − Π(1 − p). L-BFGS maximises the
    likelihood of the labels from several positive instances. The paper starts from all (`n_starts=None`), runs to
    convergence and keeps one optimum (`n_concepts=1`). The threshold has the least weighted error on the training bags.
    `model_.concepts` holds the targets and scales.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    n_starts : int or None, default 32
        Start from every instance of the smallest positive bags that hold this many. None takes all positive bags.
    scale : float, default 1.0
        The scales start equal, at this multiple of 1 / √(the sum of the features' variances).
    max_steps : int, default 30
        The most steps that L-BFGS takes from each start. A concept has two parameters per feature, so stopping early
        guards against overfitting.
    n_concepts : int, default 8
        Probabilities are averaged over this many of the best optima.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The `concepts` and the `threshold`.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] O. Maron and T. Lozano-Pérez. A framework for multiple-instance learning. NIPS, 1998.

    Examples
    --------
    >>> from milpipe.learners import DiverseDensity
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = DiverseDensity().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    n_concepts: Count = 8

    _noisy_or = True
    _path_parameters = ("n_concepts",)
    _seconds_per_value = 1e-7

    def search_space(self) -> SearchSpace:
        return {"n_concepts": [32, 8, 1], "scale": [1.0, 2.0]}

    def _fit_path(self, job: Job) -> Fits:
        training, test = Labelled.of(job), job.test_bags()
        most = max(learner.n_concepts for learner in job.path)
        whole = DensityModel(self._concepts(training).subset(slice(most)), self._noisy_or)
        known, tested = whole.log_probabilities(training.bags), whole.log_probabilities(test)
        for learner in job.path:
            best = slice(learner.n_concepts)
            threshold = best_threshold(_log_mean(known[:, best]), training.is_positive, training.weights)
            model = replace(whole, concepts=whole.concepts.subset(best), threshold=threshold)
            yield model, _log_mean(tested[:, best]) - threshold


@dataclass(eq=False, repr=False, kw_only=True)
class EMDD(DiverseDensity):
    """EM-DD: Diverse Density in which a bag has the probability of its likeliest instance.

    Each round chooses that instance in every bag, and takes up to `max_steps` steps on those alone. Rounds end when the
    choices repeat or the loss falls by under 1%. Optima are ranked by their loss on the training bags, never on others.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    n_starts : int or None, default 32
        Start from every instance of the smallest positive bags that hold this many. None takes all positive bags.
    scale : float, default 1.0
        The scales start equal, at this multiple of 1 / √(the sum of the features' variances).
    max_steps : int, default 5
        The most steps that L-BFGS takes from each start. A concept has two parameters per feature, so stopping early
        guards against overfitting.
    n_concepts : int, default 8
        Probabilities are averaged over this many of the best optima.
    max_rounds : int, default 10
        The most rounds of training.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The `concepts` and the `threshold`.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] Q. Zhang and S. A. Goldman. EM-DD: an improved multiple-instance learning technique. NIPS, 2001.

    Examples
    --------
    >>> from milpipe.learners import EMDD
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = EMDD().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    max_steps: Count = 5
    max_rounds: Count = 10

    _noisy_or = False
    _seconds_per_value = 3e-8

    def search_space(self) -> SearchSpace:
        return super().search_space() | {"scale": [1.0, 0.5, 2.0]}

    def _ascend(self, loss: DensityLoss, starts: np.ndarray) -> Minima:
        return alternate(loss, starts, self.max_steps, self.max_rounds)
