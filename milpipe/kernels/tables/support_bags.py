"""What a fitted model keeps of its support bags, and new bags' values against that."""

from dataclasses import dataclass

import numpy as np

from milpipe.bags import Bags, Matrix
from milpipe.kernels.compute.points import Points
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Tile

_SKETCHED = 256  # bags whose vectors a prediction holds at one time


@dataclass(frozen=True, eq=False)
class Sketches:
    """Bags as the vectors of a table that `summarises`: all that a fitted model needs of them."""

    vectors: Matrix

    def __len__(self) -> int:
        return int(self.vectors.shape[0])


@dataclass(frozen=True, eq=False)
class MeasuredBags:
    """Bags with each one's value against itself, which a prediction would otherwise compute again."""

    bags: Bags
    diagonal: np.ndarray

    def __len__(self) -> int:
        return len(self.bags)


def cross_tile(layer: Layer, bags: Bags, other: Bags | MeasuredBags | Sketches, origin: np.ndarray | None) -> Tile:
    table, gamma = layer
    if isinstance(other, Sketches):
        vectors, unknown = Points(other.vectors), np.empty(0)
        batches = (bags.select(slice(start, start + _SKETCHED)) for start in range(0, len(bags), _SKETCHED))
        values = np.vstack([table.compute(table.prepare(batch, origin), vectors, [gamma])[0] for batch in batches])
        return Tile(values, bags.sizes, unknown, unknown.copy, unknown.copy)
    columns = other.bags if isinstance(other, MeasuredBags) else other
    values = table.between(bags, columns, origin, [gamma])[0]
    if columns is bags:
        return Tile.square(values, bags.sizes)
    return Tile(
        values,
        bags.sizes,
        columns.sizes,
        lambda: table.diagonal(bags, origin, gamma),
        lambda: other.diagonal if isinstance(other, MeasuredBags) else table.diagonal(other, origin, gamma),
    )
