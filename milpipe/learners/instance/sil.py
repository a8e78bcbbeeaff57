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
    """Single-instance learning: an ordinary classifier, trained on instances that take their bag's label.

    By default it is an SVM in which an instance costs C / instances, and "auto" makes that 1.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of slack, which is divided among the examples. For the linear kernel, "auto" is also divided by the sum
        of the features' variances.
    gamma : float or str, default "auto"
        The γ of the instance kernel exp(−γ‖x − y‖²). "auto" is the power of two nearest to 1 / (the sum of the
        features' variances), and "auto*4" or "auto/4" is a multiple of that.
    kernel : {"rbf", "linear", "poly"}, default "rbf"
        The kernel between two instances.
    degree : int, default 3
        The polynomial kernel's degree.
    coef0 : float, default 1.0
        The polynomial kernel's constant term.
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It is needed unless the labels make it obvious. `{"positive": a, "negative": b}` also works
        where scikit-learn encodes the labels, as in `cross_val_predict`.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver for small problems.
    tune_threshold : bool, default True
        Whether to divide the classes at the score that is best in five-fold cross-validation of the training bags, and
        not at zero. That takes five more fits.
    estimator : scikit-learn classifier or its dotted path, default None
        Takes the place of the SVM and of its parameters. Its own are set as `estimator__name`.
    random_state : int or None, default 0
        Seeds `estimator`, unless that has a seed of its own.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    threshold_ : float, or array of shape (n_labels,)
        What is subtracted from the model's scores. It is zero unless it is tuned.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The SVM's support instances and coefficients, or the fitted `estimator`.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] S. Ray and M. Craven. Supervised versus multiple instance learning: an empirical comparison. ICML, 2005.

    Examples
    --------
    >>> from milpipe.learners import SIL
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = SIL().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    >>> model.key_instances([[[1, 0], [5, 5]]]).tolist()
    [1]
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
        """Return the model around a fitted `estimator`, given the negative training bags."""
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
    """Return a fresh classifier, from one or from its dotted path."""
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
    """Return a copy of the instances that a classifier may write to, with the 32-bit indices that many need."""
    instances = bags.load().instances.copy()
    if sparse.issparse(instances) and max(instances.nnz, *instances.shape) < 2**31:
        instances.indices, instances.indptr = instances.indices.astype(np.int32), instances.indptr.astype(np.int32)
    return instances
