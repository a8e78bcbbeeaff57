"""Auer and Ortner's boosting of balls."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.compiled import compiled
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import HasSpread
from milpipe.kernels.tables.per_instance import NearestTable
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.base import ClassicLearner
from milpipe.parameters import Count
from milpipe.selection.candidates import Candidate

_TIE = 1e-10


class Balls(NamedTuple):
    """A ball votes its weight for a bag with an instance inside, and against any other. `rows` are the centres'."""

    rows: np.ndarray
    radii: np.ndarray
    weights: np.ndarray

    def scores(self, squared_distances: np.ndarray) -> np.ndarray:
        return np.where(np.sqrt(squared_distances) <= self.radii, 1.0, -1.0) @ self.weights


@dataclass(frozen=True, eq=False)
class BallModel:
    centres: Bags
    balls: Balls
    origin: np.ndarray | None
    converged: bool = True

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.balls.scores(NearestTable().between(bags, self.centres, self.origin, [0.0])[0])

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())


def boost(distances: np.ndarray, signs: np.ndarray, weights: np.ndarray, n_rounds: int) -> Balls:
    """Run AdaBoost, given the distance from each possible centre (a row) to each bag."""
    order = np.argsort(distances, axis=1).T.astype(np.uint32, order="C")
    found = Balls(np.empty(n_rounds, np.int64), *np.empty((2, n_rounds)))
    n_found = _boost(np.ascontiguousarray(distances), order, signs, signs * weights / weights.sum(), found)
    return Balls(*(column[:n_found] for column in found))


@compiled
def _boost(distances: np.ndarray, order: np.ndarray, signs: np.ndarray, signed: np.ndarray, found: Balls) -> int:
    """Fill `found`, and count the rounds. `signed`, the bags' weights times their signs, is written over."""
    for done in range(len(found.rows)):
        row, place = _best_ball(distances, order, signed)
        own, radius, error = distances[row], np.inf if place >= 0 else -1.0, 0.0
        if 0 <= place < len(order) - 1:
            radius = (own[order[place, row]] + own[order[place + 1, row]]) / 2
        for bag in range(len(own)):
            error += abs(signed[bag]) * ((own[bag] <= radius) != (signs[bag] > 0))
        error = min(max(error, _TIE), 0.5)
        found.rows[done], found.radii[done], found.weights[done] = row, radius, np.log((1 - error) / error) / 2
        if not _TIE < error < 0.5 - _TIE:
            return done + 1
        for bag in range(len(own)):
            signed[bag] /= 2 * (error if (own[bag] <= radius) != (signs[bag] > 0) else 1 - error)
    return len(found.rows)


@compiled
def _best_ball(distances: np.ndarray, order: np.ndarray, signed: np.ndarray) -> tuple[int, int]:
    """Return the centre, and the rank of the farthest bag inside, with the most signed weight inside.

    −1 is the empty ball.

    A ball's edge lies halfway between two bags. Of equally good balls, the one with the most room there is taken.
    """
    total = signed.sum()
    best, best_room, row, last = max(total, 0.0), 0.0, 0, len(order) - 1 if total > 0 else -1
    inside = np.zeros(order.shape[1])
    for place in range(len(order) - 1):
        bags = order[place]
        for centre in range(len(inside)):
            inside[centre] += signed[bags[centre]]
            gain = inside[centre] - best
            if gain > -_TIE:
                outer = distances[centre, order[place + 1, centre]]
                room = (outer - distances[centre, bags[centre]]) / max(outer, 1e-300)
                if room > 1e-8 and (gain > _TIE or room > best_room + _TIE):
                    best, best_room, row, last = inside[centre], room, centre, place
    return row, last


@dataclass(eq=False, repr=False, kw_only=True)
class OptimalBall(ClassicLearner):
    """AdaBoost whose weak rule is "some instance lies in this ball".

    Each round takes the Euclidean ball with the least weighted error among all those centred on an instance of a
    positive bag. Centres are not moved afterwards. Boosting ends at a ball without error. An instance is scored as a
    bag of one.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags in the first round.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    n_rounds : int, default 100
        The most rounds of boosting.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The balls' centres, radii and weights.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] P. Auer and R. Ortner. A boosting approach to multiple instance learning. ECML, 2004.

    Examples
    --------
    >>> from milpipe.learners import OptimalBall
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = OptimalBall().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    n_rounds: Count = 100

    class_weight_moves_threshold = False  # not on training bags, which boosting fits regardless
    _path_parameters = ("n_rounds",)

    def search_space(self) -> SearchSpace:
        return {"n_rounds": [200, 50, 10]}

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        return [Layer(NearestTable())]

    def _fit_path(self, job: Job) -> Fits:
        geometry, train = job.geometry, job.train
        positives = train[job.signs > 0]
        rows = geometry.bags.rows_of(positives)
        if len(train) == len(geometry.bags) and 3 * len(rows) < geometry.bags.n_instances:
            # No other split will want the whole table, and these columns cost less than its triangle.
            table = NearestTable().between(geometry.bags, geometry.bags[positives], geometry.origin, [0.0])[0]
        else:
            table = geometry.values(Layer(NearestTable())).take(rows, axis=1)
        weights, most = job.weights, max(learner.n_rounds for learner in job.path)
        found = boost(np.sqrt(table[train].T, order="C"), job.signs, weights, most)
        for learner in job.path:
            balls = Balls(*(column[: learner.n_rounds] for column in found))
            yield balls._replace(rows=rows[balls.rows]), balls.scores(table[np.ix_(job.test, balls.rows)])

    def _model_of(self, learnt: Balls, job: Job) -> BallModel:
        return BallModel(job.geometry.bags.singletons()[learnt.rows].copy(), learnt, job.geometry.origin)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 2e-3 + 5e-8 * len(sizes) * float(sizes.sum())
