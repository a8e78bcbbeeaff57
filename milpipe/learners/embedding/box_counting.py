"""An SVM on the box-counting kernel."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np

from milpipe.bags import Bags
from milpipe.cache import Section
from milpipe.kernels.boxes import BoxCounter, GridBag
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.base import Job, Search, SearchSpace
from milpipe.learners.embedding.base import EmbeddingSVC, Rows, VectorExpansion, VectorKernel
from milpipe.parameters import (
    POSITIVE,
    Flag,
    Positive,
    Probability,
    number,
    one_of,
    whole,
)


class Counted(NamedTuple):
    """One split's grid, its training bags, and the log ratios of the bags that were asked for against those."""

    counter: BoxCounter
    prototypes: list[GridBag]
    log_ratios: np.ndarray
    is_known: np.ndarray


@dataclass(frozen=True, eq=False)
class BoxRatios:
    """`scale` × (the boxes that meet both a bag and a prototype / those that meet either)^(1/root)."""

    counter: BoxCounter
    prototypes: list[GridBag]
    root: float
    scale: float

    def __call__(self, bags: Bags) -> np.ndarray:
        return self.of_logs(self.counter.log_ratios(self.counter.place(bags), self.prototypes))

    def of_logs(self, log_ratios: np.ndarray) -> np.ndarray:
        return self.scale * np.exp(np.maximum(log_ratios / self.root, -300.0))

    def entries(self, sizes: np.ndarray) -> np.ndarray:
        return len(self.prototypes) + sizes * len(self.counter.top)


@dataclass(eq=False, repr=False, kw_only=True)
class BoxSVC(EmbeddingSVC):
    """An SVM on the box-counting kernel, normalised and made empirical.

    On a grid over the training bags' range, two bags are as similar as the share of axis-parallel boxes meeting both
    among those meeting either. A bag's vector holds a root of that share for each training bag, scaled so that the
    longest training vector has length 1.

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
    root : float, default 50
        The root that is taken of each share. A larger one makes bags more alike.
    step : float, default None
        The grid's spacing, such as 1 for integer features. By default each feature's range has 1,000 steps.
    padding : float, default 0.5
        The grid extends beyond each range, on both sides, by this share of it. Few boxes reach the edge of a grid, so
        with 0, as published, the most extreme instances hardly count.
    grid : {"train", "all"}, default "train"
        In a study, "all" spans the grid over the held-out bags as well, without their labels, as `scale: dataset` does
        for scaling. All splits then share one set of counts. It makes no difference to `fit`.
    epsilon : float, default 0.1
        Each count is within a factor 1 ± epsilon of the truth. It is at least 0.001.
    delta : float, default 0.01
        The chance that a count misses that bound.
    seed : int, default 0
        With the two bags themselves, it seeds each estimate.
    score_instances : bool, default True
        False spares a study on data with instance labels a count for each test instance and training bag.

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
    .. [1] Q. Tao, S. Scott, N. V. Vinodchandran and T. T. Osugi. SVM-based generalized multiple-instance learning via
       approximate box counting. ICML, 2004.

    Examples
    --------
    >>> from milpipe.learners import BoxSVC
    >>> negative = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[1, 0], [0, 1]]]
    >>> positive = [[[0, 0], [5, 5]], [[4, 5], [1, 1]], [[5, 4], [0, 1]]]
    >>> model = BoxSVC().fit(negative + positive, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[1, 0], [5, 5]]]).tolist()
    [0, 1]
    """

    kernel: VectorKernel = "linear"
    root: Positive = 50
    step: Annotated[float | None, POSITIVE.or_value(None)] = None
    padding: Annotated[float, number(least=0, most=10)] = 0.5
    grid: Annotated[str, one_of("train", "all")] = "train"
    epsilon: Annotated[float, number(least=1e-3, below=1)] = 0.1
    delta: Probability = 0.01
    seed: Annotated[int, whole(0)] = 0
    score_instances: Flag = True

    def _model_of(self, learnt: Any, job: Job) -> VectorExpansion:
        return replace(super()._model_of(learnt, job), scores_instances=self.score_instances)

    def _embedding_key(self) -> Hashable:
        return self._counting, self.grid, self.root

    def _vectors(self, geometry: Geometry, rows: Rows, train: np.ndarray) -> np.ndarray:
        counter, prototypes, log_ratios, is_known = self._counted(geometry, train)
        missing = np.setdiff1d(np.arange(len(is_known))[rows], np.flatnonzero(is_known))
        if len(missing):
            log_ratios[missing] = counter.log_ratios(counter.place(geometry.bags[missing]), prototypes)
            is_known[missing] = True
        return self._embedding(geometry, train).of_logs(log_ratios[rows])

    def _embedding(self, geometry: Geometry, train: np.ndarray) -> BoxRatios:
        counter, prototypes, log_ratios, _ = self._counted(geometry, train)
        unscaled = BoxRatios(counter, prototypes, self.root, 1.0).of_logs(log_ratios[train])
        return BoxRatios(counter, prototypes, self.root, 1 / np.linalg.norm(unscaled, axis=1).max())

    def _parts(self, geometry: Geometry, train: np.ndarray) -> list[np.ndarray]:
        return [train]  # the grid depends on all of them

    def _centre(self, geometry: Geometry, train: np.ndarray) -> np.ndarray:
        return np.median(self._vectors(geometry, train, train), axis=0)

    def _products_by_split(self, search: Search) -> Iterator[np.ndarray]:
        geometry = search.context.geometry
        for split in search.splits:
            rows, vectors = np.concatenate(split), np.zeros((len(geometry.bags), len(split.train)))
            vectors[rows] = self._centred(geometry, rows, split.train)  # counting for other bags would be wasted
            yield vectors @ vectors.T

    def search_space(self) -> SearchSpace:
        return super().search_space() | {"root": [50, 10, 250, 1250]}

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        fits_per_grid = 24 if self.grid == "train" else 260  # in the default search; in ten folds of five candidates
        per_pair = 6e-5 + 7e-8 * sizes.mean() * (n_features + sizes.mean())
        return float(len(sizes) ** 2 / 2 * per_pair / fits_per_grid) + super().seconds_per_fit(sizes, n_features)

    @property
    def _counting(self) -> tuple[float | None, float, float, int, float]:
        return self.step, float(self.epsilon), float(self.delta), int(self.seed), float(self.padding)

    def _counted(self, geometry: Geometry, train: np.ndarray) -> Counted:
        if self.grid == "train":
            return self._on_grid_of(geometry, train, geometry.own)
        everything = np.arange(len(geometry.bags))
        counter, placed, log_ratios, is_known = self._on_grid_of(geometry, everything, geometry.shared)
        return Counted(counter, [placed[position] for position in train], log_ratios.take(train, axis=1), is_known)

    def _on_grid_of(self, geometry: Geometry, spanned: np.ndarray, cache: Section) -> Counted:
        def count() -> Counted:
            bags = geometry.bags[spanned]
            counter = BoxCounter.spanning(bags, *self._counting)
            prototypes, log_ratios = counter.place(bags), np.zeros((len(geometry.bags), len(spanned)))
            log_ratios[spanned] = counter.log_ratios(prototypes, prototypes)
            return Counted(counter, prototypes, log_ratios, np.isin(np.arange(len(geometry.bags)), spanned))

        return cache.get((BoxCounter, self._counting, spanned.tobytes()), count)
