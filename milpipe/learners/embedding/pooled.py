"""Any classifier of vectors, behind each feature's mean, minimum and maximum over the bag."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from milpipe.bags import Bags, BagsLike, Matrix, as_bags
from milpipe.kernels.pooling import pooled, statistic_names
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.base import Model
from milpipe.learners.context import Context
from milpipe.learners.instance.sil import SIL
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split

STATISTICS = ("mean", "min", "max")


class BagPooler(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns bags into a matrix with a row per bag, for any scikit-learn estimator. Sparse bags give a sparse matrix.

    Parameters
    ----------
    statistics : "mean", "min", "max" or a list of them, default all three
        The columns are all features under the first statistic, then all under the next.
    """

    def __init__(self, statistics: str | Sequence[str] = STATISTICS) -> None:
        self.statistics = statistics

    def fit(self, bags: BagsLike, y: Any = None) -> Self:
        """Note the number of features. Nothing is learnt."""
        statistic_names(self.statistics)
        self.n_features_in_ = as_bags(bags).n_features
        return self

    def transform(self, bags: BagsLike) -> Matrix:
        """A matrix of shape (bags, statistics × features)."""
        check_is_fitted(self)
        return pooled(as_bags(bags, self.n_features_in_), self.statistics)


def _pooled_bags(bags: Bags, statistics: Sequence[str]) -> Bags:
    return Bags(pooled(bags, statistics), np.arange(len(bags) + 1), bags.ids)


def _pooled_geometry(geometry: Geometry, statistics: Sequence[str]) -> Geometry:
    vectors = geometry.shared.get(("pooled bags", *statistics), lambda: _pooled_bags(geometry.bags, statistics))
    return Geometry(vectors, geometry.train)


@dataclass(frozen=True, eq=False)
class PooledModel:
    """`inner` scores the pooled vectors, as bags of one. An instance is pooled alone."""

    statistics: tuple[str, ...]
    inner: Model
    converged: bool

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self.inner.bag_scores(_pooled_bags(bags, self.statistics))

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())


@dataclass(eq=False, repr=False, kw_only=True)
class PooledClassifier(SIL):
    """An ordinary classifier on one vector of statistics per bag: `SIL` on those vectors, as bags of one.

    By default it is an SVM in which a bag costs C / bags, and "auto" makes that 1.

    Parameters
    ----------
    statistics : "mean", "min", "max" or a list of them, default all three
    estimator : scikit-learn classifier or its dotted path, optional
        Takes the place of the SVM and of its parameters. Its own are set as `estimator__name`.

    The other parameters are those of `SIL`.
    """

    statistics: str | Sequence[str] = STATISTICS

    needs_positive: ClassVar[bool] = False

    def check_params(self) -> None:
        super().check_params()
        statistic_names(self.statistics)

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        resolved: dict[int, Candidate] = {}
        for positions, of_vectors in self._by_statistics(context, candidates):
            found = self._plain().resolve(of_vectors, [candidates[position] for position in positions])
            resolved.update(zip(positions, found, strict=True))
        return [resolved[position] for position in range(len(candidates))]

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), len(context.signs)))
        for positions, of_vectors in self._by_statistics(context, candidates):
            some = [candidates[position] for position in positions]
            scores[positions] = self._plain().cross_validate(of_vectors, some, splits).scores
        return Decisions.at_zero(scores)

    def train(self, context: Context, split: Split) -> tuple[PooledModel, Decisions]:
        ((_, of_vectors),) = self._by_statistics(context, [{}])
        inner, decisions = self._plain().train(of_vectors, split)
        return PooledModel(tuple(statistic_names(self.statistics)), inner, inner.converged), decisions

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return super().seconds_per_fit(np.ones_like(sizes), 3 * n_features)

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return super().bytes_per_fit(np.ones_like(sizes), 3 * n_features) + 8 * 3 * len(sizes) * n_features

    def _plain(self) -> SIL:
        return SIL(**{name: getattr(self, name) for name in SIL._get_param_names()})

    def _by_statistics(self, context: Context, candidates: list[Candidate]) -> Iterator[tuple[list[int], Context]]:
        """The positions of the candidates that share their statistics, and a context of those vectors."""
        wanted = [tuple(statistic_names(candidate.get("statistics", self.statistics))) for candidate in candidates]
        for statistics in dict.fromkeys(wanted):
            vectors = _pooled_geometry(context.geometry, statistics)
            yield [at for at, own in enumerate(wanted) if own == statistics], replace(context, geometry=vectors)
