"""The base class of our estimators: scikit-learn's interface outside, the method interface within."""

import copy
import warnings
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from milpipe.bags import Bags, BagsLike, as_bags
from milpipe.data.labels import positive_position, two_classes
from milpipe.errors import InputError
from milpipe.kernels.geometry import Geometry, HasSpread
from milpipe.kernels.tables import Layer
from milpipe.learners.context import Context
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split


class Model(Protocol):
    """The outcome of training. Scores are higher for more positive."""

    @property
    def converged(self) -> bool: ...

    def bag_scores(self, bags: Bags) -> np.ndarray: ...

    def instance_scores(self, bags: Bags) -> np.ndarray | None:
        """One score per row of `bags.instances`, or None if the method has none."""


class Learner(ClassifierMixin, BaseEstimator):
    """A binary classifier of bags. A subclass defines `train`, and may refine the other hooks of the method interface.

    Attributes
    ----------
    classes_ : array of shape (2,)
        The labels, sorted.
    pos_label_ : label
        The positive class.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : Model
    """

    needs_positive: ClassVar[bool] = False
    """Whether the method treats its classes differently, so that it matters which one is positive."""

    def fit(self, bags: BagsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on `bags`, with one label and optionally one weight for each."""
        bags = as_bags(bags)
        classes = two_classes(y, len(bags))
        positive = positive_position(
            classes, getattr(self, "pos_label", None), "pos_label" * self.needs_positive or None
        )
        signs = np.where(np.asarray(y) == classes[positive], 1.0, -1.0)
        weights = np.ones(len(bags)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        if weights.shape != signs.shape or not ((weights >= 0) & (weights < np.inf)).all():
            raise InputError(f"sample_weight needs one finite weight, zero or more, for each of {len(bags)} bags.")
        if not weights.all():
            if len(np.unique(signs[weights > 0])) < 2:
                raise InputError("sample_weight leaves a single class.")
            bags, signs, weights = bags[weights > 0], signs[weights > 0], weights[weights > 0]

        context = Context(Geometry(bags), signs, classes[[1 - positive, positive]], weights)
        params = self.resolve(context, [{}])[0]
        everything = np.arange(len(bags))
        model, decisions = self.configured(params).train(context, Split(everything, everything))
        self.model_, self.params_, self.n_features_in_ = model, params, bags.n_features
        self.classes_, self.pos_label_ = classes, classes[positive]
        if not model.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge. Scale the features, or lower C.", ConvergenceWarning, 2
            )
        if len(np.unique(decisions.predicted)) == 1:
            warnings.warn(
                "The model gives every training bag one class. Try a larger C, or class_weight.", stacklevel=2
            )
        return self

    def decision_function(self, bags: BagsLike) -> np.ndarray:
        """One score per bag. As everywhere in scikit-learn, a score above zero stands for `classes_[1]`."""
        bags = self._checked(bags)
        return self.model_.bag_scores(bags) * (1 if self.pos_label_ == self.classes_[1] else -1)

    def predict(self, bags: BagsLike) -> np.ndarray:
        """One label per bag, as the training labels were given. A score of exactly zero is negative."""
        bags = self._checked(bags)
        is_positive = self.model_.bag_scores(bags) > 0
        return self.classes_[(is_positive == (self.pos_label_ == self.classes_[1])).astype(np.intp)]

    def instance_scores(self, bags: BagsLike) -> list[np.ndarray]:
        """One array per bag, with a score for each instance that is higher the more it speaks for `pos_label_`."""
        bags = self._checked(bags)
        scores = self.model_.instance_scores(bags)
        if scores is None:
            raise InputError(f"{type(self).__name__} does not score instances.")
        return bags.split(scores)

    def key_instances(self, bags: BagsLike) -> np.ndarray:
        """For each bag, the position within it of its highest-scoring instance; of several, the first."""
        return np.array([np.argmax(scores) for scores in self.instance_scores(bags)])

    def _checked(self, bags: BagsLike) -> Bags:
        check_is_fitted(self)
        return as_bags(bags, self.n_features_in_)

    # The method interface. `fit` and sweeps both go through it.

    def train(self, context: Context, split: Split) -> tuple[Model, Decisions]:
        """Fit from cold on `split.train`, and decide on `split.test`. No parameter is "auto" any more."""
        raise NotImplementedError

    def search_space(self) -> dict[str, list[Any]]:
        """The values that a study tries by default, by parameter."""
        return {}

    def rung_parameters(self) -> set[str]:
        """Parameters whose searched ranges snap to powers of two."""
        return set()

    def configured(self, params: Candidate) -> Self:
        """A copy with other parameters."""
        changed = copy.copy(self)
        changed.__dict__.update(params)
        return changed

    def check_params(self) -> None:
        """Raise `InputError` for a value that no data could make valid."""

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        """The tables that these candidates will ask the context for."""
        return []

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        """The candidates with a number for every "auto", whether it is theirs or this learner's."""
        return candidates

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        """Every resolved candidate's decisions on each split's test bags, of shape (candidates, bags)."""
        shape = (len(candidates), len(context.signs))
        found = Decisions(np.zeros(shape), np.zeros(shape, dtype=bool))
        for row, candidate in enumerate(candidates):
            for split in splits:
                _, decisions = self.configured(candidate).train(context, split)
                found.scores[row, split.test], found.predicted[row, split.test] = decisions
        return found

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        """A rough cost of one fit in a search, for bags of these sizes."""
        return 0.01
