"""DD-SVM: a bag's vector is its distance to each of Diverse Density's optima."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.learners.base import Job
from milpipe.learners.classics.base import Labelled
from milpipe.learners.classics.density.concepts import Concepts, ConceptSearch
from milpipe.learners.classics.density.diverse_density import DensityModel
from milpipe.learners.classics.frame import Frame
from milpipe.learners.classics.learnt_vectors import LearntVectorSVC, embedded
from milpipe.learners.embedding.base import VectorExpansion
from milpipe.parameters import Count

_SAME = 0.05  # optima whose scaled targets differ by less than this share of their size are one


class PrototypeDistances(NamedTuple):
    """Each prototype's scaled distance to the nearest instance: the positive class's, then the negative's."""

    positive: Concepts
    negative: Concepts

    def __call__(self, bags: Bags) -> np.ndarray:
        return np.sqrt(np.hstack([np.minimum.reduceat(side.distances(bags), bags.offsets[:-1]) for side in self]))

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return sizes * (len(self.positive.features) + len(self.positive.losses) + len(self.negative.losses))


@dataclass(frozen=True, eq=False)
class PrototypeModel:
    svm: VectorExpansion
    positive: DensityModel
    converged: bool

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.svm.bag_scores(bags)

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.positive.instance_scores(bags)


def prototypes(concepts: Concepts, centre: np.ndarray) -> Concepts:
    """Return the distinct optima in the better half of the range of losses."""
    places = (concepts.targets - centre) * concepts.scales
    left, kept = np.flatnonzero(concepts.losses <= (concepts.losses[0] + concepts.losses[-1]) / 2), []
    while len(left):
        kept.append(left[0])
        left = left[np.linalg.norm(places[left] - places[left[0]], axis=1) > _SAME * np.linalg.norm(places[left[0]])]
    return concepts.subset(np.array(kept))


@dataclass(eq=False, repr=False, kw_only=True)
class DDSVM(ConceptSearch, LearntVectorSVC):
    """DD-SVM: an SVM on a bag's least scaled distance to each of a set of prototypes.

    The prototypes are Diverse Density's optima, for the labels as given and reversed, less duplicates and those in the
    worse half of the range of log-likelihoods. The paper starts from every instance (`n_starts=None`). An instance
    scores ln(2 × its mean probability under the positive prototypes), since a bag of one is far from most negative ones
    whatever its class.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    kernel : {"rbf", "linear"}, default "rbf"
        The kernel between two bags' vectors.
    gamma2 : float or str, default "auto"
        That RBF kernel's γ. "auto" is the power of two nearest to 1 / (the mean squared distance between vectors).
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver for small problems.
    n_starts : int or None, default 32
        Start from every instance of the smallest positive bags that hold this many. None takes all positive bags.
    scale : float, default 1.0
        The scales start equal, at this multiple of 1 / √(the sum of the features' variances).
    max_steps : int, default 10
        The most steps that L-BFGS takes from each start. A concept has two parameters per feature, so stopping early
        guards against overfitting.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The prototypes, and the SVM on the distances to them.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] Y. Chen and J. Z. Wang. Image categorization by learning and reasoning with regions. Journal of Machine
       Learning Research 5, 2004.

    Examples
    --------
    >>> from milpipe.learners import DDSVM
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = DDSVM().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    max_steps: Count = 10

    _seconds_per_value = 3e-8

    def _model_of(self, learnt: Any, job: Job) -> PrototypeModel:
        svm = super()._model_of(learnt, job)
        positive = DensityModel(svm.embedding.positive, noisy_or=True, threshold=np.log(0.5))
        return PrototypeModel(svm, positive, svm.converged)

    def _learn(self, job: Job) -> tuple[PrototypeDistances, np.ndarray]:
        training = Labelled.of(job)
        frame = Frame.of(training.bags.instances)
        sides = (training, training._replace(is_positive=~training.is_positive))
        embedding = PrototypeDistances(*(prototypes(self._concepts(side, frame), frame.centre) for side in sides))
        return embedding, embedded(embedding, job.geometry.bags)
