"""The base classes of our estimators: scikit-learn's interface outside, the method interface within."""

import copy
import warnings
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from milpipe.bags import Bags, BagsLike, as_bags
from milpipe.cache import current_cache, using
from milpipe.data.targets import Target
from milpipe.errors import InputError
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Geometry, HasSpread
from milpipe.learners.context import Context
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split


class Model(Protocol):
    """The outcome of training. Scores are higher for more positive; many classes or labels have a row each."""

    @property
    def converged(self) -> bool: ...

    def bag_scores(self, bags: Bags) -> np.ndarray: ...

    def instance_scores(self, bags: Bags) -> np.ndarray | None:
        """One score per row of `bags.instances`, or None if the method has none."""


class BaseLearner(BaseEstimator):
    """The method interface, which `fit` and sweeps both go through. A subclass must define `train`."""

    wants_raw_features: ClassVar[bool] = False
    """Whether the method scales its features itself."""

    def for_target(self, target: str) -> "BaseLearner":
        """The learner that does the work for this kind of target. Raises `InputError` if there is none."""
        raise NotImplementedError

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
        """Every resolved candidate's decisions on each split's test bags, with a first axis of candidates."""
        truth = context.truth
        found = Decisions(np.zeros((len(candidates), *truth.shape)), np.zeros_like([truth] * len(candidates)))
        for row, candidate in enumerate(candidates):
            for split in splits:
                _, decisions = self.configured(candidate).train(context, split)
                found.scores[row][..., split.test], found.predicted[row][..., split.test] = decisions
        return found

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        """A rough cost of one fit in a search, for bags of these sizes."""
        return 0.01

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        """Return roughly the most memory that a search or a fit holds, beyond the bags and the tables of `layers`.

        `n_features` counts the numbers that one instance takes in memory.
        """
        return 0.0

    def _fit(self, bags: Bags, target: Target, y: Any, sample_weight: Any, groups: Any) -> Decisions:
        """Set the fitted attributes, and return the decisions on the training bags."""
        truth, groups = target.encode(y, len(bags)), None if groups is None else np.asarray(groups)
        weights = np.ones(len(bags)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        if weights.shape != (len(bags),) or not ((weights >= 0) & (weights < np.inf)).all():
            raise InputError(f"sample_weight needs one finite weight, zero or more, for each of {len(bags)} bags.")
        if groups is not None and groups.shape != (len(bags),):
            raise InputError(f"groups needs one entry for each of {len(bags)} bags; its shape is {groups.shape}.")
        if not (kept := weights > 0).all():
            if target.kind != "regression" and np.unique(truth[..., kept], axis=-1).shape[-1] < 2:
                raise InputError("sample_weight leaves a single class.")
            bags, truth, weights = bags[kept], truth[..., kept], weights[kept]
            groups = None if groups is None else groups[kept]

        learner, everything = self.for_target(target.kind), np.arange(len(bags))
        with using(current_cache()):
            context = Context.of(Geometry(bags), target, truth, groups, weights)
            params = learner.resolve(context, [{}])[0]
            model, decisions = learner.configured(params).train(context, Split(everything, everything))
        self.model_, self.params_, self.target_, self.n_features_in_ = model, params, target, bags.n_features
        if not model.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge. Scale the features, or lower C.", ConvergenceWarning, 3
            )
        return decisions

    def instance_scores(self, bags: BagsLike) -> list[np.ndarray]:
        """One array per bag, with a score for each instance that is higher the more it speaks for `pos_label_`.

        With many classes or labels there is a column for each. In regression it is the instance's own estimate.
        """
        bags = self._checked(bags)
        scores = self.model_.instance_scores(bags)
        if scores is None:
            raise InputError(f"{type(self).__name__} does not score instances.")
        return bags.split(scores.T)

    def key_instances(self, bags: BagsLike) -> np.ndarray:
        """For each bag (and class or label), the position within it of its highest-scoring instance; the first."""
        return np.array([np.argmax(scores, axis=0) for scores in self.instance_scores(bags)])

    def _checked(self, bags: BagsLike) -> Bags:
        check_is_fitted(self)
        return as_bags(bags, self.n_features_in_)


class Learner(ClassifierMixin, BaseLearner):
    """A classifier of bags. A subclass trains on two classes; more classes, or many labels, go one against the rest.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted. For a multi-label `y`, the numbers of its columns.
    pos_label_ : label
        The positive one of two classes; else None.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : Model
    """

    needs_positive: ClassVar[bool] = False
    """Whether the method treats its classes differently, so that it matters which one is positive."""

    def fit(
        self, bags: BagsLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Train on `bags`, with one label, or a row of yes and no, for each.

        `groups` matter to methods that cross-validate within their fit.
        """
        bags, (positive, matters) = as_bags(bags), self.positive_class()
        target = Target.of_classes(y, len(bags), positive, "pos_label" if matters else None)
        decisions = self._fit(bags, target, y, sample_weight, groups)
        self.classes_ = np.sort(target.classes)
        self.pos_label_ = target.classes[1] if target.kind == "binary" else None
        if decisions.all_alike():
            advice = "a larger C, or " * hasattr(self, "C")
            warnings.warn(f"The model gives every training bag one class. Try {advice}class_weight.", stacklevel=2)
        return self

    def decision_function(self, bags: BagsLike) -> np.ndarray:
        """One score per bag, or a column for each of many classes or labels.

        As everywhere in scikit-learn, a lone score above zero stands for `classes_[1]`.
        """
        bags = self._checked(bags)
        scores = self.model_.bag_scores(bags)
        return scores.T if scores.ndim == 2 or self.pos_label_ == self.classes_[1] else -scores

    def predict(self, bags: BagsLike) -> np.ndarray:
        """Labels, as those for training were given. A score of exactly zero is negative."""
        bags = self._checked(bags)
        return self.target_.decode(Decisions.of(self.target_.kind, self.model_.bag_scores(bags)).predicted)

    def positive_class(self) -> tuple[Any, bool]:
        """The label that was named as positive, if any, and whether it matters."""
        return getattr(self, "pos_label", None), self.needs_positive

    def for_target(self, target: str) -> BaseLearner:
        from milpipe.learners.meta.one_vs_rest import OneVsRest  # which derives from this module's base class

        if target == "regression":
            raise InputError(
                f"{type(self).__name__} cannot do regression. Use auto, or a bag kernel such as NSK, Level-2 or EMD."
            )
        return self if target == "binary" else OneVsRest(self)


class Regressor(RegressorMixin, BaseLearner):
    """Estimates a real number for each bag. It has `params_` and `model_`, as a `Learner` has."""

    def fit(
        self, bags: BagsLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Train on `bags`, with one number for each."""
        self._fit(as_bags(bags), Target("regression", np.empty(0)), y, sample_weight, groups)
        return self

    def predict(self, bags: BagsLike) -> np.ndarray:
        """One estimate per bag."""
        bags = self._checked(bags)
        return self.model_.bag_scores(bags)

    def for_target(self, target: str) -> BaseLearner:
        if target != "regression":
            raise InputError(f"{type(self).__name__} is a regressor, so it cannot learn a {target} target.")
        return self
