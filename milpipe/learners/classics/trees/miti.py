"""MITI: a tree on instances, grown best first."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from milpipe.bags import Bags
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.base import BestInstance
from milpipe.learners.classics.trees.base import ReadableLearner, Tree, Wording
from milpipe.learners.classics.trees.growth import PROMISE, Growth
from milpipe.parameters import NotNegative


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
    """MITI: a decision tree on instances, which stops explaining a bag once it is covered.

    The open node with the highest positives / (instances + k) is expanded first, by the cut whose better child has the
    highest such ratio. A node without negatives becomes a positive leaf, and its bags leave all other nodes. There is
    no pruning. Under unequal weights, a class counts as absent from a node where it weighs less than half a mean bag of
    the other. An instance scores its leaf's ratio, less 1 in a negative leaf. `describe` prints the tree.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    max_bins : int, default 128
        A feature with more distinct values has a threshold only at the widest gap in each of this many runs of them.
    k : float, default 5
        The larger it is, the more a large node is preferred to a pure one.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The `tree`, and the `scores` of its nodes.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] H. Blockeel, D. Page and A. Srinivasan. Multi-instance tree learning. ICML, 2005.

    Examples
    --------
    >>> from milpipe.learners import MITI
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = MITI().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    k: NotNegative = 5

    _seconds_per_value = 5e-8

    def search_space(self) -> SearchSpace:
        return {"k": [20, 5, 80]}

    def _fit_path(self, job: Job) -> Fits:
        bags, train, signs = job.geometry.bags, job.train, job.context.signs
        owners, weights, binned = bags.owners, self._bag_weights(job), self._binned(job.geometry)
        growth = Growth(binned, bags.rows_of(train), signs[owners] > 0, weights[owners], PROMISE, self.k)
        negligible = [weights[train[signs[train] == sign]].mean() / 2 for sign in (1, -1)]
        positive_leaves = _best_first(growth, bags, negligible)
        nodes = range(len(growth.lower))
        model = InstanceTree(growth.tree(), np.array([*map(growth.worth, nodes)]) - ~np.isin(nodes, positive_leaves))
        return ((model, model.bag_scores(bags[job.test])) for _ in job.path)


def _best_first(growth: Growth, bags: Bags, negligible: list[float]) -> list[int]:
    """Grow the whole tree, and return its positive leaves."""
    owners, leaf_of, is_open = bags.owners, np.zeros(bags.n_instances, np.intp), np.ones(len(bags), bool)
    waiting, queue, positive_leaves = {0: 0.0}, [(0.0, 0)], []
    while queue:
        rank, node = heappop(queue)
        if waiting.get(node) != rank:  # it has left, or has moved in the queue
            continue
        del waiting[node]
        total, rows, changed = growth.totals[node], growth.rows[node], []
        if (total > negligible).all() and growth.split(node):
            changed = [growth.lower[node], growth.lower[node] + 1]
            for child in changed:
                leaf_of[growth.rows[child]] = child
        elif total[1] > total[0]:
            positive_leaves.append(node)
            covered = np.unique(owners[rows[growth.is_positive[rows]]])
            is_open[covered] = False
            changed = [other for other in np.unique(leaf_of[bags.rows_of(covered)]).tolist() if other in waiting]
            for other in changed:
                growth.rows[other] = growth.rows[other][is_open[owners[growth.rows[other]]]]
                growth.totals[other] = growth.total(growth.rows[other])
        for other in changed:
            waiting[other] = -growth.worth(other)
            heappush(queue, (waiting[other], other))
    return positive_leaves
