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
    """RELIC (Ruffo 2000): a tree whose tests ask whether some, or every, instance of a bag passes a threshold.

    Tests are chosen by information gain, counted in bags. A limit on depth takes the place of pruning. Two tests may be
    met by different instances. A bag scores (positives − negatives) / (bags + 2) of its leaf, and an instance is scored
    as a bag of one. `describe` prints the tree.

    Parameters
    ----------
    max_depth : int, default 4
    min_leaf : float, default 2
        The least weight in a leaf, in bags of mean weight.

    The other parameters are those of `BinnedLearner`.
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
