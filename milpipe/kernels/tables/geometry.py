"""Bags with their tables, computed or loaded on first use."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.compute.points import Points, origin_of, spread_around
from milpipe.kernels.tables.base import Layer, Table

Value = TypeVar("Value")


class Tile(NamedTuple):
    """Part of a layer, with what a kernel may need to finish it: each side's sizes and values against itself."""

    values: np.ndarray
    row_sizes: np.ndarray
    column_sizes: np.ndarray
    row_diagonal: Callable[[], np.ndarray]
    column_diagonal: Callable[[], np.ndarray]

    @classmethod
    def square(cls, values: np.ndarray, sizes: np.ndarray) -> "Tile":
        return cls(values, sizes, sizes, values.diagonal, values.diagonal)

    def cosines(self) -> np.ndarray:
        """The values, normalised in feature space."""
        norms = np.outer(*(np.sqrt(np.maximum(side(), 0)) for side in (self.row_diagonal, self.column_diagonal)))
        return np.divide(self.values, norms, out=np.zeros_like(norms), where=norms > 0)

    def squared_distances(self) -> np.ndarray:
        """In the feature space whose inner products the values are."""
        squared = np.add.outer(self.row_diagonal(), self.column_diagonal())
        squared -= 2 * self.values
        return np.maximum(squared, 0, out=squared)


class HasSpread(Protocol):
    """What a planner knows of the training bags before any table exists."""

    @property
    def spread(self) -> float: ...


class Geometry:
    """All that can be known of some bags without labels. A sweep's subclass reads the layers from its store.

    Defaults such as γ come from the bags at `reference` alone: the training bags.
    """

    def __init__(self, bags: Bags, reference: np.ndarray | None = None) -> None:
        self.bags = bags
        self.reference = np.arange(len(bags)) if reference is None else reference
        self._layers: dict[Layer, np.ndarray] = {}
        self._remembered: dict[Hashable, Any] = {}

    @cached_property
    def spread(self) -> float:
        """Half the mean squared distance between instances."""
        return spread_around(self.origin, self.bags, self.reference)

    @cached_property
    def origin(self) -> np.ndarray | None:
        return origin_of(self.bags, self.reference)

    def values(self, layer: Layer) -> np.ndarray:
        """The whole matrix. It is shared, and must not be written to."""
        if layer not in self._layers:
            self._layers[layer] = self._computed_layers(layer.table, [layer.gamma])[0]
        return self._layers[layer]

    def hold(self, table: Table, gammas: Sequence[float]) -> None:
        """Have these layers in memory. If one is missing, compute all in one pass, in place of the table's others."""
        layers = [Layer(table, gamma) for gamma in gammas]
        if not all(layer in self._layers for layer in layers):
            self._layers = {layer: values for layer, values in self._layers.items() if layer.table != table}
            self._layers.update(zip(layers, self._computed_layers(table, gammas), strict=True))

    def summaries(self, table: Table) -> Points:
        """The vector of each bag, for a table that `summarises`."""
        return self.remembered(table, lambda: table.prepare(self.bags, self.origin))

    def remembered(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """`make()`, called once for each key: for what a learner derives from these bags and its candidates share."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]

    def among(self, layer: Layer, positions: np.ndarray) -> np.ndarray:
        """The matrix among some of the bags."""
        values = self.values(layer)
        return values[positions[:, None], positions]

    def _computed_layers(self, table: Table, gammas: Sequence[float]) -> np.ndarray:
        if table.summarises:
            vectors = self.summaries(table)
            return table.compute(vectors, vectors, gammas)
        return table.between(self.bags, self.bags, self.origin, gammas)


class SampledGeometry(Geometry):
    """For choosing defaults only, where the whole matrix is not wanted."""

    def among(self, layer: Layer, positions: np.ndarray) -> np.ndarray:
        some = self.bags.select(positions)
        return layer.table.between(some, some, self.origin, [layer.gamma])[0]
