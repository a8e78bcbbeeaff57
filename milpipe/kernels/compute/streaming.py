"""One pass over bags of any size, with one block of their instances in memory at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.compute.points import BaggedPoints, Points, WeightedBags, bag_runs
from milpipe.kernels.compute.tiles import spans
from milpipe.memory import BLOCK_VALUES, rows_per_block
from milpipe.threads import map_tiles

BIG_BAG = 1024
"""A bag with more instances is read in blocks of its own, and multiplied in float32."""

_BIG_BAG_TOLERANCE = 1e-4  # Of one squared distance. Such errors average out over the bag.
_MOST_ROWS = 2**14
_SECONDS_PER_VALUE = 6e-9  # To read it from disk, check it and centre it.
_SECONDS_PER_MULTIPLY_ADD = 3e-11  # In float32.

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Run:
    """The consecutive bags `bags[span]`: several small ones, which make one block in float64, or one big one.

    Either way, a bag's values do not depend on its neighbours.
    """

    bags: Bags
    span: slice
    origin: np.ndarray | None

    @property
    def offsets(self) -> np.ndarray:
        return self.bags.offsets[self.span.start : self.span.stop + 1]

    def blocks(self) -> Iterator[WeightedBags]:
        """Yield blocks of the instances, each weighted by 1 / (the size of its whole bag)."""
        first, last, sizes = self.offsets[0], self.offsets[-1], np.diff(self.offsets)
        tolerance = _BIG_BAG_TOLERANCE if last - first > BIG_BAG else 0.0
        for rows in spans(first, last, min(_MOST_ROWS, max(BIG_BAG, rows_per_block(self.bags.n_features)))):
            points = Points.of(self.bags.read_rows(rows.start, rows.stop), self.origin, tolerance)
            bagged = BaggedPoints(
                points, np.ones(len(points), np.int64), np.clip(self.offsets - rows.start, 0, len(points))
            )
            yield WeightedBags(bagged, 1 / sizes[bagged.owners])


def map_runs(work: Callable[[Run], Result], bags: Bags, origin: np.ndarray | None) -> Iterator[tuple[slice, Result]]:
    """Cut the bags into runs, and yield the positions of each run's bags with what `work` returns for it."""
    is_wide = bags.n_features * BIG_BAG > BLOCK_VALUES // 2 and not bags.is_sparse
    most_rows = BIG_BAG // 4 if is_wide else BIG_BAG  # malloc reuses small blocks, but maps large ones afresh.
    runs = [Run(bags, slice(start, stop), origin) for start, stop in bag_runs(bags.offsets, most_rows)]
    return ((run.span, result) for run, result in zip(runs, map_tiles(work, runs), strict=True))


def pass_seconds(sizes: np.ndarray, n_features: float, n_vectors: int) -> float:
    """Estimate the time for reading the bags and multiplying every instance with `n_vectors` vectors."""
    work = sizes.sum() + sizes[sizes <= BIG_BAG].sum()  # Small bags are in float64, and so count twice.
    return float(n_features * (sizes.sum() * _SECONDS_PER_VALUE + work * n_vectors * _SECONDS_PER_MULTIPLY_ADD))
