"""One pass over bags of any size, with a block of rows in memory at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.compute.points import Cloud, Points, Weighted, bag_runs
from milpipe.threads import map_tiles

BIG_BAG = 1024  # instances
_VALUES_PER_BLOCK = 2**22
_MOST_ROWS = 2**14
_SECONDS_PER_VALUE = 6e-9  # read from disk, checked and centred
_SECONDS_PER_MULTIPLY_ADD = 3e-11

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Run:
    """Neighbouring small bags, or one big bag.

    Small bags share one block in float64. A big bag has blocks of its own, which are multiplied in float32. So
    either way a bag's values do not depend on its neighbours.
    """

    bags: Bags
    span: slice
    origin: np.ndarray | None

    @property
    def offsets(self) -> np.ndarray:
        return self.bags.offsets[self.span.start : self.span.stop + 1]

    def blocks(self) -> Iterator[Weighted]:
        """Each has rows of all the run's bags, weighted by 1 / (the size of the whole bag)."""
        first, last, sizes = self.offsets[0], self.offsets[-1], np.diff(self.offsets)
        step = min(_MOST_ROWS, max(BIG_BAG, _VALUES_PER_BLOCK // self.bags.n_features))
        for top in range(first, last, step):
            points = Points.of(self.bags.read_rows(top, min(top + step, last)), self.origin)
            points = replace(points, single=bool(last - first > BIG_BAG))
            cloud = Cloud(points, np.ones(len(points), np.int64), np.clip(self.offsets - top, 0, len(points)))
            yield Weighted(cloud, 1 / sizes[cloud.owners])


def map_runs(work: Callable[[Run], Result], bags: Bags, origin: np.ndarray | None) -> Iterator[tuple[slice, Result]]:
    """Each run's bags, with what `work` makes of them."""
    is_wide = bags.n_features * BIG_BAG > _VALUES_PER_BLOCK // 2 and not bags.is_sparse
    most_rows = BIG_BAG // 4 if is_wide else BIG_BAG  # the allocator reuses small blocks, and maps large ones afresh
    runs = [Run(bags, slice(start, stop), origin) for start, stop in bag_runs(bags.offsets, most_rows)]
    return ((run.span, result) for run, result in zip(runs, map_tiles(work, runs), strict=True))


def pass_seconds(sizes: np.ndarray, n_features: float, n_vectors: int) -> float:
    """A rough cost of reading the bags and multiplying every instance with `n_vectors` vectors."""
    in_float32 = sizes.sum() + sizes[sizes <= BIG_BAG].sum()
    return float(n_features * (sizes.sum() * _SECONDS_PER_VALUE + in_float32 * n_vectors * _SECONDS_PER_MULTIPLY_ADD))
