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
    """Copy part of a table into `out`, row by row. Given a `gamma`, turn squared distances into similarities."""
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
    """MILES: an SVM on a bag's greatest similarity to each training instance.

    For a training instance v, that is the largest exp(−γ‖x − v‖²) of any x in the bag. The SVM is an ordinary one;
    `SparseMILES` has the paper's 1-norm SVM.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    kernel : {"rbf", "linear"}, default "rbf"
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
    gamma : float or str, default "auto"
        The γ of the instance kernel exp(−γ‖x − y‖²). "auto" is the power of two nearest to 1 / (the sum of the
        features' variances), and "auto*4" or "auto/4" is a multiple of that.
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
    .. [1] Y. Chen, J. Bi and J. Z. Wang. MILES: multiple-instance learning via embedded instance selection. IEEE
       Transactions on Pattern Analysis and Machine Intelligence 28(12), 2006.

    Examples
    --------
    >>> from milpipe.learners import MILES
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = MILES().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    gamma: PositiveOrAuto = "auto"
    device: Device = "cpu"

    def search_space(self) -> SearchSpace:
        return super().search_space() | {"gamma": auto_window(range(-4, 5, 2))}

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return super().seconds_per_fit(sizes, n_features) + 2e-10 * len(sizes) * float(sizes.sum())


class YARDS(MILES):
    """YARDS: an SVM on a bag's mean similarity to each training instance.

    For a training instance v, that is the mean of exp(−γ‖x − v‖²) over all x in the bag.

    Parameters
    ----------
    C : float or str, default "auto"
        The cost of a bag's slack. "auto" is about 10 / (the variance of the training bags in feature space).
    kernel : {"rbf", "linear"}, default "rbf"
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
    gamma : float or str, default "auto"
        The γ of the instance kernel exp(−γ‖x − y‖²). "auto" is the power of two nearest to 1 / (the sum of the
        features' variances), and "auto*4" or "auto/4" is a multiple of that.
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
    .. [1] J. R. Foulds. Learning instance weights in multi-instance learning. Thesis, University of Waikato, 2008.

    Examples
    --------
    >>> from milpipe.learners import YARDS
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = YARDS().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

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
