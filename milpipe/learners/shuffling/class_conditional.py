"""CC-NSK: the normalised set kernel with infinitely many shuffled bags."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from milpipe.kernels import SetKernel
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import HasSpread
from milpipe.learners.bag.base import BagExpansion
from milpipe.learners.base import Fits, Job, Learner, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.paths import group_candidates
from milpipe.parameters import ClassWeight, Count, Device, PositiveOrAuto, number
from milpipe.selection.candidates import Candidate


class _Means(NamedTuple):
    """The two classes' mean instances in feature space, positive first.

    `shares` makes them of the bags, `products` holds each against each bag, and `costs` is at C = 1.
    """

    shares: np.ndarray
    products: np.ndarray
    costs: np.ndarray

    @property
    def gram(self) -> np.ndarray:
        return self.products @ self.shares.T

    @property
    def distance(self) -> float:
        """Squared, and 0 where it is lost in rounding."""
        gram = self.gram
        distance = float(gram[0, 0] + gram[1, 1] - 2 * gram[0, 1])
        return distance if distance > 1e-14 * abs(gram.trace()) else 0.0

    def solved(self, cost: float) -> tuple[float, float]:
        """Return the coefficient of both means, and the bias. A mean whose coefficient is free lies on its margin."""
        (positive, negative), gram, distance = cost * self.costs, self.gram, self.distance
        alpha = min(2 / distance if distance else np.inf, positive, negative)
        on_margin = 1 - alpha * (gram[0, 0] - gram[0, 1]), -1 - alpha * (gram[0, 1] - gram[1, 1])
        is_free = np.array([positive, negative]) > alpha * (1 + 1e-12)
        return alpha, float(on_margin[is_free.argmax()] if is_free.sum() == 1 else np.mean(on_margin))

    def scores(self, cost: float, bags: np.ndarray) -> np.ndarray:
        alpha, bias = self.solved(cost)
        return alpha * (self.products[0, bags] - self.products[1, bags]) + bias


@dataclass(eq=False, repr=False)
class CCNSK(Learner):
    """The class-conditional NSK: an SVM on two points, which are the mean instances of the two classes.

    It has a closed form, and needs only the table of NSK. An instance is scored as a bag of one.

    Parameters
    ----------
    C : float or str, default "auto"
        A class costs C times its share of the bags. "auto" is ten times the least C that puts both on their margins.
    gamma : float or str, default "auto"
        The γ of the instance kernel exp(−γ‖x − y‖²). "auto" is the power of two nearest to 1 / (the sum of the
        features' variances), and "auto*4" or "auto/4" is a multiple of that.
    instance_kernel : {"rbf", "linear", "poly"}, default "rbf"
        The kernel between two instances.
    degree : int, default 3
        The polynomial kernel's degree.
    coef0 : float, default 1.0
        The polynomial kernel's constant term.
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    device : {"cpu", "cuda"}, default "cpu"
        Where the tables of distances are computed.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The training bags, their coefficients and the bias.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] G. Doran. Multiple-instance learning from distributions. PhD thesis, Case Western Reserve University, 2015.

    Examples
    --------
    >>> from milpipe.learners import CCNSK
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = CCNSK().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    C: PositiveOrAuto = "auto"
    gamma: PositiveOrAuto = "auto"
    _: KW_ONLY
    instance_kernel: str = "rbf"
    degree: Count = 3
    coef0: Annotated[float, number()] = 1.0
    class_weight: ClassWeight = None
    pos_label: Any = None
    device: Device = "cpu"

    _bandwidth_parameters = ("gamma",)
    _cost_parameters = _path_parameters = ("C",)

    @property
    def _kernel(self) -> SetKernel:
        return SetKernel(
            self.gamma, instance_kernel=self.instance_kernel, degree=self.degree, coef0=self.coef0, device=self.device
        )

    def check_params(self) -> None:
        super().check_params()
        self._kernel.check_params()

    def search_space(self) -> SearchSpace:
        return self._kernel.search_space()  # a larger C changes nothing, and a smaller one only moves the threshold

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        kernels = (self._configured(others)._kernel for others, _ in group_candidates(candidates, along=["C"]))
        return [kernel.with_instance_bandwidth(geometry).layer() for kernel in kernels]

    def _default_bandwidths(self, context: Context) -> Candidate:
        return {"gamma": self._kernel.resolved(context.geometry).gamma} if isinstance(self.gamma, str) else {}

    def _default_costs(self, context: Context) -> dict[str, float]:
        means = self._configured({"class_weight": None})._means(context, context.geometry.train)
        return {"C": 20 / (means.distance * means.costs.min()) if means.distance else 1.0}

    def _fit_path(self, job: Job) -> Fits:
        means = self._means(job.context, job.train)
        return [(means, means.scores(cost, job.test)) for cost in job.values("C")]

    def _model_of(self, learnt: _Means, job: Job) -> BagExpansion:
        alpha, bias = learnt.solved(float(self.C))
        coef = alpha * (learnt.shares[0] - learnt.shares[1])[job.train]
        return BagExpansion.of(self._kernel, job.geometry, job.train, coef, bias, converged=True)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 1e-4 + 1e-9 * len(sizes) ** 2

    def _means(self, context: Context, train: np.ndarray) -> _Means:
        geometry, side = context.geometry, (context.signs[train] < 0).astype(np.intp)
        weights, shares = context.weights(train, self.class_weight), np.zeros((2, len(context.signs)))
        shares[side, train] = weights * geometry.bags.sizes[train]
        shares /= shares.sum(axis=1, keepdims=True)
        return _Means(shares, shares @ self._kernel.gram(geometry), np.bincount(side, weights) / len(train))
