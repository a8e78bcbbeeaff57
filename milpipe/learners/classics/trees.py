"""Decision trees on binned features, and the base of the learners that use bins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from milpipe.bags import Matrix
from milpipe.data.targets import Target
from milpipe.errors import InputError
from milpipe.kernels.geometry import Geometry
from milpipe.kernels.points import as_dense
from milpipe.learners.classics.bins import Binned, weight_below
from milpipe.learners.classics.staged import StagedLearner
from milpipe.learners.one_vs_rest import StackedModels, Unanimous
from milpipe.parameters import check_whole_number

LEAF = -1
ROUNDING = 1e-9  # of sums of weights, as a share of their total

Merit = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Given the (negative, positive) weights on either side of each cut, how good each is."""


class Tree(NamedTuple):
    """Node i sends x to `lower[i]` if x[features[i]] ≤ thresholds[i], and else to the node after that.

    `weights[i]` is the negative and the positive training weight that reached it.
    """

    features: np.ndarray
    thresholds: np.ndarray
    lower: np.ndarray
    depths: np.ndarray
    weights: np.ndarray

    def leaves(self, matrix: Matrix) -> np.ndarray:
        used, column = np.unique(self.features, return_inverse=True)
        values, nodes = as_dense(matrix[:, used]), np.zeros(matrix.shape[0], np.intp)
        moving = np.arange(len(nodes))
        while len(moving := moving[self.lower[nodes[moving]] != LEAF]):
            at = nodes[moving]
            nodes[moving] = self.lower[at] + (values[moving, column[at]] > self.thresholds[at])
        return nodes

    def cut_at(self, depth: int) -> "Tree":
        return self._replace(lower=np.where(self.depths < depth, self.lower, LEAF))

    def text(self, question: Callable[[int, float], str], answer: Callable[[int], str]) -> str:
        """Nested if and else. `question` words the test that leads above a threshold, and `answer` a leaf."""
        lines, pending = [], [(0, 0, "")]
        while pending:
            node, depth, prefix = pending.pop()
            indent = "    " * depth
            if self.lower[node] == LEAF:
                lines.append(f"{indent}else:\n{indent}    {answer(node)}" if prefix else indent + answer(node))
            else:
                lines.append(f"{indent}{prefix}if {question(self.features[node], self.thresholds[node])}:")
                pending += [(self.lower[node], depth, "el"), (self.lower[node] + 1, depth + 1, "")]
        return "\n".join(lines)


