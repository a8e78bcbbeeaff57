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
        """Reduce squared distances with a column for each instance of `bags` to one column for each bag."""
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
    """MInD: an SVM, linear by default, on a bag's distance to each training bag.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    kernel : {"rbf", "linear"}, default "linear"
        The kernel between two bags' vectors.
    gamma2 : float or str, default "auto"
        That RBF kernel's γ. "auto" is the power of two nearest to 1 / (the mean squared distance between vectors).
    class_weight : dict or "balanced", default None
        Multiplies the weight of each class's bags.
    pos_label : label or dict, default None
        The positive class. It only orients `instance_scores`. `{"positive": a, "negative": b}` also works where
        scikit-learn encodes the labels, as in `cross_val_predict`.
    tol : float, default 0.001
        The largest violation of the optimality conditions that is accepted.
    solver : {"smo", "cvxopt"}, default "smo"
        milpipe's SMO, or a dense interior-point solver for small problems.
    dissimilarity : {"meanmin", "minmin", "hausdorff"}, default "meanmin"
        Of the distances from each instance to the nearest one in the other bag: the mean (averaged over the two
        directions), the least, or the greatest.
    squared : bool, default False
        Whether those Euclidean distances are squared.
    device : {"cpu", "cuda"}, default "cpu"
        Where the tables of distances are computed.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    pos_label_ : label or None
        The positive one of two classes.
    params_ : dict
        The numbers that "auto" parameters stood for.
    model_ : object
        The map from bags to vectors, and the SVM on those.
    n_features_in_ : int
        The number of features of an instance.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names, if the training bags were data frames.

    References
    ----------
    .. [1] V. Cheplygina, D. M. J. Tax and M. Loog. Multiple instance learning with bag dissimilarities. Pattern
       Recognition 48(1), 2015.

    Examples
    --------
    >>> from milpipe.learners import MInD
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = MInD().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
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
