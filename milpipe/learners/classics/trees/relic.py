"""RELIC: a tree on whole bags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from milpipe.bags import Bags, Matrix
from milpipe.kernels.pooling import pooled
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.trees.base import ReadableLearner, Tree, Wording
from milpipe.learners.classics.trees.bins import Binned
from milpipe.learners.classics.trees.growth import ENTROPY, Growth
from milpipe.parameters import Count, Positive

_EXTREMES = ("max", "min")


@dataclass(frozen=True, eq=False)
class BagTree:
    """The tree's features are each feature's maximum over the bag, and then each one's minimum."""

    tree: Tree
    n_features: int
    converged: bool = True

    @property
    def scores(self) -> np.ndarray:
        negative, positive = self.tree.weights.T
        return np.round((positive - negative) / (positive + negative + 2), 12)

    def of_extremes(self, extremes: Matrix) -> np.ndarray:
        return self.scores[self.tree.leaves(extremes)]

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.of_extremes(pooled(bags, _EXTREMES))

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())

    def account(self, feature_names: Sequence[str] | None = None) -> str:
        words = Wording(feature_names)

        def question(column: int, threshold: float) -> str:
            is_minimum, feature = divmod(column, self.n_features)
            return f"{'every' if is_minimum else 'some'} instance has {words.test(feature, threshold)}"

        scores = self.scores
        tree = self.tree.text(question, lambda node: words.verdict(scores[node], self.tree.weights[node]))
        return f"Counts are of bags.\n{tree}"


@dataclass(eq=False, repr=False, kw_only=True)
class RELIC(ReadableLearner):
    """RELIC: a decision tree whose tests ask whether some, or every, instance of a bag passes a threshold.

    Tests are chosen by information gain, counted in bags. A limit on depth takes the place of pruning. Two tests may be
    met by different instances. A bag scores (positives − negatives) / (bags + 2) of its leaf, and an instance is scored
    as a bag of one. `describe` prints the tree.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    max_bins : int, default 128
        A feature with more distinct values has a threshold only at the widest gap in each of this many runs of them.
    max_depth : int, default 4
        The greatest depth of a tree.
    min_leaf : float, default 2
        The least weight in a leaf, in bags of mean weight.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The `tree`.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] G. Ruffo. Learning single and multiple instance decision trees for computer security applications. PhD
       thesis, University of Turin, 2000.

    Examples
    --------
    >>> from milpipe.learners import RELIC
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = RELIC().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    max_depth: Count = 4
    min_leaf: Positive = 2

    needs_positive = False
    _path_parameters = ("max_depth",)

    def search_space(self) -> SearchSpace:
        return {"max_depth": [1, 2, 3, 4, 8], "min_leaf": [2, 8]}

    def _fit_path(self, job: Job) -> Fits:
        geometry, train = job.geometry, job.train
        extremes = geometry.shared.get("extremes", lambda: pooled(geometry.bags, _EXTREMES))
        binned = geometry.own.get(
            ("bins of extremes", self.max_bins), lambda: Binned.of(extremes, geometry.train, self.max_bins)
        )
        weights = self._bag_weights(job)
        deepest = max(learner.max_depth for learner in job.path)
        tree = Growth(binned, train, job.context.signs > 0, weights, ENTROPY).greedily(deepest, self.min_leaf)
        for learner in job.path:
            model = BagTree(tree.cut_at(learner.max_depth), geometry.bags.n_features)
            yield model, model.of_extremes(extremes[job.test])
