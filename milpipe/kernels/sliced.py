"""The sliced Wasserstein distance: transport along random directions, where it is a matter of sorting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.compiled import compiled
from milpipe.errors import InputError
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import Points
from milpipe.kernels.compute.streaming import Run, map_runs, pass_seconds
from milpipe.kernels.directions import check_seed, random_directions
from milpipe.kernels.distance_kernels import DistanceKernel
from milpipe.kernels.tables.base import SECONDS_PER_MULTIPLY_ADD, Layer, Table
from milpipe.kernels.tables.geometry import Tile
from milpipe.memory import BLOCK_VALUES
from milpipe.parameters import auto_window, check_whole_number

MAX_WIDTH = 2**16
_HELD_PROJECTIONS = 8 * BLOCK_VALUES  # A bag with more is read once for each group of directions.
_NETWORK_ROWS = 128  # Up to this size, a bag is sorted by a sorting network, and beyond it by NumPy.


@dataclass(frozen=True)
class SlicedMap:
    """A vector per bag: along each direction, the mean of each of `n_quantiles` equal shares of its instances.

    The distance between two vectors is √(features × the mean over directions of the squared 2-Wasserstein distance
    between the bags, so summarised). The factor makes it about ‖t‖ for a bag that is moved by t.

    Parameters
    ----------
    n_directions : int, default 128
        The number of random directions.
    n_quantiles : int, default 32
        The number of shares along each direction. A vector has `n_directions` × `n_quantiles` entries.
    seed : int, default 0
        Seeds the directions.

    References
    ----------
    .. [1] S. Kolouri, Y. Zou and G. K. Rohde. Sliced Wasserstein kernels for probability distributions. CVPR, 2016.

    Examples
    --------
    >>> from milpipe import Bags
    >>> from milpipe.kernels.sliced import SlicedMap
    >>> bags = Bags.from_list([[[0.0], [1.0]], [[3.0], [4.0]]])
    >>> first, second = SlicedMap(n_directions=2, n_quantiles=2).embed(bags)
    >>> float(np.linalg.norm(first - second).round(6))
    3.0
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
        """Return the directions as columns. A model stores only their seed, so they are drawn again and kept."""
        if n_features not in self._drawn:
            draw = _small_directions if n_features * self.n_directions <= BLOCK_VALUES else _directions
            self._drawn[n_features] = draw(n_features, self.n_directions, self.seed)
        return self._drawn[n_features]

    @cached_property
    def _drawn(self) -> dict[int, np.ndarray]:
        return {}

    def embed(self, bags: Bags, origin: np.ndarray | None = None) -> np.ndarray:
        """Return the vectors, of shape (bags, width). They can be compared if they have the same `origin`."""
        directions, vectors = self.directions(bags.n_features), np.empty((len(bags), self.width))
        for span, rows in map_runs(lambda run: self._vectors(run, directions), bags, origin):
            vectors[span] = rows
        return vectors

    def seconds(self, sizes: np.ndarray, n_features: float) -> float:
        """Estimate the time of `embed` on one core."""
        sorting = sizes.sum() * self.n_directions * 1.5e-8 + len(sizes) * self.width * 1e-8
        return pass_seconds(sizes, n_features, self.n_directions) + float(sorting)

    def _vectors(self, run: Run, directions: np.ndarray) -> np.ndarray:
        offsets = run.offsets - run.offsets[0]
        sizes, step = np.diff(offsets), max(1, _HELD_PROJECTIONS // offsets[-1])
        vectors, scale = np.empty((len(sizes), self.n_directions, self.n_quantiles)), len(directions) / self.width
        for first in range(0, self.n_directions, step):
            some = np.ascontiguousarray(directions[:, first : first + step])
            projections = np.concatenate([block.bagged.points.projected(some) for block in run.blocks()])
            for bag in np.flatnonzero(sizes > _NETWORK_ROWS):
                projections[offsets[bag] : offsets[bag + 1]].sort(axis=0)
            _quantile_means(projections, offsets, first, np.sqrt(scale), vectors)
        return vectors.reshape(len(sizes), -1)


def _directions(n_features: int, count: int, seed: int) -> np.ndarray:
    directions = random_directions(n_features, count, np.random.RandomState(seed))
    directions.flags.writeable = False
    return directions


_small_directions = lru_cache(maxsize=1)(_directions)  # These outlive a map, for the next prediction's.


@compiled(fastmath={"contract"})
def _quantile_means(projections: np.ndarray, offsets: np.ndarray, first: int, scale: float, out: np.ndarray) -> None:
    """Write to `out[bag, first + column]` the means of that column's quantile function over equal intervals, scaled.

    Bags of more than `_NETWORK_ROWS` rows must already be sorted.
    """
    n_shares, width = out.shape[2], projections.shape[1]
    sums = np.empty((n_shares, width))
    for bag in range(len(out)):
        values = projections[offsets[bag] : offsets[bag + 1]]
        size = len(values)
        if size <= _NETWORK_ROWS:
            _sort_columns(values)
        for share in range(n_shares):  # Of size × n_shares units, each row has n_shares and each share has size.
            low, high, total = share * size, (share + 1) * size, sums[share]
            total[:] = 0.0
            for i in range(low // n_shares, (high - 1) // n_shares + 1):
                row, weight = values[i], (min(high, (i + 1) * n_shares) - max(low, i * n_shares)) * scale / size
                for j in range(width):
                    total[j] += weight * row[j]
        for j in range(width):
            means = out[bag, first + j]
            for share in range(n_shares):
                means[share] = sums[share, j]


@compiled
def _sort_columns(values: np.ndarray) -> None:
    """Sort each column by Batcher's merge exchange, whose comparisons are the same for all columns and so vectorise.

    On bags of 5 instances, `embed` is 1.6 to 3.6 times as fast as with NumPy's sort.
    """
    size, top = len(values), 1
    while 2 * top < size:
        top *= 2
    bit = top
    while bit:
        reach, gap, wanted = top, bit, 0
        while gap:
            for i in range(size - gap):
                if i & bit == wanted:
                    a, b = values[i], values[i + gap]
                    for j in range(len(a)):
                        a[j], b[j] = min(a[j], b[j]), max(a[j], b[j])
            reach, gap, wanted = reach // 2, reach - bit, bit
        bit //= 2


@dataclass(frozen=True)
class SlicedTable(Table):
    """Distances between the bags' vectors."""

    sliced: SlicedMap

    summarises = True
    stored = False  # Every stored tile would read its bags again, and reading them is most of the cost.

    def prepare(self, bags: Bags, origin: np.ndarray | None) -> Points:
        return Points(self.sliced.embed(bags, origin))

    def compute(self, rows: Points, columns: Points, gammas: Sequence[float]) -> np.ndarray:
        return np.sqrt(Pairwise(rows, columns).squared_distances(slice(None), slice(None)))[None]

    def seconds(self, row_sizes: np.ndarray, column_sizes: np.ndarray, n_features: float, n_layers: int) -> float:
        products = len(row_sizes) * len(column_sizes) * self.sliced.width * SECONDS_PER_MULTIPLY_ADD
        return self.sliced.seconds(np.concatenate([row_sizes, column_sizes]), n_features) + products


class SlicedWassersteinKernel(DistanceKernel):
    """The kernel exp(−γ · SW), where SW is the sliced 2-Wasserstein distance between two bags.

    SW compares the bags' quantiles along random directions [1]_. The kernel reads each bag once, and is positive
    semidefinite.

    Parameters
    ----------
    gamma : float or str, default "auto"
        "auto" is the power of two nearest to 1 / (the median distance among up to 64 training bags), and "auto*4" and
        "auto/4" are multiples of it.
    n_directions : int, default 128
        The number of random directions.
    n_quantiles : int, default 32
        The number of quantiles along each direction. Transport is exact between bags whose sizes divide it.
    seed : int, default 0
        The seed of the directions. It is part of the kernel, so a study does not vary it.

    References
    ----------
    .. [1] S. Kolouri, Y. Zou and G. K. Rohde. Sliced Wasserstein kernels for probability distributions. CVPR, 2016.

    Examples
    --------
    >>> from milpipe.kernels import SlicedWassersteinKernel
    >>> bags = [[[0], [1]], [[0], [2]]]
    >>> SlicedWassersteinKernel(gamma=1.0)(bags).round(3)
    array([[1.   , 0.493],
           [0.493, 1.   ]])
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
        return Layer(SlicedTable(SlicedMap(self.n_directions, self.n_quantiles, self.seed)))

    def distances(self, tile: Tile) -> np.ndarray:
        return tile.values
