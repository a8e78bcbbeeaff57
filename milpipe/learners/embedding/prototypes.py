"""MILES and YARDS: every training instance is a prototype, and a bag's vector is its similarity to each."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.compiled import compiled
from milpipe.kernels.compute.gaussian import NEGLIGIBLE, exponentials, gaussian
from milpipe.kernels.cuda.device import check_device
from milpipe.kernels.tables.base import Layer, gammas_by_table
from milpipe.kernels.tables.geometry import Geometry, HasSpread
from milpipe.kernels.tables.per_instance import MeanSimilarityTable, NearestTable
from milpipe.learners.context import Context
from milpipe.learners.embedding.base import EmbeddingLearner, EmbeddingSVC, Rows
from milpipe.parameters import auto_multiple, auto_window, bandwidth_for
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split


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

    def layer(self, gamma: float) -> Layer:
        return Layer(NearestTable(device=self.device))

    def gamma_for(self, geometry: HasSpread, candidate: Candidate) -> float:
        gamma = candidate.get("gamma", self.gamma)
        multiple = auto_multiple("gamma", gamma)
        return multiple * bandwidth_for(geometry.spread) if multiple else float(gamma)

    def embedding_key(self) -> Hashable:
        return float(self.gamma)

    def vectors(self, geometry: Geometry, rows: Rows, train: np.ndarray) -> np.ndarray:
        layer = self.layer(float(self.gamma))
        values, chosen = geometry.values(layer), np.arange(len(geometry.bags))[rows]
        columns = geometry.bags.rows_of(train)
        vectors = np.empty((len(chosen), len(columns)))
        _gather(values, chosen, columns, 0.0 if layer.gamma else float(self.gamma), vectors)
        return vectors

    def embedding(self, geometry: Geometry, train: np.ndarray) -> Similarities:
        gamma = float(self.gamma)
        return Similarities(geometry.bags[train].copy(), geometry.origin, self.layer(gamma), gamma)

    def check_params(self) -> None:
        super().check_params()
        auto_multiple("gamma", self.gamma)
        check_device(self.device)

    def rung_parameters(self) -> set[str]:
        return {"gamma"}

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        return [self.layer(self.gamma_for(geometry, candidate)) for candidate in candidates]

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        # γ first, since the other defaults are read off the vectors.
        with_gamma = [candidate | {"gamma": self.gamma_for(context.geometry, candidate)} for candidate in candidates]
        return super().resolve(context, with_gamma)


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

    gamma: float | str = "auto"
    device: str = "cpu"

    def search_space(self) -> dict[str, list[Any]]:
        return super().search_space() | {"gamma": auto_window(range(-4, 5, 2))}

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return super().seconds_per_fit(sizes, n_features) + 2e-10 * len(sizes) * float(sizes.sum())


class YARDS(MILES):
    """YARDS (Foulds 2008): `MILES` with the mean similarity over a bag in place of the largest."""

    def layer(self, gamma: float) -> Layer:
        return Layer(MeanSimilarityTable(device=self.device), gamma)

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        self._prefetch(context.geometry, candidates)
        return super().resolve(context, candidates)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        self._prefetch(context.geometry, candidates)
        return super().cross_validate(context, candidates, splits)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        fits_per_layer = 120  # in the default search
        share = MeanSimilarityTable(device=self.device).seconds(sizes, sizes, n_features, 5) / (5 * fits_per_layer)
        return super().seconds_per_fit(sizes, n_features) + share

    def _prefetch(self, geometry: Geometry, candidates: list[Candidate]) -> None:
        for table, gammas in gammas_by_table(self.layers(geometry, candidates)).items():
            geometry.prefetch(table, gammas)
