"""The sliced Wasserstein distance: transport along random directions, where it is a matter of sorting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.errors import InputError
from milpipe.kernels.directions import check_seed, random_directions
from milpipe.kernels.distance_kernels import DistanceKernel
from milpipe.kernels.gaussian import gaussian
from milpipe.kernels.geometry import Geometry, Tile
from milpipe.kernels.pairwise import Pairwise
from milpipe.kernels.points import Points
from milpipe.kernels.streaming import Run, map_runs, pass_seconds
from milpipe.kernels.tables import SECONDS_PER_MULTIPLY_ADD, Layer, Table
from milpipe.parameters import auto_window, check_whole_number

MAX_WIDTH = 2**16
_HELD_PROJECTIONS = 2**25  # a bag with more is read once for each group of directions


@dataclass(frozen=True)
class SlicedMap:
    """A vector per bag: along each direction, the mean of each of `n_quantiles` equal shares of its instances.

    The distance between two vectors is √(features × the mean over directions of the squared 2-Wasserstein distance
    between the bags, so summarised). The factor makes it about ‖t‖ for a bag that is moved by t.
    """

    n_directions: int = 128
    n_quantiles: int = 32
    seed: int = 0

    def __post_init__(self) -> None:
        check_whole_number("n_directions", self.n_directions, least=1)
        check_whole_number("n_quantiles", self.n_quantiles, least=1)
        check_seed("seed", self.seed)
        if self.width > MAX_WIDTH:
            raise InputError(f"n_directions × n_quantiles may be {MAX_WIDTH:,} at most; got {self.width:,}.")

    @property
    def width(self) -> int:
        return self.n_directions * self.n_quantiles

    def directions(self, n_features: int) -> np.ndarray:
        return random_directions(n_features, self.n_directions, np.random.RandomState(self.seed))

    def embed(self, bags: Bags, origin: np.ndarray | None = None) -> np.ndarray:
        """Of shape (bags, width). Vectors can be compared if they have the same `origin`."""
        return self.mapped(lambda vectors: vectors, self.width, bags, origin)

    def mapped(
        self, function: Callable[[np.ndarray], np.ndarray], width: int, bags: Bags, origin: np.ndarray | None
    ) -> np.ndarray:
        """`function` of the vectors, a few rows at a time. It gives `width` columns."""
        directions, found = self.directions(bags.n_features), np.empty((len(bags), width))
        for span, rows in map_runs(lambda run: function(self._vectors(run, directions)), bags, origin):
            found[span] = rows
        return found

    def seconds(self, sizes: np.ndarray, n_features: float) -> float:
        """A rough cost of `embed` on one core."""
        sorting = sizes.sum() * self.n_directions * 1.5e-8 + len(sizes) * self.width * 1e-8
        return pass_seconds(sizes, n_features, self.n_directions) + float(sorting)

    def _vectors(self, run: Run, directions: np.ndarray) -> np.ndarray:
        offsets = run.offsets - run.offsets[0]
        sizes, step = np.diff(offsets), max(1, _HELD_PROJECTIONS // offsets[-1])
        vectors = np.empty((self.n_directions, len(sizes), self.n_quantiles))
        for some in (slice(first, first + step) for first in range(0, self.n_directions, step)):
            projections = np.hstack([block.cloud.points.projected(directions[:, some]).T for block in run.blocks()])
            for size in np.unique(sizes):
                same = np.flatnonzero(sizes == size)
                values = projections.take(offsets[same, None] + np.arange(size), axis=1)
                vectors[some, same] = _share_means(values, self.n_quantiles)
        return vectors.transpose(1, 0, 2).reshape(len(sizes), -1) * np.sqrt(len(directions) / self.width)


def _share_means(values: np.ndarray, n_shares: int) -> np.ndarray:
    """The mean of the quantile function over equal intervals, along the last axis, which is sorted in place."""
    values.sort(axis=-1)
    size = values.shape[-1]
    edges = np.arange(n_shares + 1) * size / n_shares
    cut = np.minimum(edges.astype(np.intp), size - 1)  # the value that each edge passes through
    whole = np.add.reduceat(values, cut, axis=-1, dtype=np.float64)[..., :-1] * (np.diff(cut) > 0)
    return (whole + np.diff(values[..., cut] * (edges - cut), axis=-1)) * (n_shares / size)


@dataclass(frozen=True, eq=False)
class Sketches:
    """All that a fitted model needs of its support bags."""

    vectors: np.ndarray

    def __len__(self) -> int:
        return len(self.vectors)


@dataclass(frozen=True)
class SlicedTable(Table):
    """Distances between the bags' vectors."""

    sliced: SlicedMap

    stored = False  # every tile would read its bags again, and reading them is most of the cost

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> Points:
        return Points(self.sliced.embed(bags, origin))

    def compute(self, rows: Points, columns: Points, gammas: Sequence[float]) -> np.ndarray:
        values = np.sqrt(Pairwise(rows, columns).squared_distances(slice(None), slice(None)))
        return ((values + values.T) / 2 if columns is rows else values)[None]

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        products = len(row_sizes) * len(column_sizes) * self.sliced.width * SECONDS_PER_MULTIPLY_ADD
        return self.sliced.seconds(np.concatenate([row_sizes, column_sizes]), n_features) + products


class SlicedWassersteinKernel(DistanceKernel):
    """exp(−γ · the sliced 2-Wasserstein distance), after Kolouri, Zou and Rohde (2016).

    It reads each bag once, and is positive semidefinite.

    Parameters
    ----------
    gamma : float or str, default "auto"
        As for `EMDKernel`.
    n_directions : int, default 128
    n_quantiles : int, default 32
        Along a direction, transport is exact between bags whose sizes divide this number.
    seed : int, default 0
        Picks the directions. It is part of the kernel, so a study does not vary it.
    """

    bag_bandwidth = "gamma"

    def __init__(
        self, gamma: float | str = "auto", *, n_directions: int = 128, n_quantiles: int = 32, seed: int = 0
    ) -> None:
        self.gamma = gamma
        self.n_directions = n_directions
        self.n_quantiles = n_quantiles
        self.seed = seed

    def search_space(self) -> dict[str, list[Any]]:
        return {"gamma": auto_window(range(-4, 4))}

    def layer(self) -> Layer:
        return Layer(SlicedTable(self._map))

    def distances(self, tile: Tile) -> np.ndarray:
        return tile.values

    def retained(self, geometry: Geometry, positions: np.ndarray) -> Sketches:
        return Sketches(self._map.embed(geometry.bags.select(positions), geometry.origin))

    def between(self, bags: Bags, other: Bags | Sketches, origin: np.ndarray | None) -> np.ndarray:
        table = SlicedTable(self._map)
        columns = Points(other.vectors) if isinstance(other, Sketches) else table.prepare(other, origin)
        found = self._map.mapped(lambda rows: table.compute(Points(rows), columns, [0.0])[0], len(other), bags, origin)
        return gaussian(found, float(self.gamma))

    @property
    def _map(self) -> SlicedMap:
        return SlicedMap(self.n_directions, self.n_quantiles, self.seed)
