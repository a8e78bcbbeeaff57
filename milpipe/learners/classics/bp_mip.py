"""BP-MIP: a neural network trained through each bag's top instance."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import expit

from milpipe.bags import Bags, Matrix
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.base import BestInstance, ClassicLearner, Labelled
from milpipe.learners.classics.frame import Affine, Frame
from milpipe.learners.classics.trees.searches import first_least
from milpipe.parameters import Count, NotNegative, Seed, number

_MOMENTUM, _MEMORY = 0.9, 0.999


@dataclass(frozen=True, eq=False)
class Network(BestInstance):
    """An instance scores the logit of the network's output."""

    hidden: Affine
    output: np.ndarray
    bias: float

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return np.tanh(self.hidden(bags)) @ self.output + self.bias


class Layers(NamedTuple):
    """Views of one flat vector of parameters."""

    inner: np.ndarray
    inner_bias: np.ndarray
    outer: np.ndarray
    outer_bias: np.ndarray

    @classmethod
    def of(cls, flat: np.ndarray, n_hidden: int) -> "Layers":
        rows = flat[:-1].reshape(-1, n_hidden)
        return cls(rows[:-2], rows[-2], rows[-1], flat[-1:])


def loss_and_gradient(layers: Layers, matrix: Matrix, training: Labelled, margin: float) -> tuple[float, np.ndarray]:
    """Return the weighted mean of ½ shortfall², by which a bag's largest output misses ½ ± margin."""
    bags, signs = training.bags, np.where(training.is_positive, 1.0, -1.0)
    hidden = matrix @ layers.inner
    hidden += layers.inner_bias
    logits = np.tanh(hidden, out=hidden) @ layers.outer
    (top,) = first_least(-logits[None], bags.offsets)
    outputs, hidden = expit(logits[top] + layers.outer_bias), hidden[top]
    shortfalls, shares = np.maximum(margin - signs * (outputs - 0.5), 0), training.weights / training.weights.sum()
    slopes = (-signs * shares * shortfalls * outputs * (1 - outputs)).astype(hidden.dtype)
    inward = slopes[:, None] * layers.outer * (1 - hidden**2)
    parts = [(matrix[top].T @ inward).ravel(), inward.sum(axis=0), slopes @ hidden, slopes.sum(keepdims=True)]
    return float(shares @ shortfalls**2 / 2), np.concatenate(parts)


@dataclass(eq=False, repr=False, kw_only=True)
class BPMIP(ClassicLearner):
    """BP-MIP: a network with one hidden layer that scores instances, of which a bag takes the highest.

    A bag's loss is half the squared amount by which that output misses ½ + `margin` if it is positive, or ½ − `margin`
    if not. Its gradient flows through the top instance alone. The paper has no margin and updates after each bag; here
    each epoch is one Adam step on all bags, with tanh hidden units and weight decay.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    n_hidden : int, default 16
        The number of hidden units.
    n_epochs : int, default 100
        The number of steps, each on all training bags.
    learning_rate : float, default 0.01
        Adam's step size.
    margin : float, default 0.4
        Below 0.5. With 0, training stops as soon as every bag is on the right side of ½, however barely.
    decay : float, default 0.001
        The loss gains decay × ‖weights‖² / 2.
    random_state : int or None, default 0
        Seeds the first weights.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The network's weights.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] Z.-H. Zhou and M.-L. Zhang. Neural networks for multi-instance learning. International Conference on
       Intelligent Information Technology, 2002.

    Examples
    --------
    >>> from milpipe.learners import BPMIP
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = BPMIP().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    n_hidden: Count = 16
    n_epochs: Count = 100
    learning_rate: Annotated[float, number(above=0, below=100)] = 0.01
    margin: Annotated[float, number(least=0, below=0.5)] = 0.4
    decay: NotNegative = 0.001
    random_state: Seed = 0

    _path_parameters = ("n_epochs",)
    _seconds_per_value = 5e-8

    def search_space(self) -> SearchSpace:
        return {"n_epochs": [200, 100, 50, 25]}

    def _fit_path(self, job: Job) -> Fits:
        training, test = Labelled.of(job), job.test_bags()
        frame, random = Frame.of(training.bags.instances), np.random.default_rng(self.random_state)
        matrix, width = frame.matrix.astype(np.float32), len(frame.features)
        flat, decay, mean, square = np.zeros((4, (width + 2) * self.n_hidden + 1), np.float32)
        layers, decays = Layers.of(flat, self.n_hidden), Layers.of(decay, self.n_hidden)
        for weights, rates in ((layers.inner, decays.inner), (layers.outer, decays.outer)):
            weights[:], rates[:] = random.normal(0, 0.5 / np.sqrt(len(weights)), weights.shape), self.decay
        wanted, models = {learner.n_epochs for learner in job.path}, {}
        for epoch in range(1, max(wanted) + 1):
            gradient = loss_and_gradient(layers, matrix, training, self.margin)[1] + decay * flat
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _MEMORY) * (gradient**2 - square)
            rate = self.learning_rate * (1 - _MEMORY**epoch) ** 0.5 / (1 - _MOMENTUM**epoch)
            flat -= rate * mean / (np.sqrt(square) + 1e-9)
            if epoch in wanted:
                now = Layers.of(flat.astype(np.float64), self.n_hidden)
                models[epoch] = Network(frame.affine(now.inner, now.inner_bias), now.outer, float(now.outer_bias[0]))
        return ((models[learner.n_epochs], models[learner.n_epochs].bag_scores(test)) for learner in job.path)
