"""RIPPER-MI: rules that a single instance must meet in full."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.kernels.compute.points import as_dense
from milpipe.learners.base import Fits, Job, SearchSpace
from milpipe.learners.classics.base import BestInstance
from milpipe.learners.classics.trees.base import ReadableLearner, Wording
from milpipe.learners.classics.trees.bins import ROUNDING, Binned, bag_extremes, weight_below
from milpipe.parameters import Count, Seed, number

Condition = tuple[int, bool]
"""A cut, and whether an instance must lie above it."""

_FAILURES = 3  # rules rejected in a row, each on a new division of the bags, before the search ends


class Rule(NamedTuple):
    """`weights` is the negative and the positive weight of the training bags that it was the first to cover."""

    features: np.ndarray
    thresholds: np.ndarray
    is_above: np.ndarray
    weights: np.ndarray

    @property
    def precision(self) -> float:
        return float((self.weights[1] + 1) / (self.weights.sum() + 2))


@dataclass(frozen=True, eq=False)
class RuleSet(BestInstance):
    """An instance scores the precision of the best rule that it meets, or −1."""

    rules: tuple[Rule, ...]

    def instance_scores(self, bags: Bags) -> np.ndarray:
        instances, scores = bags.load().instances, np.full(bags.n_instances, -1.0)
        for rule in sorted(self.rules, key=lambda rule: rule.precision):
            is_above = as_dense(instances[:, rule.features]) > rule.thresholds
            scores[(is_above == rule.is_above).all(axis=1)] = rule.precision
        return scores

    def account(self, feature_names: Sequence[str] | None = None) -> str:
        words = Wording(feature_names)
        if not self.rules:
            return "No rule held up, so every bag is negative."
        lines = ["A bag is positive if one of its instances meets a whole rule. Counts are of bags."]
        for rule in self.rules:
            tests = map(words.test, rule.features, rule.thresholds, rule.is_above)
            lines.append(f"if {' and '.join(tests)}: {words.verdict(1, rule.weights)}")
        return "\n".join([*lines, "else: negative"])


class _Cover(NamedTuple):
    """Counts bags, given rows of their instances in ascending order."""

    binned: Binned
    owners: np.ndarray
    is_positive: np.ndarray
    weights: np.ndarray

    def total(self, rows: np.ndarray) -> np.ndarray:
        bags = np.unique(self.owners[rows])
        return np.bincount(self.is_positive[bags], self.weights[bags], 2)

    def meeting(self, rows: np.ndarray, conditions: list[Condition]) -> np.ndarray:
        for cut, is_above in conditions:
            rows = rows[self.binned.passes(cut, rows) != is_above]
        return rows

    def best_condition(self, rows: np.ndarray) -> Condition | None:
        """Return the test with the highest FOIL gain. A bag stays covered if any of its instances passes."""
        total, (bags, sizes) = self.total(rows), np.unique(self.owners[rows], return_counts=True)
        if not total.all():
            return None
        extremes = bag_extremes(self.binned.codes, self.binned.owners, rows, offsets_from_sizes(sizes))
        labels = (np.arange(len(bags)), self.is_positive[bags], self.weights[bags])
        below = [weight_below(codes, *labels) for codes in extremes]
        negative, positive = np.hstack([below[0], total[:, None] - below[1]])
        useful = np.flatnonzero((positive > ROUNDING * total[1]) & (negative < (1 - ROUNDING) * total[0]))
        negative, positive = np.maximum(negative[useful], 0), positive[useful]
        gains = positive * np.log(positive / (positive + negative) * total.sum() / total[1])
        if not len(useful) or gains.max() <= 0:
            return None
        side, cut = divmod(int(useful[gains.argmax()]), len(self.binned.features))
        return self.binned.centred(cut, below[side]), bool(side)

    def grown(self, rows: np.ndarray) -> list[Condition]:
        conditions = []
        while condition := self.best_condition(rows):
            conditions.append(condition)
            rows = self.meeting(rows, [condition])
        return conditions

    def pruned(self, rows: np.ndarray, conditions: list[Condition]) -> list[Condition]:
        """Return the shortest beginning that covers the most positive less negative weight among these bags."""
        worth = []
        for condition in conditions:
            rows = self.meeting(rows, [condition])
            worth.append(np.diff(self.total(rows))[0])
        return conditions[: np.argmax(worth) + 1] if max(worth, default=-1) >= 0 else []


@dataclass(eq=False, repr=False, kw_only=True)
class RipperMI(ReadableLearner):
    """RIPPER-MI: rules, each of which covers a bag if one instance meets all its tests.

    A rule is grown by FOIL's gain, counted in bags, and cut back to its most accurate beginning on held-out bags. It is
    kept if it is right at least as often as wrong there, and more often on all open bags; the bags that it covers are
    then closed. The search ends after three rejections in a row; if there is no rule yet, one is grown unpruned.
    RIPPER's description-length stop and its revision of finished rules are not built. `describe` prints the rules.

    Parameters
    ----------
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    max_bins : int, default 128
        A feature with more distinct values has a threshold only at the widest gap in each of this many runs of them.
    holdout : float, default 1/3
        The share of each class's open bags that a rule is pruned on. Zero grows on all, and does not prune.
    max_rules : int, default 16
        The most rules to learn.
    random_state : int or None, default 0
        Seeds the choice of those bags.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The `rules`.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] Y. Chevaleyre and J.-D. Zucker. Solving multiple-instance and multiple-part learning problems with decision
       trees and rule sets. Canadian Conference on Artificial Intelligence, 2001.

    Examples
    --------
    >>> from milpipe.learners import RipperMI
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = RipperMI().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
    """

    holdout: Annotated[float, number(least=0, below=1)] = 1 / 3
    max_rules: Count = 16
    random_state: Seed = 0

    _path_parameters = ("max_rules",)
    _seconds_per_value = 3e-8

    def search_space(self) -> SearchSpace:
        return {"max_rules": [1, 2, 4, 16], "holdout": [1 / 3, 0]}

    def _fit_path(self, job: Job) -> Fits:
        bags, train, binned = job.geometry.bags, job.train, self._binned(job.geometry)
        weights = self._bag_weights(job)
        cover, random = (
            _Cover(binned, bags.owners, job.context.signs > 0, weights),
            np.random.default_rng(self.random_state),
        )
        left, most, failures = np.unique(train), max(learner.max_rules for learner in job.path), 0
        rules: list[Rule] = []
        while len(rules) < most and failures < _FAILURES + (not rules) and cover.is_positive[left].any():
            holdout = self.holdout if failures < _FAILURES else 0  # rather one unpruned rule than none
            classes = (random.permutation(left[cover.is_positive[left] == side]) for side in (False, True))
            held = np.sort(np.concatenate([own[: int(holdout * len(own))] for own in classes]))
            conditions = cover.grown(bags.rows_of(np.setdiff1d(left, held)))
            if len(held):
                conditions = cover.pruned(bags.rows_of(held), conditions)
            covered = cover.meeting(bags.rows_of(left), conditions)
            total, failures = cover.total(covered), failures + 1
            if conditions and total[1] > total[0]:
                cuts, is_above = map(np.array, zip(*conditions, strict=True))
                rules.append(Rule(binned.features[cuts], binned.thresholds[cuts], is_above, total))
                left, failures = np.setdiff1d(left, cover.owners[covered]), 0
        test = bags[job.test]
        for learner in job.path:
            model = RuleSet(tuple(rules[: learner.max_rules]))
            yield model, model.bag_scores(test)
