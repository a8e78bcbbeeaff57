"""Anyone's scikit-learn-style estimator, behind the method interface."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.learners.base import Learner
from milpipe.learners.context import Context
from milpipe.learners.foreign_scores import foreign_scores
from milpipe.learners.registry import make_method
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split


@dataclass(frozen=True, eq=False)
class ExternalModel:
    estimator: Any
    converged: bool = True

    def decide(self, bags: Bags) -> Decisions:
        labels = np.asarray(self.estimator.predict(_own_copy(bags)))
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
    """Builds the class at `path` afresh for every fit, and gives it lists of 2-D arrays and labels 0 and 1."""

    def __init__(self, path: str, params: Candidate) -> None:
        self.path = path
        self.params = params

    def configured(self, params: Candidate) -> Self:
        return type(self)(self.path, self.params | params)

    def check_params(self) -> None:
        make_method(self.path, **self.params)

    def train(self, context: Context, split: Split) -> tuple[ExternalModel, Decisions]:
        bags, estimator = context.geometry.bags, make_method(self.path, **copy.deepcopy(self.params))
        estimator.fit(_own_copy(bags[split.train]), (context.signs[split.train] > 0).astype(np.int64))
        model = ExternalModel(estimator)
        return model, model.decide(bags[split.test])


def _own_copy(bags: Bags) -> list[Any]:
    """The user's code may write to its input, which other fits share."""
    return list(bags.copy())
