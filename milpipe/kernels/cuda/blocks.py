"""Blocks of instances on the GPU, and the matrix products between them. Importing this needs CuPy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cupy
import numpy as np
from cupy.cuda import cublas, runtime
from scipy import sparse

from milpipe.bags import Matrix
from milpipe.kernels.compute.pairwise import CANCELLED, Pairwise
from milpipe.kernels.compute.points import Points, sampled_instances
from milpipe.kernels.cuda.host import OnHost

# Constants, so that neither the order of sums nor the memory taken depends on the card.
BLOCK_ROWS, BLOCK_VALUES = 2**13, 2**25
PANEL_ROWS, PANEL_VALUES = 2**19, 2**27
SEGMENT_ROWS = 128

_SPLIT_FEATURES = range(96, 2049)  # with fewer it saves nothing, and with more the sums in float32 drift
_SPLIT_PAIRS = 10**9
_PROBED_ROWS, _MOST_CANCELLED = 192, 2e-3


@dataclass(frozen=True, eq=False)
class Block:
    """Rows `top:bottom` of one side, in float64. `offsets` cuts them into bags, of which the first is `first_bag`."""

    top: int
    bottom: int
    first_bag: int
    n_bags: int
    offsets: np.ndarray
    points: cupy.ndarray
    weights: cupy.ndarray

    def __len__(self) -> int:
        return self.bottom - self.top

    @cached_property
    def norms(self) -> cupy.ndarray:
        return cupy.square(self.points).sum(axis=1)

    @cached_property
    def bag_offsets(self) -> cupy.ndarray:
        return cupy.asarray(self.offsets, np.int32)

    @cached_property
    def segments(self) -> tuple[cupy.ndarray, cupy.ndarray, cupy.ndarray]:
        """The rows in short runs within one bag: the runs' offsets, each run's bag, and each bag's first run."""
        edges = np.union1d(self.offsets, np.arange(0, len(self), SEGMENT_ROWS))
        bags, firsts = np.searchsorted(self.offsets, edges[:-1], side="right") - 1, np.searchsorted(edges, self.offsets)
        return cupy.asarray(edges, np.int32), cupy.asarray(bags, np.int32), cupy.asarray(firsts, np.int32)

    @cached_property
    def ones(self) -> cupy.ndarray:
        return cupy.ones(len(self))

    @cached_property
    def scales(self) -> cupy.ndarray:
        """For each row, what brings it into the range of float16."""
        return cupy.maximum(cupy.sqrt(self.norms), 1e-150) / 2**15

    @cached_property
    def left_halves(self) -> cupy.ndarray:
        high, low = self._halves()
        return _side_by_side(low, high, high)  # the small terms are added first

    @cached_property
    def right_halves(self) -> cupy.ndarray:
        high, low = self._halves()
        return _side_by_side(high, low, high)

    def _halves(self) -> tuple[cupy.ndarray, cupy.ndarray]:
        scaled = self.points / self.scales[:, None]
        high = scaled.astype(np.float16)
        return high, (scaled - high).astype(np.float16)


def _side_by_side(*parts: cupy.ndarray) -> cupy.ndarray:
    padding = cupy.zeros((len(parts[0]), -sum(part.shape[1] for part in parts) % 8), np.float16)  # for tensor cores
    return cupy.hstack([padding, *parts])


