"""The set-kernel SVM as a linear SVM on each bag's mean features, in time linear in the instances."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np

from milpipe.bags import HELD_VALUES, Bags
from milpipe.kernels.compute.points import evenly_spaced
from milpipe.kernels.feature_maps import FeatureMap, FourierMap, NystroemMap, spread_of
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.base import Fits, Job, Learner, Search, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.svm import Solver, fit_bag_svms
from milpipe.parameters import (
    ClassWeight,
    Positive,
    PositiveOrAuto,
    Seed,
    auto_multiple,
    auto_window,
    size_order,
    whole,
)
from milpipe.selection.candidates import Candidate
from milpipe.solvers import primal_newton
from milpipe.solvers.primal_newton import Plane

MAX_COMPONENTS = 2**13
_GRAM_BAGS = 3000  # more are solved in the primal, with no bag × bag matrix
_SAMPLED_BAGS, _SAMPLED_COMPONENTS = 16, 128


@dataclass(frozen=True, eq=False)
class MeanFeatureModel:
    """A function of one instance, and its mean over each bag."""

    feature_map: FeatureMap
    gamma: float
    coefficients: np.ndarray
    bias: float
    converged: bool

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.feature_map.bag_scores(bags, self.gamma, self.coefficients) + self.bias

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.feature_map.instance_scores(bags, self.gamma, self.coefficients) + self.bias


@dataclass(eq=False, repr=False)
class MeanEmbeddingSVC(Learner):
    """The base class of the linear SVMs on each bag's mean features. A subclass names the feature map."""

    C: PositiveOrAuto = "auto"
    _: KW_ONLY
    gamma: PositiveOrAuto = "auto"
    n_components: Annotated[int, whole(2, MAX_COMPONENTS)] = 512
    class_weight: ClassWeight = None
    pos_label: Any = None
    tol: Positive = 1e-3
    solver: Solver = "smo"
    random_state: Seed = 0

    _map_class: ClassVar[type[FeatureMap]]
    _bandwidth_parameters = ("gamma",)
    _cost_parameters = _path_parameters = ("C",)

    def search_space(self) -> SearchSpace:
        # Multiples, since the means of big bags differ so little that they need a far larger C.
        return {"C": auto_window(range(-2, 3), base=10)} | InstanceKernel("rbf").search_space()

    def _spread(self, geometry: Geometry) -> float:
        return spread_of(geometry)

    def _default_costs(self, context: Context) -> dict[str, float]:
        variance = self._variances(context.geometry, {float(self.gamma)})[float(self.gamma)]
        return {"C": 10 / variance if variance > 1e-14 else 1.0}

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        learners = [learner for learner in map(self._configured, candidates) if auto_multiple("C", learner.C)]
        gammas = {learner._default_bandwidths(context).get("gamma", learner.gamma) for learner in learners}
        self._variances(context.geometry, set(map(float, gammas)))  # in one pass, for `_default_costs` to find
        return super().resolve(context, candidates)

    def _search_order(self) -> tuple:
        return self.n_components, str(self.random_state), size_order(self.gamma)

    def _prepare(self, search: Search) -> Iterator[tuple[FeatureMap, np.ndarray, np.ndarray | None]]:
        """Yield each split's map, the features of all bags, and their Gram matrix unless the bags are too many.

        One map is drawn from all the splits' training bags. Each split uses the part that came from its own.
        """
        geometry, gamma, trains = search.context.geometry, float(self.gamma), [train for train, _ in search.splits]
        drawn_from = trains[0] if search.is_single_fit else np.unique(np.concatenate(trains))
        key = (self._map_class, self.n_components, self.random_state, drawn_from.tobytes())
        feature_map = geometry.own.get(key, lambda: self._drawn(geometry.bags, drawn_from), kind="feature map")

        gammas = sorted({float(other.gamma) for other in search.learners if other.n_components == self.n_components})
        n_bytes, compute = 8 * len(geometry.bags) * feature_map.width, partial(feature_map.means, geometry.bags)
        means = geometry.own.get_layer(feature_map, gamma, gammas, n_bytes, compute, kind="mean features")

        shared = _gram(means) if isinstance(feature_map, FourierMap) else None
        for train in trains:
            features = feature_map.features(means, gamma, None if search.is_single_fit else train)
            yield feature_map, features, _gram(features) if shared is None else shared

    def _fit_path(self, job: Job) -> Fits:
        _, features, gram = job.prepared
        training, tested = features[job.train], features[job.test]
        if gram is None:
            planes = primal_newton.solve_path(training, job.signs, job.weights, job.values("C"), float(self.tol))
        else:
            solutions, centre = [solution for solution, _ in fit_bag_svms(job, gram)], features[0]
            normals = np.array([solution.coef for solution in solutions]) @ (training - centre)
            planes = [
                Plane(normal, solution.bias - float(centre @ normal), solution.converged)
                for normal, solution in zip(normals, solutions, strict=True)
            ]
        return [(plane, tested @ plane.weights + plane.bias) for plane in planes]

    def _model_of(self, learnt: Plane, job: Job) -> MeanFeatureModel:
        feature_map, gamma = job.prepared[0], float(self.gamma)
        coefficients = feature_map.coefficients(gamma, learnt.weights)
        # A copy leaves behind the distances between landmarks, which only training needs.
        return MeanFeatureModel(replace(feature_map), gamma, coefficients, learnt.bias, learnt.converged)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n, n_layers, fits_per_pass = len(sizes), 12, 300  # in the default search
        reading = 1.5 * self._map_class.seconds(sizes, n_features, n_layers, self.n_components) / fits_per_pass
        multiply_adds = n * self.n_components * (n / 8 if n <= _GRAM_BAGS else 6 * self.n_components)
        return 5e-4 + reading + multiply_adds * SECONDS_PER_MULTIPLY_ADD

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n, width = len(sizes), self.n_components
        grams = 3 * n**2 if n <= _GRAM_BAGS else 0
        return 8 * (6 * n * width + 4 * width**2 + width * n_features + grams)

    def _drawn(self, bags: Bags, train: np.ndarray) -> FeatureMap:
        return self._map_class.drawn(bags, train, self.n_components, self.random_state)

    def _variances(self, geometry: Geometry, gammas: set[float]) -> dict[float, float]:
        """Estimate the training bags' variance in feature space for each bandwidth, from a few bags and a small map."""

        def measure(some: list[float]) -> list[float]:
            sample = geometry.bags.select(geometry.train[evenly_spaced(len(geometry.train), _SAMPLED_BAGS)])
            small = self._map_class.drawn(sample, np.arange(len(sample)), _SAMPLED_COMPONENTS, 0)
            return list(small.embed(sample, some).var(axis=1).sum(axis=1).tolist())

        name, planned = ("variance", self._map_class), sorted(gammas)
        return {gamma: geometry.own.get_layer(name, gamma, planned, 8, measure) for gamma in planned}


