"""What a fitted model keeps of its support bags, and how new bags are compared with that."""

from dataclasses import dataclass

import numpy as np

from milpipe.bags import Bags, Matrix
from milpipe.kernels.compute.points import Points
from milpipe.kernels.compute.tiles import spans
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Tile

_BAGS_PER_BATCH = 256  # A prediction holds the vectors of this many bags at a time.


@dataclass(frozen=True, eq=False)
class Sketches:
    """One vector for each support bag, kept in place of its instances where a table needs no more than that."""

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
    """Return a layer's values between `bags` and the support bags `other`."""
    table, gamma = layer
    if isinstance(other, Sketches):
        vectors, unknown = Points(other.vectors), np.empty(0)
        batches = map(bags.select, spans(0, len(bags), _BAGS_PER_BATCH))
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
