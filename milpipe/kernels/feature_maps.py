"""Explicit features z with z(x)·z(y) ≈ exp(−γ‖x − y‖²). Their means over two bags multiply to the set kernel."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

from milpipe.bags import Bags, Matrix
from milpipe.data.scaling import BagScaler
from milpipe.kernels.directions import add_waves, random_directions
from milpipe.kernels.gaussian import CHAIN, gaussian
from milpipe.kernels.geometry import Geometry
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.mean_tables import MeanTable, Weighted
from milpipe.kernels.pairwise import TILE, Pairwise
from milpipe.kernels.points import Points, origin_of, sampled_instances
from milpipe.kernels.streaming import Run, map_runs, pass_seconds
from milpipe.kernels.tables import SECONDS_PER_MULTIPLY_ADD

_RIDGE = 1e-8  # on the landmarks' kernel matrix, which is singular to rounding under a wide bandwidth
_DRAWS_PER_LANDMARK = 8
_FULLY_MEASURED_VALUES = 2**25
_SPREAD_SAMPLE = 512


def spread_of(geometry: Geometry) -> float:
    """`geometry.spread`. On big data a sample stands in for a pass: it only has to pick a power of two."""
    bags = geometry.bags
    if bags.n_instances * bags.n_features <= _FULLY_MEASURED_VALUES or bags.is_sparse:
        return geometry.spread

    def sampled() -> float:
        return float(BagScaler().fit([sampled_instances(bags, geometry.reference, _SPREAD_SAMPLE)]).var_.sum())

    return geometry.remembered("sampled spread", sampled)


class FeatureMap(ABC):
    """A bag's features come in two steps: `means`, which reads the bags, and `features`, which is cheap."""

    origin: np.ndarray | None

    @classmethod
    @abstractmethod
    def drawn(cls, bags: Bags, train: np.ndarray, n_components: int, seed: int | None) -> Self:
        """A map with at most `n_components` features that depends on the bags at `train` alone."""

    @staticmethod
    @abstractmethod
    def seconds(sizes: np.ndarray, n_features: float, n_layers: int, n_components: int) -> float:
        """A rough cost of `embed` on one core."""

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def block_means(self, block: Weighted, gammas: Sequence[float]) -> np.ndarray:
        """One block's share of `means`."""

    @abstractmethod
    def block_scores(self, points: Points, gamma: float, coefficients: np.ndarray) -> np.ndarray:
        """One block's part of `instance_scores`."""

    def features(self, means: np.ndarray, gamma: float, train: np.ndarray | None = None) -> np.ndarray:
        """From one layer of `means`. Given `train`, nothing drawn from the other bags is used."""
        return means

    def coefficients(self, gamma: float, weights: np.ndarray) -> np.ndarray:
        """The c for which means @ c equals features @ weights."""
        return weights

    def embed(self, bags: Bags, gammas: Sequence[float]) -> np.ndarray:
        """The bags' mean features at distinct bandwidths, of shape (gammas, bags, width), from one pass."""
        layers = self.means(bags, gammas)
        for layer, gamma in zip(layers, gammas, strict=True):
            layer[:] = self.features(layer, gamma)
        return layers

    def means(self, bags: Bags, gammas: Sequence[float]) -> np.ndarray:
        means = np.empty((len(gammas), len(bags), self.width))
        for span, found in map_runs(lambda run: self._run_means(run, gammas), bags, self.origin):
            means[:, span] = found
        return means

    def bag_scores(self, bags: Bags, gamma: float, coefficients: np.ndarray) -> np.ndarray:
        """`means` @ `coefficients`, without holding the means."""
        found = map_runs(lambda run: self._run_means(run, [gamma])[0] @ coefficients, bags, self.origin)
        return np.concatenate([scores for _, scores in found])

    def instance_scores(self, bags: Bags, gamma: float, coefficients: np.ndarray) -> np.ndarray:
        """One per row. Their mean over a bag is its score."""

        def scores_in(run: Run) -> list[np.ndarray]:
            return [self.block_scores(block.cloud.points, gamma, coefficients) for block in run.blocks()]

        return np.concatenate([part for _, parts in map_runs(scores_in, bags, self.origin) for part in parts])

    def _run_means(self, run: Run, gammas: Sequence[float]) -> np.ndarray:
        return np.asarray(sum(self.block_means(block, gammas) for block in run.blocks()))


