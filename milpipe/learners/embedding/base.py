"""SVMs on a vector per bag, whose entries compare the bag with prototypes from the training bags."""

from collections.abc import Hashable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, reduce
from typing import Any, Protocol, Self

import numpy as np

from milpipe.bags import Bags, offsets_from_sizes
from milpipe.errors import unknown_name
from milpipe.kernels.compute.gaussian import gaussian
from milpipe.kernels.compute.points import Points, bag_runs, evenly_spaced
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.tables.geometry import Geometry, Tile
from milpipe.learners.bag.kernel_svc import solve_for_bags
from milpipe.learners.context import Context
from milpipe.learners.svm import SVMLearner
from milpipe.memory import BLOCK_VALUES, rows_per_block
from milpipe.parameters import auto_multiple, auto_window, bandwidth_for
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split
from milpipe.solvers.problem import support_of

ALL = slice(None)
Rows = slice | np.ndarray
_KERNELS = ("rbf", "linear")


class Embedding(Protocol):
    """Turns any bags into vectors."""

    def __call__(self, bags: Bags) -> np.ndarray: ...

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        """How many numbers it holds in memory for a bag of each size."""


def in_batches(embedding: Embedding, bags: Bags) -> Iterator[Bags]:
    runs = bag_runs(offsets_from_sizes(embedding.entries(bags.sizes)), 4 * BLOCK_VALUES)
    return (bags[start:stop] for start, stop in runs)


@dataclass(frozen=True, eq=False)
class VectorExpansion:
    """Σ coefᵢ kernel(supportᵢ, embedding(bag) − centre) + bias. An instance is scored as a bag of one."""

    embedding: Embedding
    centre: np.ndarray
    kernel: InstanceKernel
    support: np.ndarray
    coef: np.ndarray
    bias: float
    converged: bool
    scores_instances: bool = True

    def bag_scores(self, bags: Bags) -> np.ndarray:
        support = Points(self.support)
        vectors = (Points(self.embedding(batch) - self.centre) for batch in in_batches(self.embedding, bags))
        return np.concatenate([self.kernel.expansion(points, support, self.coef) for points in vectors]) + self.bias

    def instance_scores(self, bags: Bags) -> np.ndarray | None:
        return self.bag_scores(bags.singletons()) if self.scores_instances else None


@dataclass(eq=False)
class _Compared:
    """The vectors' inner products, and the squared distances that all values of `gamma2` share."""

    products: np.ndarray

    @cached_property
    def distances(self) -> np.ndarray:
        return Tile.square(self.products, np.empty(0)).squared_distances()


