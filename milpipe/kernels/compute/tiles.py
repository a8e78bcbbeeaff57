"""The one loop over pairs of instances.

The matrix of all pairs is never held. It is computed one *tile* at a time, a block small enough for the processor's
cache, and *reducers* take from each tile what they need, such as sums or minima over bags. A *strip* is the tiles that
share their rows, and is the work of one thread. It is reduced into a partial result of its own. These are merged in the
order of the strips, so no bit of a result depends on the number of threads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from milpipe.threads import map_tiles

TILE = 256
"""The side of a square of doubles that fits the L2 cache."""


class Strip(NamedTuple):
    """Some rows, and the columns of each of their tiles from left to right."""

    rows: slice
    tiles: list[slice]

    @property
    def columns(self) -> slice:
        """The columns of all its tiles."""
        return slice(self.tiles[0].start, self.tiles[-1].stop)


class Reducer(ABC):
    """Takes what one result needs from each tile.

    Where no two strips add to the same entry of the result, `add` may write there itself, and is all that is needed.
    """

    def start(self, strip: Strip) -> Any:
        """Return an empty partial result for a strip."""
        return None

    @abstractmethod
    def add(self, tile: np.ndarray, strip: Strip, columns: slice, partial: Any) -> None:
        """Reduce the tile at `columns` into its strip's partial result. Other reducers read the same tile."""

    def merge(self, strip: Strip, partial: Any) -> None:  # noqa: B027
        """Enter a strip's partial result into the result. One thread does this, strip after strip."""


def reduce_tiles(compute: Callable[[slice, slice], np.ndarray], strips: Sequence[Strip], *reducers: Reducer) -> None:
    """Compute each tile of `strips` once, as `compute(rows, columns)`, and hand it to all `reducers`."""

    def reduce_strip(strip: Strip) -> list[tuple[Reducer, Any]]:
        partials = [(reducer, reducer.start(strip)) for reducer in reducers]
        for columns in strip.tiles:
            tile = compute(strip.rows, columns)
            for reducer, partial in partials:
                reducer.add(tile, strip, columns, partial)
        return partials

    for strip, partials in zip(strips, map_tiles(reduce_strip, strips), strict=True):
        for reducer, partial in partials:
            reducer.merge(strip, partial)


def strips_of(n_rows: int, n_columns: int, height: int, width: int, upper_only: bool = False) -> list[Strip]:
    """Cover a matrix with tiles. With `upper_only`, each strip begins with its square on the diagonal."""
    if upper_only:
        return [Strip(rows, [rows, *spans(rows.stop, n_columns, width)]) for rows in spans(0, n_rows, height)]
    tiles = spans(0, n_columns, width)
    return [Strip(rows, tiles) for rows in spans(0, n_rows, height)]


def spans(start: int, stop: int, step: int) -> list[slice]:
    """Cut the range from `start` to `stop` into slices of length `step`. The last may be shorter."""
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
