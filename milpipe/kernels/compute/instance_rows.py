"""Rows of an instance kernel, made on demand and tile by tile, within a bounded cache."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from milpipe.compiled import compiled
from milpipe.kernels.compute.gaussian_sums import suits_plain_products
from milpipe.kernels.compute.mirrored_rows import MirroredFill
from milpipe.kernels.compute.pairwise import TILE, Pairwise
from milpipe.kernels.compute.points import Points
from milpipe.kernels.compute.streamed_rows import StreamedRows
from milpipe.kernels.instance_kernel import InstanceKernel
from milpipe.solvers.kernel_rows import Fill, KernelRows, RowCache, add_rows, rows_in_cache
from milpipe.threads import map_tiles

_TILE_ENTRIES = TILE * TILE
_MOST_TABULATED = 2**22  # entries in the rows of all mixtures
_MOST_AT_ONCE = 256  # points. All their rows take less time than a few requests for some
_FEWEST_MIRRORED = 32  # features. With fewer, computing an entry is as fast as fetching it from another row


class InstanceRows:
    """Kernel rows among `points`, followed by one more point for each row of `mixtures`: that mix in feature space.

    `reused` says that several bandwidths will be asked for. Distances are then kept, if a cache can hold them all.
    `all_mixtures` says that every mixture's row will be. If few, they are then made at once, however much they overlap.
    """

    def __init__(
        self, points: Points, mixtures: sparse.csr_array | None = None, reused: bool = False, all_mixtures: bool = False
    ) -> None:
        self._points, self._mixtures = points, mixtures
        self._n_rows = len(points) + (0 if mixtures is None else mixtures.shape[0])
        is_small = rows_in_cache(self._n_rows) == self._n_rows
        self._reused, self._all_mixtures, self._is_small = reused and is_small, all_mixtures and is_small, is_small
        self._raw: RowCache | None = None
        self._latest: tuple[InstanceKernel, RowCache] | None = None

    def of(self, kernel: InstanceKernel) -> KernelRows:
        """The rows of `kernel`. They take over the memory of those handed out before."""
        before, cache = self._latest or (None, None)
        if cache is not None and kernel == before:
            return cache
        n = len(self._points)
        if self._reused and (before is None or before.uses_distances != kernel.uses_distances):
            self._raw = RowCache(partial(_fill_by_tiles, partial(kernel.raw, self._pairs), n), n)
        if 2 * rows_in_cache(self._n_rows) < self._n_rows:
            cache = self._streamed(kernel, cache)
        else:
            cache = self._cached(kernel, cache)
        self._latest = kernel, cache
        return cache

    @cached_property
    def _pairs(self) -> Pairwise:
        return Pairwise(self._points, self._points)

    def _streamed(self, kernel: InstanceKernel, old: RowCache | None) -> RowCache:
        if old is not None:
            old.release()
        fill, mixes = self._plain_fill(kernel), sparse.eye_array(len(self._points), format="csr")
        if self._mixtures is not None:
            fill = partial(_fill_with_mixtures, fill, fill, self._mixtures)
            mixes = sparse.vstack([mixes, self._mixtures], format="csr")
        return StreamedRows(kernel, self._points, mixes, fill)

    def _cached(self, kernel: InstanceKernel, old: RowCache | None) -> RowCache:
        n, mixtures, table = len(self._points), self._mixtures, None
        fill = (
            MirroredFill(self._points, kernel.gamma) if self._is_worth_mirroring(kernel) else self._plain_fill(kernel)
        )
        if mixtures is not None and self._all_mixtures and self._n_rows * mixtures.shape[0] <= _MOST_TABULATED:
            table = np.zeros((mixtures.shape[0], self._n_rows))
            fill = partial(_fill_with_table, fill, table)
        elif mixtures is not None:
            fill = partial(_fill_with_mixtures, fill, self._plain_fill(kernel), mixtures)
        cache = old or RowCache(fill, self._n_rows)
        cache.reset(fill)
        if n <= _MOST_AT_ONCE and self._is_small:
            cache.require(np.arange(n))
        if mixtures is not None and table is not None:
            _tabulate(cache, mixtures, table)
        return cache

    def _plain_fill(self, kernel: InstanceKernel) -> Fill:
        if self._raw is not None:
            return partial(_fill_from_raw, kernel, self._raw)
        return partial(_fill_by_tiles, partial(kernel.tile, self._pairs), len(self._points))

    def _is_worth_mirroring(self, kernel: InstanceKernel) -> bool:
        return (
            kernel.kind == "rbf"
            and not self._reused
            and self._is_small
            and self._points.matrix.shape[1] >= _FEWEST_MIRRORED
            and suits_plain_products(self._points, kernel.gamma)
        )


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
    fill: Fill, fill_scratch: Fill, mixtures: sparse.csr_array, points: np.ndarray, rows: np.ndarray, slots: np.ndarray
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
            fill_scratch(members, scratch, np.arange(len(members)))
            _add_shares(scratch, shares.data[part], targets[shares.row[part]], rows)
    _mix_columns(rows, slots, *_parts(mixtures), n)


def _tabulate(cache: RowCache, mixtures: sparse.csr_array, table: np.ndarray) -> None:
    """Write the rows of all mixtures to `table`, from which the cache is filled. Their members' rows stay there."""
    n, members = mixtures.shape[1], np.flatnonzero(np.bincount(mixtures.indices))
    cache.require(members)
    shares, _, starts = _parts(mixtures)
    _add_mixed(cache.rows, shares, cache.slot[mixtures.indices], starts, table)
    _mix_columns(table, np.flatnonzero(np.diff(starts)), *_parts(mixtures), n)
    cache.revise(n, table)


def _fill_with_table(fill: Fill, table: np.ndarray, points: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> None:
    n = table.shape[1] - len(table)
    is_plain = points < n
    if is_plain.any():
        fill(points[is_plain], rows, slots[is_plain])
        rows[slots[is_plain], n:] = table[:, points[is_plain]].T
    rows[slots[~is_plain]] = table[points[~is_plain] - n]


def _parts(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.data, matrix.indices.astype(np.uintp), matrix.indptr.astype(np.int64)


@compiled
def _add_mixed(
    source: np.ndarray, shares: np.ndarray, members: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    for k in range(len(out)):
        own = slice(starts[k], starts[k + 1])
        add_rows(out[k], source, members[own], shares[own])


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
