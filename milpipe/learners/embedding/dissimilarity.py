"""MInD: a bag's vector is its distance to each training bag."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Geometry, HasSpread
from milpipe.kernels.tables.per_instance import NearestTable
from milpipe.kernels.tables.set_distances import SET_DISTANCES, directed_distances
from milpipe.learners.embedding.base import EmbeddingSVC, Rows, VectorKernel
from milpipe.parameters import Device, Flag, one_of
from milpipe.selection.candidates import Candidate

DissimilarityName = Annotated[str, one_of(*SET_DISTANCES)]


@dataclass(frozen=True)
class Dissimilarity:
    """The mean, least or greatest distance from one bag's instances to their nearest in another, made symmetric."""

    kind: str
    squared: bool
    device: str = "cpu"

    @property
    def table(self) -> NearestTable:
        return NearestTable(device=self.device)

    def directed(self, nearest: np.ndarray, bags: Bags) -> np.ndarray:
        """From a table of squared distances with a column for each instance of `bags`, to one column for each bag."""
        return directed_distances(nearest, bags.offsets, self.kind, self.squared)

    def symmetric(self, forth: np.ndarray, back: np.ndarray) -> np.ndarray:
        return np.maximum(forth, back.T) if self.kind == "hausdorff" else (forth + back.T) / 2

    def among(self, geometry: Geometry) -> np.ndarray:
        directed = self.directed(geometry.values(Layer(self.table)), geometry.bags)
        return self.symmetric(directed, directed)


@dataclass(frozen=True, eq=False)
class Dissimilarities:
    """A bag's dissimilarity to each of `prototypes`."""

    prototypes: Bags
    origin: np.ndarray | None
    measure: Dissimilarity

    def __call__(self, bags: Bags) -> np.ndarray:
        measure = self.measure
        forth, back = measure.table.available().both_ways(bags, self.prototypes, self.origin)
        return measure.symmetric(measure.directed(forth, self.prototypes), measure.directed(back, bags))

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return self.prototypes.n_instances + sizes * (len(self.prototypes) + self.prototypes.n_features)


@dataclass(eq=False, repr=False, kw_only=True)
class MInD(EmbeddingSVC):
    """MInD (Cheplygina, Tax and Loog 2015): an SVM, linear by default, on a bag's distances to the training bags.

    Parameters
    ----------
    dissimilarity : {"meanmin", "minmin", "hausdorff"}, default "meanmin"
        Of the distances from each instance to the nearest one in the other bag: the mean (averaged over the two
        directions), the least, or the greatest.
    squared : bool, default False
        Whether those Euclidean distances are squared.
    device : {"cpu", "cuda"}, default "cpu"

    The other parameters are those of `EmbeddingSVC`.
    """

    kernel: VectorKernel = "linear"
    dissimilarity: DissimilarityName = "meanmin"
    squared: Flag = False
    device: Device = "cpu"

    def _embedding_key(self) -> Hashable:
        return self._measure

    def _vectors(self, geometry: Geometry, rows: Rows, train: np.ndarray) -> np.ndarray:
        return geometry.shared.get(self._measure, lambda: self._measure.among(geometry))[rows].take(train, axis=1)

    def _embedding(self, geometry: Geometry, train: np.ndarray) -> Dissimilarities:
        return Dissimilarities(geometry.bags[train].copy(), geometry.origin, self._measure)

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        return [Layer(self._measure.table)]

    @property
    def _measure(self) -> Dissimilarity:
        return Dissimilarity(self.dissimilarity, bool(self.squared), self.device)
