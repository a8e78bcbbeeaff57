"""`EmbeddingSVC` for vectors that are learnt from each training set, and not read from a table."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.base import Fits, Job, Search, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.embedding.base import Embedding, EmbeddingSVC, Rows, in_batches
from milpipe.learners.paths import Fit, Output, fit_paths
from milpipe.parameters import auto_window
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Split


def embedded(embedding: Embedding, bags: Bags) -> np.ndarray:
    return np.concatenate([embedding(batch) for batch in in_batches(embedding, bags)])


def as_singletons(vectors: np.ndarray) -> Bags:
    return Bags(vectors, np.arange(len(vectors) + 1))


@dataclass(eq=False, repr=False, kw_only=True)
class _GivenVectors(EmbeddingSVC):
    """For a geometry whose bags are the vectors that `source` gave."""

    source: Embedding

    def _embedding_key(self) -> Hashable:
        return None

    def _vectors(self, geometry: Geometry, rows: Rows, train: np.ndarray) -> np.ndarray:
        return geometry.bags.instances[rows].copy()

    def _embedding(self, geometry: Geometry, train: np.ndarray) -> Embedding:
        return self.source

    def _parts(self, geometry: Geometry, train: np.ndarray) -> list[np.ndarray]:
        return [train]


class LearntVectorSVC(EmbeddingSVC):
    """A subclass defines `_learn`. The vectors differ from split to split, so "auto" is resolved within each."""

    _cost_parameters = ()
    _path_parameters = ("C", "gamma2", "kernel")
    _seconds_per_value = 1e-8

    def _learn(self, job: Job) -> tuple[Embedding, np.ndarray]:
        """Return the embedding, and the vectors of all the context's bags."""
        raise NotImplementedError

    def search_space(self) -> SearchSpace:
        bandwidths = {"gamma2": auto_window(range(-2, 3, 2))} if self.kernel == "rbf" else {}
        return {"C": auto_window(range(-2, 2), base=10)} | bandwidths

    def _default_bandwidths(self, context: Context) -> Candidate:
        return {}

    def _prepare(self, search: Search) -> Iterable[None]:
        return repeat(None)

    def _fit_path(self, job: Job) -> Fits:
        return [(fit, fit.scores) for fit in self._fit_on_vectors(job, *self._learn(job))]

    def _model_of(self, learnt: Any, job: Job) -> Any:
        return learnt.model()

    def _fit_on_vectors(self, job: Job, embedding: Embedding, vectors: np.ndarray) -> list[Fit]:
        """Fit each SVM of the path on these vectors, of which each bag of the context has one."""
        svm = _GivenVectors(source=embedding, class_weight=self.class_weight, tol=self.tol, solver=self.solver)
        context = replace(job.context, geometry=Geometry(as_singletons(vectors), job.train))
        path = [{name: getattr(learner, name) for name in self._path_parameters} for learner in job.path]
        fits = fit_paths(svm, context, [Output(context, svm.resolve(context, path))], [Split(job.train, job.test)])
        return sorted((fit.without_preparation() for fit in fits), key=lambda fit: fit.candidate)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 3e-4 + super().seconds_per_fit(sizes, n_features) + self._seconds_per_value * sizes.sum() * n_features
