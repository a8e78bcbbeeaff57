"""Xu and Frank's boosting of instance trees."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from milpipe.bags import Bags
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.trees.base import LEAF, BinnedLearner, Tree
from milpipe.learners.classics.trees.bins import ROUNDING
from milpipe.learners.classics.trees.growth import GINI, Growth
from milpipe.learners.instance.pool import pooled
from milpipe.parameters import Count


def _votes(tree: Tree) -> np.ndarray:
    return np.where(tree.weights[:, 1] > tree.weights[:, 0], 1.0, -1.0)


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """An instance scores Σ weight × a tree's vote of ±1, and a bag the mean over its instances."""

    trees: tuple[Tree, ...]
    weights: tuple[float, ...]
    converged: bool = True

    def terms(self, bags: Bags) -> Iterator[np.ndarray]:
        instances = bags.load().instances
        return (
            weight * _votes(tree)[tree.leaves(instances)] for tree, weight in zip(self.trees, self.weights, strict=True)
        )

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return sum(self.terms(bags), np.zeros(bags.n_instances))

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return pooled(self.instance_scores(bags), bags.offsets, "mean")


def best_weight(margins: np.ndarray, weights: np.ndarray) -> float:
    """Return the a > 0 that minimises Σ weight × exp(−a × margin); 0 if there is none."""
    if weights @ margins <= ROUNDING * weights.sum() or weights[margins < 0].sum() <= 0:
        return 0.0

    def slope(a: float) -> float:
        return float(weights @ (margins * np.exp(-a * (margins - margins.min()))))

    high = 1.0
    while slope(high) > 0:
        high *= 2
    return float(brentq(slope, 0, high))


@dataclass(eq=False, repr=False, kw_only=True)
class MIBoosting(BinnedLearner):
    """MI-Boosting: AdaBoost on bags, in which a bag's vote is the mean of its instances' votes.

    Each round fits a Gini tree to instances that take their bag's label and share its weight, and finds the tree's
    weight by a line search. Boosting stops at a tree that is no better than chance or that outvotes no bag's label; if
    that is the first, it is kept at weight 1. All of a bag's instances count, so it suits bags with many witnesses.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    max_bins : int, default 128
        A feature with more distinct values has a threshold only at the widest gap in each of this many runs of them.
    n_rounds : int, default 50
        The most rounds of boosting.
    max_depth : int, default 2
        The greatest depth of a tree.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The `trees` and their `weights`.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] X. Xu and E. Frank. Logistic regression and boosting for labeled bags of instances. PAKDD, 2004.

    Examples
    --------
    >>> from milpipe.learners import MIBoosting
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[4, 4], [5, 5]], [[4, 5], [5, 5]], [[5, 4], [4, 4]]]
    >>> model = MIBoosting().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[4, 5], [5, 5]]]).tolist()
    [0, 1]
    """

    n_rounds: Count = 50
    max_depth: Count = 2

    needs_positive = False
    class_weight_moves_threshold = False  # not on training bags, which boosting fits regardless
    _path_parameters = ("n_rounds",)
    _seconds_per_value = 1e-7

    def search_space(self) -> SearchSpace:
        return {"n_rounds": [100, 50, 25, 10]}

    def _fit_path(self, job: Job) -> Fits:
        bags, train, binned = job.geometry.bags, np.unique(job.train), self._binned(job.geometry)
        weights = self._bag_weights(job)
        owners, rows, votes = bags.owners, bags.rows_of(train), np.zeros(bags.n_instances)
        is_positive, strengths = job.context.signs[owners] > 0, []
        trees: list[Tree] = []
        for _ in range(max(learner.n_rounds for learner in job.path)):
            growth = Growth(binned, rows, is_positive, (weights / bags.sizes)[owners], GINI)
            tree = growth.greedily(self.max_depth)
            for leaf, vote in zip(np.flatnonzero(tree.lower == LEAF), _votes(tree)[tree.lower == LEAF], strict=True):
                votes[growth.rows[leaf]] = vote
            margins = (pooled(votes, bags.offsets, "mean") * job.context.signs)[train]
            strength = best_weight(margins, weights[train])
            if strength or not trees:
                trees.append(tree)
                strengths.append(strength or 1.0)
            if not strength:
                break
            weights[train] *= np.exp(-strength * (margins - margins.min()))
            weights /= weights[train].mean()
        test = bags[job.test]
        terms = BoostedTrees(tuple(trees), tuple(strengths)).terms(test)
        by_round = np.cumsum([pooled(term, test.offsets, "mean") for term in terms], axis=0)
        for learner in job.path:
            kept = slice(learner.n_rounds)
            yield BoostedTrees(tuple(trees[kept]), tuple(strengths[kept])), by_round[kept][-1]
