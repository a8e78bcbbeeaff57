"""RELIC: a tree on whole bags."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from milpipe.bags import Bags, Matrix
from milpipe.kernels.pooling import pooled
from milpipe.learners.classics.staged import Fits
from milpipe.learners.classics.trees.base import ReadableLearner, Tree, Wording
from milpipe.learners.classics.trees.bins import Binned
from milpipe.learners.classics.trees.growth import ENTROPY, Growth
from milpipe.learners.context import Context
from milpipe.parameters import check_positive, check_whole_number
from milpipe.selection.split import Split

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

    max_depth: int = 4
    min_leaf: float = 2

    needs_positive: ClassVar[bool] = False
    staged: ClassVar[tuple[str, ...]] = ("max_depth",)

    def check_params(self) -> None:
        super().check_params()
        check_whole_number("max_depth", self.max_depth, least=1)
        check_positive("min_leaf", self.min_leaf)

    def search_space(self) -> dict[str, list[Any]]:
        return {"max_depth": [1, 2, 3, 4, 8], "min_leaf": [2, 8]}

    def fits(self, context: Context, split: Split, variants: list[Self]) -> Fits:
        geometry, train = context.geometry, split.train
        extremes = geometry.shared.get("extremes", lambda: pooled(geometry.bags, _EXTREMES))
        binned = geometry.own.get(
            ("bins of extremes", self.max_bins), lambda: Binned.of(extremes, geometry.train, self.max_bins)
        )
        weights = self.bag_weights(context, train)
        deepest = max(variant.max_depth for variant in variants)
        tree = Growth(binned, train, context.signs > 0, weights, ENTROPY).greedily(deepest, self.min_leaf)
        for variant in variants:
            model = BagTree(tree.cut_at(variant.max_depth), geometry.bags.n_features)
            yield model, model.of_extremes(extremes[split.test])
