"""Anyone's scikit-learn-style estimator, behind the method interface."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.learners.base import BaseLearner, Learner
from milpipe.learners.context import Context
from milpipe.learners.external_scores import foreign_scores
from milpipe.learners.registry import make_method
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split


@dataclass(frozen=True, eq=False)
class ExternalModel:
    estimator: Any
    regresses: bool = False
    converged: bool = True

    def decide(self, bags: Bags) -> Decisions:
        labels = np.asarray(self.estimator.predict(_own_copy(bags)))
        if self.regresses:
            if labels.shape != (len(bags),) or labels.dtype.kind not in "iuf":
                raise InputError("predict must return one number for each bag.")
            return Decisions.of("regression", labels.astype(np.float64))
        if labels.shape != (len(bags),) or not np.isin(labels, (-1, 0, 1)).all():
            raise InputError("predict must return one label for each bag: 1 for positive, 0 for negative.")
        scores = foreign_scores(self.estimator, _own_copy(bags), labels)
        if scores.shape != labels.shape:
            raise InputError(f"The estimator gave {scores.size} scores for {len(bags)} bags.")
        return Decisions(scores, labels == 1)

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.decide(bags).scores

    def instance_scores(self, bags: Bags) -> np.ndarray | None:
        if not hasattr(self.estimator, "instance_scores"):
            return None
        return np.concatenate(self.estimator.instance_scores(_own_copy(bags)), dtype=np.float64)


class ExternalLearner(Learner):
    """Builds the class at `path` afresh for every fit, and gives it lists of 2-D arrays and labels 0 and 1, or values.

    In place of a path it takes an estimator, which is cloned.
    """

    def __init__(self, path: Any, params: Candidate) -> None:
        self.path = path
        self.params = params

    def _configured(self, params: Candidate) -> Self:
        return type(self)(self.path, self.params | params)

    def check_params(self) -> None:
        self._made()

    def for_target(self, target: str) -> BaseLearner:
        made = self._made()
        if isinstance(made, BaseLearner):
            return made.for_target(target)
        kind = get_tags(made).estimator_type if hasattr(made, "__sklearn_tags__") else None
        if kind == ("classifier" if target == "regression" else "regressor"):
            raise InputError(f"{type(made).__name__} is a {kind}, so it cannot learn a {target} target.")
        return self if target == "regression" else super().for_target(target)

    def train(self, context: Context, split: Split) -> tuple[ExternalModel, Decisions]:
        bags, estimator, regresses = context.geometry.bags, self._made(), context.target == "regression"
        labels, weights = context.truth[split.train], context.sample_weight[split.train]
        extra = {"sample_weight": weights} if (weights != 1).any() else {}
        if extra and not has_fit_parameter(estimator, "sample_weight"):
            raise InputError(f"{type(estimator).__name__}.fit takes no sample_weight, so its bags cannot be weighted.")
        if context.groups is not None and has_fit_parameter(estimator, "groups"):
            extra["groups"] = context.groups[split.train]
        estimator.fit(_own_copy(bags[split.train]), labels if regresses else labels.astype(np.int64), **extra)
        model = ExternalModel(estimator, regresses)
        return model, model.decide(bags[split.test])

    def _made(self) -> Any:
        if isinstance(self.path, str):
            return make_method(self.path, **copy.deepcopy(self.params))
        made = clone(self.path, safe=False)
        # It is given 0 and 1, whatever the user's labels are.
        named = [name for name in getattr(made, "get_params", dict)() if name.rpartition("__")[2] == "pos_label"]
        changes = dict.fromkeys(named, 1) | self.params
        return made.set_params(**changes) if changes else made


def _own_copy(bags: Bags) -> list[Any]:
    """Return a copy of the bags, since the user's code may write to its input and other fits share it."""
    return list(bags.copy())
