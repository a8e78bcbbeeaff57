"""MILES and YARDS: every training instance is a prototype, and a bag's vector is its similarity to each."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.compiled import compiled
from milpipe.kernels.compute.gaussian import NEGLIGIBLE, exponentials, gaussian
from milpipe.kernels.tables.base import Layer, gammas_by_table
from milpipe.kernels.tables.geometry import Geometry, HasSpread
from milpipe.kernels.tables.per_instance import MeanSimilarityTable, NearestTable
from milpipe.learners.base import Search, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.embedding.base import EmbeddingLearner, EmbeddingSVC, Rows
from milpipe.parameters import Device, PositiveOrAuto, auto_multiple, auto_window, bandwidth_for
from milpipe.selection.candidates import Candidate


@compiled
def _gather(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, gamma: float, out: np.ndarray) -> None:
    """A row at a time, since the table may be most of the memory. Squared distances come with a `gamma`."""
    scratch = np.empty(len(columns))
    for i in range(len(rows)):
        source, target = values[rows[i]], scratch if gamma else out[i]
        for j in range(len(columns)):
            target[j] = source[np.uintp(columns[j])]
        if gamma:
            exponentials(scratch, gamma, NEGLIGIBLE, out[i])


@dataclass(frozen=True, eq=False)
class Similarities:
    """A bag's similarity to each instance of `prototypes`."""

    prototypes: Bags
    origin: np.ndarray | None
    layer: Layer
    gamma: float

    def __call__(self, bags: Bags) -> np.ndarray:
        values = self.layer.table.available().between(bags, self.prototypes, self.origin, [self.layer.gamma])[0]
        return values if self.layer.gamma else gaussian(values, self.gamma)

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return self.prototypes.n_instances + sizes * self.prototypes.n_features


class PrototypeLearner(EmbeddingLearner):
    """By default a bag is as similar to a prototype as its nearest instance is."""

    gamma: float | str
    device: str

    _bandwidth_parameters = ("gamma",)

    def _layer(self, gamma: float) -> Layer:
        return Layer(NearestTable(device=self.device))

    def _gamma_for(self, geometry: HasSpread, candidate: Candidate) -> float:
        gamma = candidate.get("gamma", self.gamma)
        multiple = auto_multiple("gamma", gamma)
        return multiple * bandwidth_for(geometry.spread) if multiple else float(gamma)

    def _embedding_key(self) -> Hashable:
        return float(self.gamma)

    def _vectors(self, geometry: Geometry, rows: Rows, train: np.ndarray) -> np.ndarray:
        layer = self._layer(float(self.gamma))
        values, chosen = geometry.values(layer), np.arange(len(geometry.bags))[rows]
        columns = geometry.bags.rows_of(train)
        vectors = np.empty((len(chosen), len(columns)))
        _gather(values, chosen, columns, 0.0 if layer.gamma else float(self.gamma), vectors)
        return vectors

    def _embedding(self, geometry: Geometry, train: np.ndarray) -> Similarities:
        gamma = float(self.gamma)
        return Similarities(geometry.bags[train].copy(), geometry.origin, self._layer(gamma), gamma)

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        return [self._layer(self._gamma_for(geometry, candidate)) for candidate in candidates]


@dataclass(eq=False, repr=False, kw_only=True)
class MILES(PrototypeLearner, EmbeddingSVC):
    """MILES (Chen, Bi and Wang 2006) with an ordinary SVM, on the vectors max over x in the bag of exp(−γ‖x − v‖²).

    Parameters
    ----------
    gamma : float or str, default "auto"
        As for `SetKernel`.
    device : {"cpu", "cuda"}, default "cpu"

    The other parameters are those of `EmbeddingSVC`.
    """

    gamma: PositiveOrAuto = "auto"
    device: Device = "cpu"

    def search_space(self) -> SearchSpace:
        return super().search_space() | {"gamma": auto_window(range(-4, 5, 2))}

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return super().seconds_per_fit(sizes, n_features) + 2e-10 * len(sizes) * float(sizes.sum())


class YARDS(MILES):
    """YARDS (Foulds 2008): `MILES` with the mean similarity over a bag in place of the largest."""

    def _layer(self, gamma: float) -> Layer:
        return Layer(MeanSimilarityTable(device=self.device), gamma)

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        self._prefetch(context.geometry, candidates)
        return super().resolve(context, candidates)

    def _prepare(self, search: Search) -> Iterable[Any]:
        if self is search.learners[0]:
            self._prefetch(search.context.geometry, [{"gamma": learner.gamma} for learner in search.learners])
        return super()._prepare(search)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        fits_per_layer = 120  # in the default search
        share = MeanSimilarityTable(device=self.device).seconds(sizes, sizes, n_features, 5) / (5 * fits_per_layer)
        return super().seconds_per_fit(sizes, n_features) + share

    def _prefetch(self, geometry: Geometry, candidates: list[Candidate]) -> None:
        for table, gammas in gammas_by_table(self.layers(geometry, candidates)).items():
            geometry.prefetch(table, gammas)
