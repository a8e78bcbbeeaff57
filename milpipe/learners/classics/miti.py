"""MITI: a tree on instances, grown best first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from milpipe.bags import Bags
from milpipe.learners.classics.staged import BestInstance, Fits, check_not_negative
from milpipe.learners.classics.trees import Growth, ReadableLearner, Tree, Wording, spread_over
from milpipe.learners.context import Context
from milpipe.selection.split import Split


@dataclass(frozen=True, eq=False)
class InstanceTree(BestInstance):
    tree: Tree
    scores: np.ndarray

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.scores[self.tree.leaves(bags.load().instances)]

    def account(self, feature_names: Sequence[str] | None = None) -> str:
        words = Wording(feature_names)
        tree = self.tree.text(words.test, lambda node: words.verdict(self.scores[node], self.tree.weights[node]))
        return f"A bag is positive if any of its instances is. Counts are of instances.\n{tree}"


@dataclass(eq=False, repr=False, kw_only=True)
class MITI(ReadableLearner):
    """MITI (Blockeel, Page and Srinivasan 2005): a tree on instances that stops explaining a bag once it is covered.

    The open node with the highest positives / (instances + k) is expanded first, by the cut whose better child has the
    highest such ratio. A node without negatives becomes a positive leaf, and its bags leave all other nodes. There is
    no pruning. Under unequal weights, a class counts as absent from a node where it weighs less than half a mean bag of
    the other. An instance scores its leaf's ratio, less 1 in a negative leaf. `describe` prints the tree.

    Parameters
    ----------
    k : float, default 5
        The larger it is, the more a large node is preferred to a pure one.

    The other parameters are those of `BinnedLearner`.
    """

    k: float = 5

    seconds_per_value: ClassVar[float] = 5e-8

    def check_params(self) -> None:
        super().check_params()
        check_not_negative("k", self.k)

    def search_space(self) -> dict[str, list[Any]]:
        return {"k": [20, 5, 80]}

    def promise(self, weights: np.ndarray) -> np.ndarray:
        return weights[1] / (weights[0] + weights[1] + (self.k or 1e-300))

    def fits(self, context: Context, split: Split, variants: list[Self]) -> Fits:
        bags, train, signs = context.geometry.bags, split.train, context.signs
        owners, weights = bags.owners, spread_over(len(bags), train, context.weights(train, self.class_weight))
        growth = Growth(self.binned(context.geometry), bags.rows_of(train), signs[owners] > 0, weights[owners])
        negligible = [weights[train[signs[train] == sign]].mean() / 2 for sign in (1, -1)]
        waiting, positive_leaves = [0], []
        while waiting:
            node = max(waiting, key=lambda node: self.promise(growth.totals[node]))
            waiting.remove(node)
            total = growth.totals[node]
            if (total > negligible).all() and growth.split(node, lambda *sides: np.maximum(*map(self.promise, sides))):
                waiting += [growth.lower[node], growth.lower[node] + 1]
            elif total[1] > total[0]:
                positive_leaves.append(node)
                is_open = np.ones(len(bags), bool)
                is_open[owners[growth.rows[node]]] = False
                is_open |= signs < 0
                for other in waiting:
                    growth.rows[other] = growth.rows[other][is_open[owners[growth.rows[other]]]]
                    growth.totals[other] = growth.total(growth.rows[other])
        tree = growth.tree()
        model = InstanceTree(tree, self.promise(tree.weights.T) - ~np.isin(np.arange(len(tree.lower)), positive_leaves))
        return ((model, model.bag_scores(bags[split.test])) for _ in variants)
