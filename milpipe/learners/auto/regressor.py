"""`auto` for real-valued targets."""

from milpipe.learners.auto.estimator import DEFAULT_BUDGET, AutoLearner, AutoModel, scores_on
from milpipe.learners.base import Regressor
from milpipe.learners.context import Context
from milpipe.selection.split import Decisions, Split


class AutoMILRegressor(AutoLearner, Regressor):
    """Tries many views of the bags, and combines them by their out-of-fold squared error.

    Give it unscaled features, and give `fit` the `groups` if bags are related. `account()` says what it chose.

    Parameters
    ----------
    budget : float, default 60
        As for `AutoMILClassifier`.
    """

    def __init__(self, budget: float = DEFAULT_BUDGET, *, instance_views: str = "locating") -> None:
        self.budget = budget
        self.instance_views = instance_views

    def train(self, context: Context, split: Split) -> tuple[AutoModel, Decisions]:
        model, left_out = self._fit_views(context, split.train, context.sample_weight[split.train])
        return model, Decisions.of(context.target, scores_on(split, context, model, left_out))