@dataclass(frozen=True, eq=False)
class NystroemMap(FeatureMap):
    """z(x) = L⁻¹ k(landmarks, x), where LLᵀ is the landmarks' kernel matrix (Williams and Seeger 2001).

    `owners` holds the position of each landmark's bag.
    """

    landmarks: Matrix
    owners: np.ndarray
    origin: np.ndarray | None

    @classmethod
    def drawn(cls, bags: Bags, train: np.ndarray, n_components: int = 512, seed: int | None = 0) -> Self:
        """Distinct instances, with every bag as likely to give one, since the set kernel weighs bags equally."""
        rows = _candidate_rows(bags, train, n_components, np.random.RandomState(seed))
        for n_read in n_components * 2 ** np.arange(_DRAWS_PER_LANDMARK.bit_length()):
            found = bags.read_at(rows[:n_read])
            firsts = np.sort(np.unique(_fingerprints(found), return_index=True)[1])[:n_components]
            if len(firsts) == n_components or n_read >= len(rows):
                break
        return cls(found[firsts], np.searchsorted(bags.offsets, rows[firsts], side="right") - 1, origin_of(bags, train))

    @staticmethod
    def seconds(sizes: np.ndarray, n_features: float, n_layers: int, n_components: int = 512) -> float:
        sums = n_components * (sizes.sum() * 2e-9 * (1 + n_layers / CHAIN) + len(sizes) * n_layers * 4e-9)
        solving = n_layers * n_components**2 * (len(sizes) + n_components) * SECONDS_PER_MULTIPLY_ADD / 2
        return float(pass_seconds(sizes, n_features, n_components) + sums + solving)

    @property
    def width(self) -> int:
        return len(self.owners)

    def block_means(self, block: Weighted, gammas: Sequence[float]) -> np.ndarray:
        return MeanTable().compute(block, Weighted.singly(self._points), gammas)

    def block_scores(self, points: Points, gamma: float, coefficients: np.ndarray) -> np.ndarray:
        return InstanceKernel("rbf", gamma).expansion(points, self._points, coefficients)

    def features(self, means: np.ndarray, gamma: float, train: np.ndarray | None = None) -> np.ndarray:
        kept = np.arange(self.width) if train is None else np.flatnonzero(np.isin(self.owners, train))
        return solve_triangular(self._factor(gamma, kept), means[:, kept].T, lower=True, check_finite=False).T

    def coefficients(self, gamma: float, weights: np.ndarray) -> np.ndarray:
        return solve_triangular(self._factor(gamma, np.arange(self.width)), weights, lower=True, trans="T")

    @cached_property
    def _points(self) -> Points:
        return Points.of(self.landmarks, self.origin)

    @cached_property
    def _squared_distances(self) -> np.ndarray:
        return Pairwise(self._points, self._points).squared_distances(slice(None), slice(None))

    def _factor(self, gamma: float, kept: np.ndarray) -> np.ndarray:
        gram = gaussian(self._squared_distances[kept][:, kept], gamma)
        gram[gram < 1e-20] = 0.0  # their products would turn subnormal, which is slow
        np.fill_diagonal(gram, 1 + _RIDGE)
        return cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)


@dataclass(frozen=True, eq=False)
class FourierMap(FeatureMap):
    """z(x) = the cosines and sines of √(2γ) ω·x, for standard normal ω (Rahimi and Recht 2007).

    The ω are the columns of `frequencies`, and are orthogonal in groups (Yu et al. 2016).
    """

    frequencies: np.ndarray
    origin: np.ndarray | None

    @classmethod
    def drawn(cls, bags: Bags, train: np.ndarray, n_components: int = 1024, seed: int | None = 0) -> Self:
        random, count = np.random.RandomState(seed), n_components // 2
        directions = random_directions(bags.n_features, count, random)
        return cls(directions * np.sqrt(random.chisquare(bags.n_features, count)), origin_of(bags, train))

    @staticmethod
    def seconds(sizes: np.ndarray, n_features: float, n_layers: int, n_components: int = 1024) -> float:
        return pass_seconds(sizes, n_features, n_components // 2) + float(sizes.sum() * n_layers * n_components * 6e-10)

    @property
    def width(self) -> int:
        return 2 * self.frequencies.shape[1]

    def block_means(self, block: Weighted, gammas: Sequence[float]) -> np.ndarray:
        cloud = block.cloud
        return self._waves(cloud.points.projected(self.frequencies), block.weights, cloud.owners, gammas)

    def block_scores(self, points: Points, gamma: float, coefficients: np.ndarray) -> np.ndarray:
        tiles = np.split(points.projected(self.frequencies), range(TILE, len(points), TILE))
        waves = (self._waves(tile, np.ones(len(tile)), np.arange(len(tile)), [gamma])[0] for tile in tiles)
        return np.concatenate([tile @ coefficients for tile in waves])

    def _waves(
        self, projections: np.ndarray, weights: np.ndarray, owners: np.ndarray, gammas: Sequence[float]
    ) -> np.ndarray:
        sums, turns = np.zeros((len(gammas), owners[-1] + 1, self.width)), np.sqrt(np.divide(gammas, 2)) / np.pi
        weights = weights * np.sqrt(2 / self.width)
        for span in (slice(top, top + TILE // 2) for top in range(0, len(weights), TILE // 2)):  # stays in the cache
            add_waves(projections[span].astype(np.float64, copy=False), weights[span], owners[span], turns, sums)
        return sums


def _candidate_rows(bags: Bags, train: np.ndarray, n_landmarks: int, random: np.random.RandomState) -> np.ndarray:
    """Distinct row numbers, in the order in which they become landmarks."""
    sizes, n_draws = bags.sizes[train], _DRAWS_PER_LANDMARK * n_landmarks
    if sizes.sum() <= n_draws:
        return bags.rows_of(train)[np.argsort(random.exponential(np.repeat(sizes, sizes)))]
    chosen = random.randint(len(train), size=n_draws)
    rows = bags.offsets[train[chosen]] + random.randint(sizes[chosen])
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def _fingerprints(rows: Matrix) -> np.ndarray:
    """Equal for equal rows."""
    if not sparse.issparse(rows):
        return np.array([hash(row.tobytes()) for row in rows + 0.0])
    entries = zip(np.split(rows.indices, rows.indptr[1:-1]), np.split(rows.data, rows.indptr[1:-1]), strict=True)
    return np.array([hash(columns.tobytes() + values.tobytes()) for columns, values in entries])
