"""Citation-kNN, and CkNN-ROI for key instances."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np

from milpipe.bags import BagsLike
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.neighbours.base import DistanceLearner, DistanceModel
from milpipe.parameters import Count, whole

_TIED = 1 + 1e-8  # a distance moves in its last digits with the bags that it is computed alongside


@dataclass(frozen=True, eq=False)
class Voters:
    """The positive less the negative share of the votes. A training bag cites what lies within its `reach`."""

    references: int
    reach: np.ndarray
    signs: np.ndarray
    weights: np.ndarray

    used: ClassVar[slice] = slice(None)

    def votes(self, distances: np.ndarray) -> np.ndarray:
        rank = min(self.references, distances.shape[1]) - 1
        is_referenced = distances <= np.partition(distances, rank, axis=1)[:, [rank]] * _TIED
        return np.add(is_referenced, distances <= self.reach * _TIED, dtype=np.float64) * self.weights

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        votes = self.votes(distances)
        return np.round(votes @ self.signs / votes.sum(axis=1), 12)  # so that a tie is exactly zero


class RegionVoters(Voters):
    """The positive less the negative votes. Which class has the nearest bag adds less than half a vote."""

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        negative, positive = (distances[:, self.signs == sign].min(axis=1) for sign in (-1, 1))
        nearness = (negative - positive) / np.maximum(negative + positive, 1e-300)
        return self.votes(distances) @ self.signs / self.weights.mean() + nearness / 2


@dataclass(eq=False, repr=False, kw_only=True)
class CitationKNN(DistanceLearner):
    """Citation-kNN: a vote of a bag's nearest training bags, and of those that it is near to.

    A bag may vote twice, bags tied for the last place all vote, and a tied vote is negative. The score is the positive
    less the negative share of the weighted votes. An instance is scored as a bag of one.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    dissimilarity : {"meanmin", "minmin", "hausdorff"}, default "meanmin"
        The distance between bags: the mean, the least or the greatest of the distances from each instance to the
        nearest one in the other bag. The paper uses "minmin", which fails where bags of both classes share a
        background.
    references : int, default 2
        The number of nearest training bags that vote.
    citers : int, default 4
        A training bag also votes if the query would be among its own this many nearest.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The training bags, and their labels and weights as voters.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] J. Wang and J.-D. Zucker. Solving the multiple-instance problem: a lazy learning approach. ICML, 2000.

    Examples
    --------
    >>> from milpipe.learners import CitationKNN
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = CitationKNN().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    references: Count = 2
    citers: Annotated[int, whole(0)] = 4

    _path_parameters = ("references", "citers")

    def search_space(self) -> SearchSpace:
        return {"references": [2, 3, 5, 9], "citers": [2, 4, 6, 10], "dissimilarity": ["minmin", "meanmin"]}

    def _fit_path(self, job: Job) -> Fits:
        train, distances = job.train, self._distances_to(job.geometry, job.train)
        among = distances[train]
        np.fill_diagonal(among, -1.0)  # takes rank 0, and is the reach of a bag that cites nothing
        among.sort(axis=1)
        signs, weights = job.signs, job.weights
        for learner in job.path:
            reach = among[:, learner.citers].copy() if learner.citers < len(train) else np.full(len(train), np.inf)
            voters = Voters(learner.references, reach, signs, weights)
            yield voters, voters(distances[job.test])


class CkNNROI(CitationKNN):
    """CkNN-ROI: Citation-kNN, with instance scores that are made for finding the region of interest.

    Bags score as under `CitationKNN`. An instance, as a bag of one, scores its positive less its negative votes. Equal
    counts are ordered by the distances to the nearest bag of either class.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    dissimilarity : {"meanmin", "minmin", "hausdorff"}, default "meanmin"
        The distance between bags: the mean, the least or the greatest of the distances from each instance to the
        nearest one in the other bag. The paper uses "minmin", which fails where bags of both classes share a
        background.
    references : int, default 2
        The number of nearest training bags that vote.
    citers : int, default 4
        A training bag also votes if the query would be among its own this many nearest.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The training bags, and their labels and weights as voters.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] Z.-H. Zhou, X.-B. Xue and Y. Jiang. Locating regions of interest in CBIR with multi-instance learning
       techniques. Australian Joint Conference on Artificial Intelligence, 2005.

    Examples
    --------
    >>> from milpipe.learners import CkNNROI
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = CkNNROI().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    needs_positive = True

    def _model_of(self, learnt: Any, job: Job) -> DistanceModel:
        return replace(super()._model_of(learnt, job), instance_rule=RegionVoters(**vars(learnt)))

    def regions(self, bags: BagsLike) -> np.ndarray:
        """Return, for each bag predicted positive, the position within it of its key instance; for the others, −1."""
        return np.where(self.predict(bags) == self.pos_label_, self.key_instances(bags), -1)
