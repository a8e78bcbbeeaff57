"""What the classifier and the regressor share."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.learners.auto.account import account_of, approximation_notice
from milpipe.learners.auto.plan import Plan, Shape, plan_for
from milpipe.learners.auto.portfolio import Portfolio, fit_portfolio
from milpipe.learners.auto.scalings import sample_of
from milpipe.learners.auto.task import Task
from milpipe.learners.base import BaseLearner
from milpipe.learners.context import Context
from milpipe.parameters import check_positive
from milpipe.selection.split import Split

logger = logging.getLogger(__name__)

DEFAULT_BUDGET = 60.0
_EXTRAPOLATION = 0.25  # of the range of real targets, on either side
_LIGHTEST = 1e-12  # of the mean weight


@dataclass(frozen=True, eq=False)
class AutoModel:
    """The portfolio's predictions in the target's own units. An instance is scored as a bag of one."""

    portfolio: Portfolio
    offset: float
    unit: float
    has_rows: bool
    plan: Plan
    summary: str
    converged: bool = True

    def account(self, feature_names: Sequence[str] | None = None) -> str:
        return self.summary

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.as_scores(self.portfolio.predict(bags))

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())

    def as_scores(self, predictions: np.ndarray) -> np.ndarray:
        return self.offset + self.unit * (predictions.T if self.has_rows else predictions[:, 0])


class AutoLearner(BaseLearner):
    wants_raw_features: ClassVar[bool] = True
    budget: float
    model_: Any

    def account(self, feature_names: Sequence[str] | None = None) -> str:
        """What the fit tried, chose and left out, as text. It names views, and no single feature."""
        check_is_fitted(self)
        return str(self.model_.account(feature_names))

    def check_params(self) -> None:
        check_positive("budget (in seconds)", self.budget)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return plan_for(Shape(sizes, n_features), self.budget).seconds

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        shape = Shape(sizes, n_features)
        return max(shape.n_bytes(step) for step in plan_for(shape, self.budget).steps)

    def _combined(self, context: Context, train: np.ndarray, weights: np.ndarray) -> tuple[AutoModel, np.ndarray]:
        """The model of the bags at `train`, and their out-of-fold scores. It looks at no other bag."""
        self.check_params()
        targets, offset, unit, bounds = context.outputs[:, train].T, 0.0, 1.0, (-1.0, 1.0)
        if context.target == "regression":
            offset, unit = float(np.median(targets)), float(np.ptp(targets)) / 2 or 1.0
            targets = (targets - offset) / unit
            bounds = (targets.min() - 2 * _EXTRAPOLATION, targets.max() + 2 * _EXTRAPOLATION)
        shares = np.maximum(weights / weights.mean(), _LIGHTEST)
        task = Task(targets, shares, _group_numbers(context.groups, train), joint=context.target == "multiclass")

        bags = context.geometry.bags.select(train)
        sample = sample_of(bags)
        n_features = sample.matrix.nnz / len(sample) if sample.is_sparse else bags.n_features
        shape = Shape(bags.sizes, n_features, targets.shape[1], np.bincount(task.groups), bags.n_features)
        plan = plan_for(shape, self.budget)
        if not plan.is_exact:
            logger.warning("%s", approximation_notice(plan))
        portfolio, evidence = fit_portfolio(plan, bags.load_if_small(), sample, task, bounds)
        has_rows = context.target in ("multiclass", "multilabel")
        model = AutoModel(portfolio, offset, unit, has_rows, plan, account_of(plan, evidence, task))
        return model, model.as_scores(evidence.combined)


def scores_on(split: Split, context: Context, model: AutoModel, left_out: np.ndarray) -> np.ndarray:
    """For the test bags. Where those are the training bags, as in `fit`, their out-of-fold scores spare a pass."""
    if np.array_equal(split.test, split.train):
        return left_out
    return model.bag_scores(context.geometry.bags.select(split.test))


def _group_numbers(groups: np.ndarray | None, train: np.ndarray) -> np.ndarray:
    numbers = np.arange(len(train)) if groups is None else np.unique(groups[train], return_inverse=True)[1]
    if numbers.max() == 0:
        unit = "bag" if groups is None else "group"
        raise InputError(f"auto judges its views on left-out {unit}s, so it needs two or more; there is one {unit}.")
    return numbers