class Tiles:
    """Rows × columns, cut into blocks. A panel of column blocks stays on the GPU while the row blocks pass by.

    Products are in float64 or, if `may_split` and it pays, from each value split into two float16 halves, which tensor
    cores multiply several times faster. Such products are good to about 1e-6, so more distances count as cancelled.
    """

    def __init__(self, rows: OnHost, columns: OnHost, may_split: bool = False) -> None:
        self.rows, self.columns = rows, columns
        self._features = _used_features(rows, columns)
        self.n_features = rows.bags.n_features if self._features is None else len(self._features)
        self._block_rows = min(BLOCK_ROWS, max(1, BLOCK_VALUES // self.n_features))
        cancelled_if_split = 0.15 * max(1.0, self.n_features / 512)
        self.is_split = may_split and self._splitting_pays(cancelled_if_split)
        self._cancelled = cancelled_if_split if self.is_split else CANCELLED

    def panels(self) -> Iterator[list[Block]]:
        """Each is emptied before the next is loaded."""
        n, step = self.columns.bags.n_instances, self._block_rows
        panel_rows = step * max(1, min(PANEL_ROWS, PANEL_VALUES // self.n_features) // step)
        for first in range(0, n, panel_rows):
            edges = [*range(first, min(first + panel_rows, n), step), min(first + panel_rows, n)]
            panel = [self._block(self.columns, top, bottom) for top, bottom in pairwise(edges)]
            yield panel
            panel.clear()

    def row_blocks(self, most_bags: int, end: int | None = None) -> Iterator[Block]:
        offsets, top = self.rows.bags.offsets, 0
        end = int(offsets[-1]) if end is None else end
        while top < end:
            beyond = min(int(np.searchsorted(offsets, top, side="right")) - 1 + most_bags, len(offsets) - 1)
            bottom = min(top + self._block_rows, int(offsets[beyond]), end)
            yield self._block(self.rows, top, bottom)
            top = bottom

    def arguments(self, a: Block, b: Block) -> tuple:
        """Multiply two blocks, and give what the CUDA source calls TILE_PARAMETERS."""
        products = _half_products(a.left_halves, b.right_halves) if self.is_split else a.points @ b.points.T
        sides = [(block.points, block.norms, block.scales if self.is_split else block.ones) for block in (a, b)]
        return products, np.int32(len(b)), np.int32(self.n_features), np.float64(self._cancelled), *sides[0], *sides[1]

    def _splitting_pays(self, cancelled: float) -> bool:
        """Not for small jobs, nor where a sample shows that many distances would have to be summed again."""
        rows, columns = self.rows.bags, self.columns.bags
        if self.n_features not in _SPLIT_FEATURES or rows.n_instances * columns.n_instances < _SPLIT_PAIRS:
            return False
        a, b = (
            Points.of(sampled_instances(bags, np.arange(len(bags)), count), self.rows.origin)
            for bags, count in [(rows, _PROBED_ROWS), (columns, _PROBED_ROWS - 1)]  # unequal, to share few rows
        )
        squared = Pairwise(a, b).squared_distances(slice(None), slice(None))
        return bool(np.mean(squared < cancelled * np.add.outer(a.squared_norms, b.squared_norms)) <= _MOST_CANCELLED)

    def _block(self, side: OnHost, top: int, bottom: int) -> Block:
        first, last = np.searchsorted(side.bags.offsets, [top, bottom - 1], side="right") - 1
        offsets = np.clip(side.bags.offsets[first : last + 2] - top, 0, bottom - top)
        points = self._dense(side.bags.read_rows(top, bottom))
        if side.origin is not None:
            points -= cupy.asarray(side.origin if self._features is None else side.origin[self._features])
        weights = cupy.asarray(side.weights[top:bottom], np.float64)
        return Block(top, bottom, int(first), len(offsets) - 1, offsets, points, weights)

    def _dense(self, rows: Matrix) -> cupy.ndarray:
        if not sparse.issparse(rows):
            return cupy.asarray(rows).astype(np.float64, order="C", copy=False)
        entries, dense = rows.tocoo(), cupy.zeros((rows.shape[0], self.n_features))
        features = entries.col if self._features is None else np.searchsorted(self._features, entries.col)
        dense[cupy.asarray(entries.row), cupy.asarray(features)] = cupy.asarray(entries.data, np.float64)
        return dense


def _used_features(rows: OnHost, columns: OnHost) -> np.ndarray | None:
    """If both sides are sparse, the features that either has, and never none."""
    if not (rows.bags.is_sparse and columns.bags.is_sparse):
        return None
    return np.unique(np.concatenate([[0], *(side.bags.load().instances.indices for side in (rows, columns))]))


def _half_products(a: cupy.ndarray, b: cupy.ndarray) -> cupy.ndarray:
    """a @ b.T in float32. CuPy's own product would round it to float16. cuBLAS sees each matrix transposed."""
    out, depth = cupy.empty((len(a), len(b)), np.float32), a.shape[1]
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    cublas.gemmEx(
        *(cupy.cuda.get_cublas_handle(), cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, len(b), len(a), depth),
        *(one.ctypes.data, b.data.ptr, runtime.CUDA_R_16F, depth, a.data.ptr, runtime.CUDA_R_16F, depth),
        *(zero.ctypes.data, out.data.ptr, runtime.CUDA_R_32F, len(b)),
        *(cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT),
    )
    return out