class Growth:
    """A tree under construction, on the rows of `binned`. `rows[node]` are those in a leaf."""

    def __init__(self, binned: Binned, rows: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> None:
        self.binned, self.is_positive, self.weights = binned, is_positive, weights
        self.rows, self.totals, self.depths, self.cuts, self.lower = [rows], [self.total(rows)], [0], [0], [LEAF]

    def total(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.is_positive[rows], self.weights[rows], 2)

    def split(self, node: int, merit: Merit, above: float = -np.inf, least_weight: float = 0.0) -> bool:
        """Give the node two children by its best cut, if one has a merit over `above` and leaves them that weight."""
        rows, total = self.rows[node], self.totals[node]
        below = weight_below(self.binned.codes, rows, self.is_positive, self.weights)
        least, passing = max(least_weight * (1 - ROUNDING), ROUNDING * total.sum()), below[0] + below[1]
        is_new = np.append(True, passing[1:] != passing[:-1])
        cuts = np.flatnonzero(is_new & (passing >= least) & (passing <= total.sum() - least))
        if not len(cuts):
            return False
        sums = below.take(cuts, axis=1)
        merits = merit(sums, np.maximum(total[:, None] - sums, 0))
        if not merits.max() > above:
            return False
        self.cuts[node] = self.binned.centred(int(cuts[merits.argmax()]), below)
        self.lower[node], passes = len(self.rows), self.binned.passes(self.cuts[node], rows)
        self.rows[node] = np.empty(0, np.intp)  # or a deep tree would hold every row once per level
        for part in (rows[passes], rows[~passes]):
            self.rows.append(part)
            self.totals.append(self.total(part))
            self.depths.append(self.depths[node] + 1)
            self.cuts.append(0)
            self.lower.append(LEAF)
        return True

    def greedily(self, purity: Callable[[np.ndarray], np.ndarray], max_depth: int, least_weight: float = 0.0) -> Tree:
        """Split every node whose children have more purity between them than it has."""
        for node, total in enumerate(self.totals):  # the list grows meanwhile
            if self.depths[node] < max_depth and total.min() > 0:
                own = float(purity(total)) + ROUNDING * total.sum()
                self.split(node, lambda lower, upper: purity(lower) + purity(upper), own, least_weight)
        return self.tree()

    def tree(self) -> Tree:
        features, thresholds = self.binned.features[self.cuts], self.binned.thresholds[self.cuts]
        return Tree(features, thresholds, np.array(self.lower), np.array(self.depths), np.array(self.totals))


class Wording(NamedTuple):
    """The names that a printed model uses."""

    features: Sequence[str] | None = None

    def feature(self, number: int) -> str:
        return f"x[{number}]" if self.features is None else str(self.features[number])

    def test(self, feature: int, threshold: float, is_above: bool = True) -> str:
        return f"{self.feature(feature)} {'>' if is_above else '<='} {threshold + 0.0:.15g}"

    def verdict(self, score: float, weights: np.ndarray) -> str:
        counts = f"{round(weights[1], 2):g} positive, {round(weights[0], 2):g} negative"
        return f"{'positive' if score > 0 else 'negative'}  ({counts})"


@dataclass(eq=False, repr=False, kw_only=True)
class BinnedLearner(StagedLearner):
    """A learner of thresholds on single features, which need no scaling.

    Parameters
    ----------
    max_bins : int, default 128
        A feature with more distinct values has a threshold only at the widest gap in each of this many runs of them.
    class_weight, pos_label : as for `StagedLearner`
    """

    max_bins: int = 128

    wants_raw_features: ClassVar[bool] = True

    def check_params(self) -> None:
        super().check_params()
        check_whole_number("max_bins", self.max_bins, least=2)

    def binned(self, geometry: Geometry) -> Binned:
        """All instances. Bins use no labels, so the inner splits share those of the reference bags."""
        bags = geometry.bags
        return geometry.remembered(
            ("instance bins", self.max_bins),
            lambda: Binned.of(bags.load().instances, bags.rows_of(geometry.reference), self.max_bins),
        )


class ReadableLearner(BinnedLearner):
    def describe(self, feature_names: Sequence[str] | None = None) -> str:
        """The fitted model as text, with the training weight behind each verdict. Unnamed features count from 0."""
        check_is_fitted(self)
        if feature_names is not None and (isinstance(feature_names, str) or len(feature_names) != self.n_features_in_):
            raise InputError(f"feature_names needs one name for each of {self.n_features_in_} features.")
        names = None if feature_names is None else list(feature_names)
        return account_by_class(self.model_, self.target_, names)


def account_by_class(model: Any, target: Target, feature_names: Sequence[str] | None) -> str:
    """The account of each model of one class against the rest. Empty if they give none."""
    models = model.models if isinstance(model, StackedModels) else (model,)
    if not all(isinstance(one, Unanimous) or hasattr(one, "account") for one in models):
        return ""
    parts = zip(target.classes[1:] if target.kind == "binary" else target.classes, models, strict=True)
    return "\n\n".join(f"Positive is {label}. {_account(one, feature_names)}" for label, one in parts)


def _account(model: Any, feature_names: Sequence[str] | None) -> str:
    if isinstance(model, Unanimous):
        return f"{'Every' if model.sign > 0 else 'No'} training bag was positive."
    return str(model.account(feature_names))


def spread_over(n_bags: int, train: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The training bags' weights, scaled to a mean of 1, in an array over all bags."""
    spread = np.zeros(n_bags)
    spread[train] = weights / weights.mean()
    return spread
