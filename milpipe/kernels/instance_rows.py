"""Rows of an instance kernel, made on demand and tile by tile, within a bounded cache."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from milpipe.compiled import compiled
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.kernels.pairwise import TILE, Pairwise
from milpipe.kernels.points import Points
from milpipe.kernels.threads import map_tiles
from milpipe.solvers.rows import Fill, KernelRows, RowCache, rows_in_cache

_TILE_ENTRIES = TILE * TILE


class InstanceRows:
    """Kernel rows among `points`, followed by one more point for each row of `mixtures`: that mix in feature space.

    `reused` says that several bandwidths will be asked for. Distances are then kept, if a cache can hold them all.
    """

    def __init__(self, points: Points, mixtures: sparse.csr_array | None = None, reused: bool = False) -> None:
        self._pairs, self._n_points, self._mixtures = Pairwise(points, points), len(points), mixtures
        self._reused = reused and rows_in_cache(len(points)) == len(points)
        self._raw: RowCache | None = None
        self._latest: tuple[InstanceKernel, RowCache] | None = None

    def of(self, kernel: InstanceKernel) -> KernelRows:
        """The rows of `kernel`. They take over the memory of those handed out before."""
        before, cache = self._latest or (None, None)
        if cache is not None and kernel == before:
            return cache
        n = self._n_points
        if self._reused and (before is None or before.uses_distances != kernel.uses_distances):
            self._raw = RowCache(partial(_fill_by_tiles, partial(kernel.raw, self._pairs), n), n)
        fill: Fill = partial(_fill_by_tiles, partial(_computed, kernel, self._pairs), n)
        if self._raw is not None:
            fill = partial(_fill_from_raw, kernel, self._raw)
        if self._mixtures is not None:
            fill = partial(_fill_with_mixtures, fill, self._mixtures)
            n += self._mixtures.shape[0]
        cache = cache or RowCache(fill, n)
        cache.reset(fill)
        self._latest = kernel, cache
        return cache


def _computed(kernel: InstanceKernel, pairs: Pairwise, points: np.ndarray, columns: slice) -> np.ndarray:
    return kernel.from_raw(kernel.raw(pairs, points, columns))


def _fill_by_tiles(
    tile: Callable[[np.ndarray, slice], np.ndarray], n: int, points: np.ndarray, rows: np.ndarray, slots: np.ndarray
) -> None:
    height = min(len(points), TILE)
    width = _TILE_ENTRIES // height

    def write(corner: tuple[int, int]) -> None:
        part, columns = slice(corner[0], corner[0] + height), slice(corner[1], min(corner[1] + width, n))
        rows[slots[part], columns] = tile(points[part], columns)

    list(map_tiles(write, [(top, left) for top in range(0, len(points), height) for left in range(0, n, width)]))


def _fill_from_raw(
    kernel: InstanceKernel, raw: RowCache, points: np.ndarray, rows: np.ndarray, slots: np.ndarray
) -> None:
    raw.require(points)
    n = len(raw.slot)
    height = max(1, _TILE_ENTRIES // 2 // n)
    for top in range(0, len(points), height):
        rows[slots[top : top + height], :n] = kernel.from_raw(raw.rows[raw.slot[points[top : top + height]]])


def _fill_with_mixtures(
    fill: Fill, mixtures: sparse.csr_array, points: np.ndarray, rows: np.ndarray, slots: np.ndarray
) -> None:
    n = mixtures.shape[1]
    is_plain = points < n
    if is_plain.any():
        fill(points[is_plain], rows, slots[is_plain])
    if not is_plain.all():
        shares, targets = mixtures[points[~is_plain] - n].tocoo(), slots[~is_plain]
        scratch = np.empty((min(shares.nnz, TILE // 2, len(rows)), n))
        rows[targets] = 0.0
        for start in range(0, shares.nnz, len(scratch)):
            part = slice(start, start + len(scratch))
            members = shares.col[part].astype(np.int64)
            fill(members, scratch, np.arange(len(members)))
            _add_shares(scratch, shares.data[part], targets[shares.row[part]], rows)
    _mix_columns(rows, slots, mixtures.data, mixtures.indices.astype(np.uintp), mixtures.indptr.astype(np.int64), n)


@compiled(fastmath={"contract"})
def _add_shares(source: np.ndarray, shares: np.ndarray, slots: np.ndarray, rows: np.ndarray) -> None:
    for k in range(len(shares)):
        row, member, share = rows[slots[k]], source[k], shares[k]
        for j in range(len(member)):
            row[j] += share * member[j]


@compiled(fastmath={"contract"})
def _mix_columns(
    rows: np.ndarray, slots: np.ndarray, shares: np.ndarray, members: np.ndarray, starts: np.ndarray, n: int
) -> None:
    for slot in slots:
        row = rows[slot]
        for mixture in range(len(starts) - 1):
            total = 0.0
            for entry in range(starts[mixture], starts[mixture + 1]):
                total += shares[np.uintp(entry)] * row[members[np.uintp(entry)]]
            row[n + mixture] = total
