"""Xu and Frank's boosting of instance trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import brentq

from milpipe.bags import Bags
from milpipe.learners.classics.staged import Fits
from milpipe.learners.classics.trees.base import LEAF, BinnedLearner, Tree
from milpipe.learners.classics.trees.bins import ROUNDING
from milpipe.learners.classics.trees.growth import GINI, Growth
from milpipe.learners.context import Context
from milpipe.learners.instance.pool import pooled
from milpipe.parameters import check_whole_number
from milpipe.selection.split import Split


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
    """The a > 0 that minimises Σ weight × exp(−a × margin); 0 if there is none."""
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
    """MI-Boosting (Xu and Frank 2004): AdaBoost on bags, where a bag's vote is the mean of its instances' votes.

    Each round fits a Gini tree to instances that take their bag's label and share its weight, and finds the tree's
    weight by a line search. Boosting stops at a tree that is no better than chance or that outvotes no bag's label; if
    that is the first, it is kept at weight 1. All of a bag's instances count, so it suits bags with many witnesses.

    Parameters
    ----------
    n_rounds : int, default 50
    max_depth : int, default 2

    The other parameters are those of `BinnedLearner`.
    """

    n_rounds: int = 50
    max_depth: int = 2

    needs_positive: ClassVar[bool] = False
    class_weight_moves_threshold: ClassVar[bool] = False  # not on training bags, which boosting fits regardless
    staged: ClassVar[tuple[str, ...]] = ("n_rounds",)
    seconds_per_value: ClassVar[float] = 1e-7

    def check_params(self) -> None:
        super().check_params()
        check_whole_number("n_rounds", self.n_rounds, least=1)
        check_whole_number("max_depth", self.max_depth, least=1)

    def search_space(self) -> dict[str, list[Any]]:
        return {"n_rounds": [100, 50, 25, 10]}

    def fits(self, context: Context, split: Split, variants: list[Self]) -> Fits:
        bags, train, binned = context.geometry.bags, np.unique(split.train), self.binned(context.geometry)
        weights = self.bag_weights(context, split.train)
        owners, rows, votes = bags.owners, bags.rows_of(train), np.zeros(bags.n_instances)
        is_positive, strengths = context.signs[owners] > 0, []
        trees: list[Tree] = []
        for _ in range(max(variant.n_rounds for variant in variants)):
            growth = Growth(binned, rows, is_positive, (weights / bags.sizes)[owners], GINI)
            tree = growth.greedily(self.max_depth)
            for leaf, vote in zip(np.flatnonzero(tree.lower == LEAF), _votes(tree)[tree.lower == LEAF], strict=True):
                votes[growth.rows[leaf]] = vote
            margins = (pooled(votes, bags.offsets, "mean") * context.signs)[train]
            strength = best_weight(margins, weights[train])
            if strength or not trees:
                trees.append(tree)
                strengths.append(strength or 1.0)
            if not strength:
                break
            weights[train] *= np.exp(-strength * (margins - margins.min()))
            weights /= weights[train].mean()
        test = bags[split.test]
        terms = BoostedTrees(tuple(trees), tuple(strengths)).terms(test)
        by_round = np.cumsum([pooled(term, test.offsets, "mean") for term in terms], axis=0)
        for variant in variants:
            kept = slice(variant.n_rounds)
            yield BoostedTrees(tuple(trees[kept]), tuple(strengths[kept])), by_round[kept][-1]