class EmbeddingLearner(SVMLearner):
    """A subclass says how bags become vectors, given the training bags."""

    def embedding_key(self) -> Hashable:
        """The parameters that the vectors depend on."""
        raise NotImplementedError

    def vectors(self, geometry: Geometry, rows: Rows, train: np.ndarray) -> np.ndarray:
        """A new array with the vectors of the bags at `rows`, read from the geometry's tables."""
        raise NotImplementedError

    def embedding(self, geometry: Geometry, train: np.ndarray) -> Embedding:
        """The same vectors, for bags that the geometry lacks."""
        raise NotImplementedError

    def parts(self, geometry: Geometry, train: np.ndarray) -> list[np.ndarray]:
        """`train` in pieces whose vectors, side by side, are those of the whole; so that they fit in memory."""
        offsets = offsets_from_sizes(geometry.bags.sizes[train])
        return [train[start:stop] for start, stop in bag_runs(offsets, rows_per_block(len(geometry.bags)))]

    def centre(self, geometry: Geometry, train: np.ndarray) -> np.ndarray:
        """A point to measure from. No SVM with a bias depends on it, but rounding does."""
        sample = self.vectors(geometry, geometry.train[evenly_spaced(len(geometry.train), 5)], train)
        return np.sort(sample, axis=0)[len(sample) // 2]

    def centred(self, geometry: Geometry, rows: Rows, train: np.ndarray) -> np.ndarray:
        vectors = self.vectors(geometry, rows, train)
        vectors -= self.centre(geometry, train)
        return vectors

    def spread(self, geometry: Geometry) -> float:
        """Half the mean squared distance between the training bags' vectors."""
        train = geometry.train

        def measured() -> float:
            total = 0.0
            for part in self.parts(geometry, train):
                vectors = self.centred(geometry, train, part)
                mean = vectors.mean(axis=0)
                total += np.vdot(vectors, vectors) / len(vectors) - mean @ mean
            return max(float(total), 0.0)

        return geometry.own.get((type(self).__name__, self.embedding_key()), measured)


@dataclass(eq=False, repr=False)
class EmbeddingSVC(EmbeddingLearner):
    """An SVM on the bags' vectors.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    kernel : {"rbf", "linear"}
        Between two vectors.
    gamma2 : float or str, default "auto"
        That RBF kernel's γ. "auto" is the power of two nearest to 1 / (the mean squared distance between vectors).
    class_weight, pos_label, tol, solver : as for `KernelSVC`
    """

    C: float | str = "auto"
    _: KW_ONLY
    kernel: str = "rbf"
    gamma2: float | str = "auto"
    class_weight: Any = None
    pos_label: Any = None
    tol: float = 1e-3
    solver: str = "smo"

    def products(self, geometry: Geometry, train: np.ndarray) -> np.ndarray:
        """Inner products between the centred vectors of all bags."""
        total = np.zeros((len(geometry.bags),) * 2)
        for part in self.parts(geometry, train):
            vectors = self.centred(geometry, ALL, part)
            total += vectors @ vectors.T
        return total

    def products_by_split(self, geometry: Geometry, splits: list[Split]) -> Iterator[np.ndarray]:
        """Products are sums over prototypes, so bags that train in the same splits are multiplied out once."""
        trains = np.array([np.isin(np.arange(len(geometry.bags)), split.train) for split in splits])
        patterns = [pattern for pattern in np.unique(trains, axis=1).T if pattern.any()]
        terms = [self.products(geometry, np.flatnonzero((pattern == trains.T).all(axis=1))) for pattern in patterns]
        for number in range(len(splits)):
            yield reduce(np.add, (term for term, pattern in zip(terms, patterns, strict=True) if pattern[number]))

    def check_params(self) -> None:
        super().check_params()
        auto_multiple("gamma2", self.gamma2)
        if self.kernel not in _KERNELS:
            raise unknown_name("kernel", self.kernel, _KERNELS)

    def search_space(self) -> dict[str, list[Any]]:
        bandwidths = {"gamma2": auto_window(range(-4, 3, 2))} if self.kernel == "rbf" else {}
        return {"C": auto_window(range(-2, 4), base=10)} | bandwidths

    def resolved_bandwidths(self, context: Context) -> Candidate:
        multiple = auto_multiple("gamma2", self.gamma2) if self.kernel == "rbf" else None
        return {"gamma2": multiple * bandwidth_for(2 * self.spread(context.geometry))} if multiple else {}

    def default_cost(self, context: Context) -> float:
        spread = self.spread(context.geometry)
        variance = -np.expm1(-2 * float(self.gamma2) * spread) if self.kernel == "rbf" else spread
        return 10 / variance if variance > 1e-280 else 1.0

    def train(self, context: Context, split: Split) -> tuple[VectorExpansion, Decisions]:
        geometry, train = context.geometry, split.train
        gram = self._gram(_Compared(self.products(geometry, train)))
        (solution,) = solve_for_bags(self, context, gram, train, [float(self.C)])
        used = support_of(solution.coef)
        support, coef = self.centred(geometry, train[used], train), solution.coef[used]
        if self.kernel == "linear":
            kernel, support, coef = InstanceKernel("linear"), (coef @ support)[None], np.ones(1)
        else:
            kernel = InstanceKernel("rbf", float(self.gamma2))
        embedding, centre = self.embedding(geometry, train), self.centre(geometry, train)
        model = VectorExpansion(embedding, centre, kernel, support, coef, solution.bias, solution.converged)
        return model, Decisions.at_zero(solution.fitted[split.test] + solution.bias)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), len(context.signs)))
        sharing: dict[Hashable, list[tuple[Self, list[int], list[float]]]] = {}
        for path in self.cost_paths(candidates):
            sharing.setdefault(path[0].embedding_key(), []).append(path)
        for paths in sharing.values():
            by_split = paths[0][0].products_by_split(context.geometry, splits)
            for (train, test), products in zip(splits, by_split, strict=True):
                compared = _Compared(products)
                for learner, positions, costs in paths:
                    found = solve_for_bags(learner, context, learner._gram(compared), train, costs)
                    scores[np.ix_(np.array(positions), test)] = [
                        solution.fitted[test] + solution.bias for solution in found
                    ]
        return Decisions.at_zero(scores)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 1e-4 + 1e-8 * len(sizes) ** 2

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n_matrices = 10  # products of five inner splits, their sum, distances, a kernel and the solver's copies
        return 8 * n_matrices * len(sizes) ** 2

    def _gram(self, compared: _Compared) -> np.ndarray:
        return compared.products if self.kernel == "linear" else gaussian(compared.distances, float(self.gamma2))
