"""The iterated-discrim axis-parallel rectangle."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.errors import InputError
from milpipe.kernels.compute.points import as_dense
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.backfitting import grow
from milpipe.learners.classics.base import BestInstance, ClassicLearner, Labelled
from milpipe.learners.classics.frame import columns_of, varying_features
from milpipe.parameters import Count, Positive, Probability

MAX_VALUES = 200_000_000  # instances × varying features, which are held dense


@dataclass(frozen=True, eq=False)
class Rectangle(BestInstance):
    """An instance scores 1 at the centre and 0 on the boundary, by the feature on which it lies farthest out."""

    features: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def holds(self, values: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce((self.lower <= values) & (values <= self.upper), axis=1)

    def instance_scores(self, bags: Bags) -> np.ndarray:
        values = as_dense(bags.load().instances[:, self.features])
        inside = np.minimum(values - self.lower, self.upper - values)
        return (inside / np.maximum((self.upper - self.lower) / 2, 1e-150)).min(axis=1)


def discriminating(outside: np.ndarray, weights: np.ndarray, margin: float) -> np.ndarray:
    """Choose features greedily until every negative that lies `outside` the box at all is well excluded by one."""
    excludes = (outside > 0) & (outside >= np.minimum(outside.max(axis=1, keepdims=True), margin))
    counts, is_left, chosen = weights @ excludes, excludes.any(axis=1), []
    while is_left.any():
        chosen.append(int(counts.argmax()))
        done = np.flatnonzero(is_left & excludes[:, chosen[-1]])
        counts -= weights[done] @ excludes[done]
        is_left[done], counts[chosen[-1]] = False, -np.inf
    return np.sort(chosen) if chosen else np.arange(outside.shape[1])


def lower_quantiles(values: np.ndarray, weights: np.ndarray, widths: np.ndarray, mass: float) -> np.ndarray:
    """Return, for each column, the point with `mass` below it under a Gaussian density estimate, by bisection."""
    low, high = values.min(axis=0) + ndtri(mass) * widths, values.max(axis=0)
    for _ in range(20):
        middle = (low + high) / 2
        is_low = weights @ ndtr((middle - values) / widths) < mass * weights.sum()
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return low


class _Search:
    """The steps, on one training set. Until `expanded`, a rectangle's features count the varying ones only."""

    def __init__(self, training: Labelled, n_seeds: int) -> None:
        bags, is_positive, self.weights = training
        self.varying, self.n_seeds = varying_features(bags.instances), n_seeds
        if bags.n_instances * len(self.varying) > MAX_VALUES:
            raise InputError(
                f"APR takes at most {MAX_VALUES:,} instances × varying features, and there are {bags.n_instances:,} × "
                f"{len(self.varying):,}. RIPPER-MI learns rectangles too, and keeps sparse bags sparse."
            )
        x = np.ascontiguousarray(as_dense(columns_of(bags.instances, self.varying)), dtype=np.float64)
        self.unit = float(np.sqrt(x.var(axis=0).mean())) or 1.0
        of_positive, self.offsets = is_positive[bags.owners], offsets_from_sizes(bags.sizes[is_positive])
        self.positives, self.positive_owners = x[of_positive], bags.owners[of_positive]
        self.negatives, self.negative_owners = x[~of_positive], bags.owners[~of_positive]
        self.odds = self.weights[~is_positive].mean() / self.weights[is_positive].mean()
        smallest_first = np.argsort(bags.sizes[self.positive_owners], kind="stable")
        self.first = self.tight(np.arange(len(self.varying)), smallest_first[: n_seeds - 1])

    def tight(self, features: np.ndarray, seeds: np.ndarray) -> tuple[Rectangle, np.ndarray]:
        """Return the best of the rectangles grown on these features, and the rows that it was drawn around."""
        positives, negatives = columns_of(self.positives, features), columns_of(self.negatives, features)

        def faults(box: Rectangle) -> tuple[float, float]:
            return self.weights[np.unique(self.negative_owners[box.holds(negatives)])].sum(), sum(box.upper - box.lower)

        picks = grow(positives, self.offsets, seeds)
        boxes = [Rectangle(features, rows.min(axis=0), rows.max(axis=0)) for rows in positives[picks]]
        return min(zip(boxes, picks, strict=True), key=lambda found: faults(found[0]))

    def discriminate(self, margin: float) -> Rectangle:
        box, picks = self.first
        while True:
            negatives = columns_of(self.negatives, box.features)
            outside = np.maximum(box.lower - negatives, negatives - box.upper)
            kept = discriminating(outside, self.weights[self.negative_owners], margin * self.unit)
            if len(kept) == len(box.features):
                return box
            box, picks = self.tight(box.features[kept], picks[: int(self.n_seeds > 1)])

    def expanded(self, box: Rectangle, tau: float, epsilon: float) -> Rectangle:
        values = self.positives[:, box.features]
        inside = box.holds(values)
        values, weights = values[inside], self.weights[self.positive_owners[inside]]
        widths = np.maximum(box.upper - box.lower, 1e-3 * self.unit) / (2 * ndtri((1 + tau) / 2))
        tail = epsilon * self.odds / (epsilon * self.odds + 1 - epsilon) / 2
        lower, upper = (side * lower_quantiles(side * values, weights, widths, tail) for side in (1, -1))
        return Rectangle(self.varying[box.features], lower, upper)


@dataclass(eq=False, repr=False, kw_only=True)
class APR(ClassicLearner):
    """The iterated-discrim axis-parallel rectangle: a bag is positive if one of its instances lies inside.

    A rectangle with a small sum of sides is grown over one instance of every positive bag, with backfitting. Features
    that exclude the negatives are selected, and the two steps repeat until the selection is stable. Each side then
    moves to a tail of a Gaussian density estimate of the positive instances inside.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags. The odds of `epsilon` are multiplied by the mean weight of a
        negative bag over that of a positive one.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    margin : float, default 1.0
        A feature excludes a negative that lies this far outside, or farther than on any other feature. The unit is the
        root of the varying features' mean variance.
    tau : float, default 0.99
        The estimate's kernel, centred on a side's interval, has this mass within it.
    epsilon : float, default 0.02
        The mass that is left outside each interval, half at either end.
    n_seeds : int, default 8
        Rectangles to grow at first: from the centre of the data, and from instances of the smallest positive bags. The
        one that lets in the fewest negative bags is kept, of those the smallest, and it adds a seed to the next round.
        The paper grows only the central one, which finds the background wherever all positive bags have some.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The rectangle's `features`, and their `lower` and `upper` bounds.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] T. G. Dietterich, R. H. Lathrop and T. Lozano-Pérez. Solving the multiple instance problem with axis-parallel
       rectangles. Artificial Intelligence 89, 1997.

    Examples
    --------
    >>> from milpipe.learners import APR
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = APR().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    margin: Positive = 1.0
    tau: Probability = 0.99
    epsilon: Probability = 0.02
    n_seeds: Count = 8

    _path_parameters = ("margin", "tau", "epsilon")
    _seconds_per_value = 3e-8

    def search_space(self) -> SearchSpace:
        return {"margin": [1.0, 0.25, 2.0], "tau": [0.99, 0.999], "epsilon": [0.02, 0.005, 0.06]}

    def _fit_path(self, job: Job) -> Fits:
        search = _Search(Labelled.of(job), self.n_seeds)
        boxes = {margin: search.discriminate(margin) for margin in {learner.margin for learner in job.path}}
        test = job.test_bags()
        for learner in job.path:
            model = search.expanded(boxes[learner.margin], learner.tau, learner.epsilon)
            yield model, model.bag_scores(test)
