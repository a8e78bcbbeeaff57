"""Decision trees, their printing, and the base of the learners of trees and rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from milpipe.bags import Matrix
from milpipe.data.targets import Target
from milpipe.errors import InputError
from milpipe.kernels.compute.points import as_dense
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.base import Job
from milpipe.learners.classics.base import ClassicLearner
from milpipe.learners.classics.trees.bins import Binned
from milpipe.learners.one_vs_rest import StackedModels, Unanimous
from milpipe.parameters import whole

LEAF = -1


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
        nodes, moving = np.zeros(matrix.shape[0], np.intp), np.arange(matrix.shape[0])
        while len(moving := moving[self.lower[nodes[moving]] != LEAF]):
            at = nodes[moving]
            nodes[moving] = self.lower[at] + (as_dense(matrix[moving, self.features[at]]) > self.thresholds[at])
        return nodes

    def cut_at(self, depth: int) -> "Tree":
        return self._replace(lower=np.where(self.depths < depth, self.lower, LEAF))

    def text(self, question: Callable[[int, float], str], answer: Callable[[int], str]) -> str:
        """Return the tree as nested if and else.

        `question` words the test that leads above a threshold, and `answer` a leaf.
        """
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
class BinnedLearner(ClassicLearner):
    """The base class of the learners of thresholds on single features, which need no scaling."""

    max_bins: Annotated[int, whole(2)] = 128

    _wants_raw_features = True

    def _binned(self, geometry: Geometry) -> Binned:
        """Return all instances in bins.

        These use no labels, so the inner splits share those of the fold's training bags.
        """
        bags = geometry.bags
        return geometry.own.get(
            ("instance bins", self.max_bins),
            lambda: Binned.of(bags.load().instances, bags.rows_of(geometry.train), self.max_bins),
        )

    def _bag_weights(self, job: Job) -> np.ndarray:
        """Return the training bags' weights, scaled to a mean of 1, in an array over all bags."""
        of_training, weights = job.weights, np.zeros(len(job.context.signs))
        weights[job.train] = of_training / of_training.mean()
        return weights


class ReadableLearner(BinnedLearner):
    def describe(self, feature_names: Sequence[str] | None = None) -> str:
        """Return the fitted model as text, with the training weight behind each verdict.

        Unnamed features count from 0.
        """
        check_is_fitted(self)
        if feature_names is not None and (isinstance(feature_names, str) or len(feature_names) != self.n_features_in_):
            raise InputError(f"feature_names needs one name for each of {self.n_features_in_} features.")
        names = None if feature_names is None else list(feature_names)
        return account_by_class(self.model_, self.target_, names)


def account_by_class(model: Any, target: Target, feature_names: Sequence[str] | None) -> str:
    """Return the account of each model of one class against the rest. It is empty if they give none."""
    models = model.models if isinstance(model, StackedModels) else (model,)
    if not all(isinstance(one, Unanimous) or hasattr(one, "account") for one in models):
        return ""
    parts = zip(target.classes[1:] if target.kind == "binary" else target.classes, models, strict=True)
    return "\n\n".join(f"Positive is {label}. {_account(one, feature_names)}" for label, one in parts)


def _account(model: Any, feature_names: Sequence[str] | None) -> str:
    if isinstance(model, Unanimous):
        return f"{'Every' if model.sign > 0 else 'No'} training bag was positive."
    return str(model.account(feature_names))
