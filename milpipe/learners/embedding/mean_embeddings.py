"""The set-kernel SVM as a linear SVM on each bag's mean features, in time linear in the instances."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from milpipe.bags import HELD_VALUES, Bags
from milpipe.errors import InputError
from milpipe.kernels.compute.points import evenly_spaced
from milpipe.kernels.directions import check_seed
from milpipe.kernels.feature_maps import FeatureMap, FourierMap, NystroemMap, spread_of
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.bag.kernel_svc import solve_for_bags
from milpipe.learners.context import Context
from milpipe.learners.svm import SVMLearner
from milpipe.parameters import auto_multiple, auto_window, bandwidth_for, check_whole_number
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split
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
class MeanEmbeddingSVC(SVMLearner):
    """A subclass names the feature map."""

    C: float | str = "auto"
    _: KW_ONLY
    gamma: float | str = "auto"
    n_components: int = 512
    class_weight: Any = None
    pos_label: Any = None
    tol: float = 1e-3
    solver: str = "smo"
    random_state: int | None = 0

    map_class: ClassVar[type[FeatureMap]]

    def check_params(self) -> None:
        super().check_params()
        auto_multiple("gamma", self.gamma)
        check_whole_number("n_components", self.n_components, least=2)
        if self.n_components > MAX_COMPONENTS:
            raise InputError(f"n_components may be {MAX_COMPONENTS:,} at most; got {self.n_components:,}.")
        if self.random_state is not None:
            check_seed("random_state", self.random_state)

    def search_space(self) -> dict[str, list[Any]]:
        # Multiples, since the means of big bags differ so little that they need a far larger C.
        return {"C": auto_window(range(-2, 3), base=10)} | InstanceKernel("rbf").search_space()

    def rung_parameters(self) -> set[str]:
        return {"gamma"}

    def resolved_bandwidths(self, context: Context) -> Candidate:
        multiple = auto_multiple("gamma", self.gamma)
        return {"gamma": multiple * bandwidth_for(spread_of(context.geometry))} if multiple else {}

    def default_cost(self, context: Context) -> float:
        variance = self._variances(context.geometry, {float(self.gamma)})[float(self.gamma)]
        return 10 / variance if variance > 1e-14 else 1.0

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        learners = [learner for learner in map(self.configured, candidates) if auto_multiple("C", learner.C)]
        gammas = {learner.resolved_bandwidths(context).get("gamma", learner.gamma) for learner in learners}
        self._variances(context.geometry, set(map(float, gammas)))  # in one pass, for `default_cost` to find
        return super().resolve(context, candidates)

    def train(self, context: Context, split: Split) -> tuple[MeanFeatureModel, Decisions]:
        gamma = float(self.gamma)
        feature_map, _, means = next(self._layers(context.geometry, split.train, [gamma]))
        features = feature_map.features(means, gamma)
        (plane,) = self._planes(context, features, split.train, [float(self.C)])
        coefficients = feature_map.coefficients(gamma, plane.weights)
        # A copy leaves behind the distances between landmarks, which only training needs.
        bare = replace(feature_map)  # type: ignore[type-var]
        model = MeanFeatureModel(bare, gamma, coefficients, plane.bias, plane.converged)
        return model, Decisions.at_zero((features @ plane.weights)[split.test] + plane.bias)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        """One map is drawn from all the splits' training bags. Each split uses the part that came from its own."""
        scores = np.zeros((len(candidates), len(context.signs)))
        trained = np.unique(np.concatenate([split.train for split in splits]))
        sharing: dict[tuple[int, int | None], list[tuple[MeanEmbeddingSVC, list[int], list[float]]]] = {}
        for path in self.cost_paths(candidates):
            sharing.setdefault((path[0].n_components, path[0].random_state), []).append(path)
        for paths in sharing.values():
            gammas = sorted({float(learner.gamma) for learner, _, _ in paths})
            for feature_map, gamma, means in paths[0][0]._layers(context.geometry, trained, gammas):
                shared = _gram(means) if isinstance(feature_map, FourierMap) else None
                for train, test in splits:
                    features = feature_map.features(means, gamma, train)
                    for learner, positions, costs in (path for path in paths if path[0].gamma == gamma):
                        planes, held_out = learner._planes(context, features, train, costs, shared), features[test]
                        scores[np.ix_(np.array(positions), test)] = [held_out @ w + bias for w, bias, _ in planes]
        return Decisions.at_zero(scores)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n, n_layers, fits_per_pass = len(sizes), 12, 300  # in the default search
        reading = 1.5 * self.map_class.seconds(sizes, n_features, n_layers, self.n_components) / fits_per_pass
        multiply_adds = n * self.n_components * (n / 8 if n <= _GRAM_BAGS else 6 * self.n_components)
        return 5e-4 + reading + multiply_adds * SECONDS_PER_MULTIPLY_ADD

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n, width = len(sizes), self.n_components
        grams = 3 * n**2 if n <= _GRAM_BAGS else 0
        return 8 * (6 * n * width + 4 * width**2 + width * n_features + grams)

    def _drawn(self, bags: Bags, train: np.ndarray) -> FeatureMap:
        return self.map_class.drawn(bags, train, self.n_components, self.random_state)

    def _layers(
        self, geometry: Geometry, train: np.ndarray, gammas: list[float]
    ) -> Iterator[tuple[FeatureMap, float, np.ndarray]]:
        """The map, and all bags' means at each bandwidth. The last pass is kept, for a refit or the next class."""
        key = (self.map_class, self.n_components, self.random_state, train.tobytes())
        drawn = geometry.own.get(key, lambda: self._drawn(geometry.bags, train), kind="feature map")
        n_bytes, means = 8 * len(geometry.bags) * drawn.width, partial(drawn.means, geometry.bags)
        for gamma in gammas:
            yield drawn, gamma, geometry.own.get_layer(drawn, gamma, gammas, n_bytes, means, kind="mean features")

    def _planes(
        self,
        context: Context,
        features: np.ndarray,
        train: np.ndarray,
        costs: list[float],
        gram: np.ndarray | None = None,
    ) -> list[Plane]:
        """The SVM for each C, ascending. `gram` is `_gram(features)`, if that is at hand."""
        gram = _gram(features) if gram is None else gram
        if gram is None:
            weights = context.weights(train, self.class_weight)
            return primal_newton.solve_path(features[train], context.signs[train], weights, costs, float(self.tol))
        solutions, centre = solve_for_bags(self, context, gram, train, costs), features[0]
        normals = np.array([solution.coef for solution in solutions]) @ (features[train] - centre)
        return [
            Plane(normal, solution.bias - float(centre @ normal), solution.converged)
            for normal, solution in zip(normals, solutions, strict=True)
        ]

    def _variances(self, geometry: Geometry, gammas: set[float]) -> dict[float, float]:
        """Of the training bags in feature space, by bandwidth. A few bags and a small map give the scale for C."""

        def measure(some: list[float]) -> list[float]:
            sample = geometry.bags.select(geometry.train[evenly_spaced(len(geometry.train), _SAMPLED_BAGS)])
            small = self.map_class.drawn(sample, np.arange(len(sample)), _SAMPLED_COMPONENTS, 0)
            return list(small.embed(sample, some).var(axis=1).sum(axis=1).tolist())

        name, planned = ("variance", self.map_class), sorted(gammas)
        return {gamma: geometry.own.get_layer(name, gamma, planned, 8, measure) for gamma in planned}


class NystroemSVC(MeanEmbeddingSVC):
    """`KernelSVC(SetKernel())`, with the instance kernel approximated through landmarks from the training bags.

    It is exact if every distinct training instance is a landmark. A bag's score is the mean of its instances' scores.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    gamma : float or str, default "auto"
        As for `SetKernel`.
    n_components : int, default 512
        The number of landmarks.
    random_state : int or None, default 0
    class_weight, pos_label, tol, solver : as for `KernelSVC`
    """

    map_class = NystroemMap


@dataclass(eq=False, repr=False, kw_only=True)
class RandomFeatureSVC(MeanEmbeddingSVC):
    """`KernelSVC(SetKernel())`, with the instance kernel approximated by random Fourier features.

    Parameters
    ----------
    n_components : int, default 1024
        The number of features: a cosine and a sine for each frequency. Data with more features than frequencies also
        gets the kernel's linear term exactly, up to 3,000 bags and 2²⁵ bags × features.
    C, gamma, random_state, class_weight, pos_label, tol, solver : as for `NystroemSVC`
    """

    n_components: int = 1024

    map_class = FourierMap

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
