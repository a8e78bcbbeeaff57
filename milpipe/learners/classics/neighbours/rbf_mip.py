"""RBF-MIP: a radial-basis network whose centres are bags."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.neighbours.base import DistanceLearner
from milpipe.parameters import Positive, number
from milpipe.solvers.ridge import linear_ridge


class RadialUnits(NamedTuple):
    """Σ coef × exp(−distance² / 2σ²) + bias, over the training bags at `used`."""

    used: np.ndarray
    sigma: float
    coef: np.ndarray
    bias: float

    def activations(self, distances: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * (distances / self.sigma) ** 2)

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        return self.activations(distances) @ self.coef + self.bias


def medoids(distances: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the most central member of each cluster, by average linkage."""
    if n_clusters >= len(distances):
        return np.arange(len(distances))
    labels = fcluster(linkage(squareform(distances, checks=False), "average"), n_clusters, "maxclust")
    totals = (distances * (labels[:, None] == labels)).sum(axis=1)
    order = np.lexsort((totals, labels))
    return order[np.diff(labels[order], prepend=0) > 0]


@dataclass(eq=False, repr=False, kw_only=True)
class RBFMIP(DistanceLearner):
    """RBF-MIP: a network of Gaussian units on the distances to clusters of bags.

    Each class's bags are clustered by average linkage, and a cluster's medoid is a unit's centre. The output weights
    are fitted to ±1, with a small ridge. An instance is scored as a bag of one.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    dissimilarity : {"meanmin", "minmin", "hausdorff"}, default "meanmin"
        The distance between bags: the mean, the least or the greatest of the distances from each instance to the
        nearest one in the other bag.
    share : float, default 0.4
        The number of clusters, as a share of each class's bags.
    width : float, default 0.6
        σ, as a multiple of the mean distance between centres.
    ridge : float, default 0.01
        The penalty on the squared output weights.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The bags at the units' centres, and the output weights.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] M.-L. Zhang and Z.-H. Zhou. Adapting RBF neural networks to multi-instance learning. Neural Processing
       Letters 23, 2006.

    Examples
    --------
    >>> from milpipe.learners import RBFMIP
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = RBFMIP().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    share: Annotated[float, number(above=0, most=1)] = 0.4
    width: Positive = 0.6
    ridge: Positive = 0.01

    _path_parameters = ("width", "ridge")

    def search_space(self) -> SearchSpace:
        return {"share": [0.2, 0.4, 0.8], "width": [0.6, 1.2, 0.3], "dissimilarity": ["meanmin", "minmin"]}

    def _fit_path(self, job: Job) -> Fits:
        train, distances = job.train, self._distances_to(job.geometry, job.train)
        signs, weights, among = job.signs, job.weights, distances[train]
        classes = (np.flatnonzero(signs == sign) for sign in (-1, 1))
        used = np.concatenate(
            [own[medoids(among[np.ix_(own, own)], math.ceil(self.share * len(own)))] for own in classes]
        )
        typical = among[np.ix_(used, used)].sum() / (len(used) * (len(used) - 1)) or 1.0
        for learner in job.path:
            units = RadialUnits(used, float(learner.width * typical), np.empty(0), 0.0)
            coef, bias = linear_ridge(units.activations(among[:, used]), signs, weights, learner.ridge)
            units = units._replace(coef=coef, bias=float(bias))
            yield units, units(distances[np.ix_(job.test, used)])
