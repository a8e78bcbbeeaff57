"""Single-instance learning, around our SVM or any scikit-learn classifier."""

import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from milpipe.bags import Bags, Matrix
from milpipe.errors import InputError
from milpipe.learners.base import Fits, Job, Model, Search, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.external_scores import foreign_scores
from milpipe.learners.instance.label_svm import BagLabelSVM
from milpipe.learners.instance.pool import pooled
from milpipe.parameters import Flag, Seed
from milpipe.selection.candidates import Candidate

_NESTED = "estimator__"
_SVM_ONLY = ("C", "gamma", "kernel", "degree", "coef0", "tol", "solver")


@dataclass(frozen=True, eq=False)
class InstanceClassifier:
    """An instance scores the classifier's decision function, or else its probability of being positive less ½."""

    estimator: Any
    threshold: float = 0.0
    converged: bool = True

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return foreign_scores(self.estimator, _own_copy(bags)) - self.threshold

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return pooled(self.instance_scores(bags), bags.offsets)


@dataclass(eq=False, repr=False, kw_only=True)
class SIL(BagLabelSVM):
    """Single-instance learning (Ray and Craven 2005): an ordinary classifier, on instances that take their bag's label.

    By default it is an SVM in which an instance costs C / instances, and "auto" makes that 1.

    Parameters
    ----------
    estimator : scikit-learn classifier or its dotted path, optional
        Takes the place of the SVM and of its parameters. Its own are set as `estimator__name`.
    random_state : int or None, default 0
        Seeds `estimator`, unless that has a seed of its own.

    The other parameters are those of `InstanceSVM`.
    """

    estimator: Any = None
    random_state: Seed = 0
    tune_threshold: Flag = True

    def set_params(self, **params: Any) -> Self:
        if any(name.startswith(_NESTED) for name in params):
            params["estimator"] = _classifier(params.get("estimator", self.estimator))
        return super().set_params(**params)

    def _configured(self, params: Candidate) -> Self:
        changed = super()._configured({name: value for name, value in params.items() if not name.startswith(_NESTED)})
        try:
            return changed.set_params(**{name: value for name, value in params.items() if name.startswith(_NESTED)})
        except ValueError as error:
            raise InputError(str(error)) from error

    def check_params(self) -> None:
        super().check_params()
        if self.estimator is not None:
            _classifier(self.estimator)
            for name in _SVM_ONLY:
                if getattr(self, name) != getattr(SIL, name):
                    raise InputError(f"{name} belongs to the built-in SVM. With an estimator, set {_NESTED}{name}.")

    def search_space(self) -> SearchSpace:
        return super().search_space() if self.estimator is None else {}

    @property
    def _cost_parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("C",) if self.estimator is None else ()

    def _default_bandwidths(self, context: Context) -> Candidate:
        return super()._default_bandwidths(context) if self.estimator is None else {}

    def _prepare(self, search: Search) -> Iterable[Any]:
        return super()._prepare(search) if self.estimator is None else repeat(None)

    def _fit_path(self, job: Job) -> Fits:
        if self.estimator is None:
            return super()._fit_path(job)
        estimator, bags, weights = _classifier(self.estimator), job.geometry.bags[job.train], job.weights
        seeds = [
            name for name, seed in estimator.get_params().items() if name.endswith("random_state") and seed is None
        ]
        estimator.set_params(**dict.fromkeys(seeds, self.random_state))
        extra = {"sample_weight": weights[bags.owners]} if (weights != 1).any() else {}
        if extra and not has_fit_parameter(estimator, "sample_weight"):
            raise InputError(f"{type(estimator).__name__} takes no weights, so a method around it cannot either.")
        estimator.fit(_own_copy(bags), (job.signs > 0).astype(np.int64)[bags.owners], **extra)
        model = self._wrapped(estimator, bags[job.signs < 0])
        return [(model, model.bag_scores(job.test_bags()))] * len(job.path)

    def _model_of(self, learnt: Any, job: Job) -> Model:
        return super()._model_of(learnt, job) if self.estimator is None else learnt

    def _wrapped(self, estimator: Any, negatives: Bags) -> InstanceClassifier:
        """The model around a fitted `estimator`, given the negative training bags."""
        return InstanceClassifier(estimator)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        if self.estimator is None:
            return super().seconds_per_fit(sizes, n_features)
        return 0.02 + 1e-6 * float(sizes.sum()) * n_features

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        if self.estimator is None:
            return super().bytes_per_fit(sizes, n_features)
        return 8 * 3 * float(sizes.sum()) * n_features  # the training instances, our copy and the estimator's


def _classifier(estimator: Any) -> Any:
    """A fresh classifier, from one or from its dotted path."""
    if estimator is None:
        raise InputError(f"{_NESTED} parameters need an estimator, such as sklearn.linear_model.LogisticRegression.")
    try:
        made = pkgutil.resolve_name(estimator)() if isinstance(estimator, str) else clone(estimator)
        classifies = is_classifier(made)
    except Exception as error:  # importing runs the user's code
        raise InputError(f"Cannot make the estimator {estimator!r}: {type(error).__name__}: {error}") from error
    if not classifies:
        raise InputError(f"estimator must be a scikit-learn classifier; got {estimator!r}.")
    return made


def _own_copy(bags: Bags) -> Matrix:
    """A classifier may write to its input. Several of scikit-learn's take only 32-bit sparse indices."""
    instances = bags.load().instances.copy()
    if sparse.issparse(instances) and max(instances.nnz, *instances.shape) < 2**31:
        instances.indices, instances.indptr = instances.indices.astype(np.int32), instances.indptr.astype(np.int32)
    return instances