class NystroemSVC(MeanEmbeddingSVC):
    """An SVM on the set kernel, whose instance kernel is approximated through landmarks from the training bags.

    It is exact if every distinct training instance is a landmark. A bag's score is the mean of its instances' scores.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    gamma : float or str, default "auto"
        The γ of the instance kernel exp(−γ‖x − y‖²). "auto" is the power of two nearest to 1 / (the sum of the
        features' variances), and "auto*4" or "auto/4" is a multiple of that.
    n_components : int, default 512
        The number of landmarks.
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver for small problems.
    random_state : int or None, default 0
        Seeds the feature map.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The feature map, and a linear function of its features.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] C. K. I. Williams and M. Seeger. Using the Nyström method to speed up kernel machines. NIPS, 2001.

    Examples
    --------
    >>> from milpipe.learners import NystroemSVC
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = NystroemSVC().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    _map_class = NystroemMap


@dataclass(eq=False, repr=False, kw_only=True)
class RandomFeatureSVC(MeanEmbeddingSVC):
    """An SVM on the set kernel, whose instance kernel is approximated by random Fourier features.

    A bag's score is the mean of its instances' scores.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    gamma : float or str, default "auto"
        The γ of the instance kernel exp(−γ‖x − y‖²). "auto" is the power of two nearest to 1 / (the sum of the
        features' variances), and "auto*4" or "auto/4" is a multiple of that.
    n_components : int, default 1024
        The number of features: a cosine and a sine for each frequency. Data with more features than frequencies also
        gets the kernel's linear term exactly, up to 3,000 bags and 2²⁵ bags × features.
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver for small problems.
    random_state : int or None, default 0
        Seeds the feature map.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The feature map, and a linear function of its features.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] A. Rahimi and B. Recht. Random features for large-scale kernel machines. NIPS, 2007.

    Examples
    --------
    >>> from milpipe.learners import RandomFeatureSVC
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = RandomFeatureSVC().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    n_components: Annotated[int, whole(2, MAX_COMPONENTS)] = 1024

    _map_class = FourierMap

    def _drawn(self, bags: Bags, train: np.ndarray) -> FourierMap:
        has_room = len(bags) <= _GRAM_BAGS and len(bags) * bags.n_features <= HELD_VALUES
        draw = (
            FourierMap.with_linear_term if has_room and bags.n_features > self.n_components // 2 else FourierMap.drawn
        )
        return draw(bags, train, self.n_components, self.random_state)


def _gram(features: np.ndarray) -> np.ndarray | None:
    if len(features) > _GRAM_BAGS:
        return None
    centred = features - features[0]
    return centred @ centred.T
