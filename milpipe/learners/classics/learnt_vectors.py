"""`EmbeddingSVC` for vectors that are learnt from each training set, and not read from a table."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.tables.geometry import Geometry
from milpipe.learners.classics.staged import runs_of
from milpipe.learners.context import Context
from milpipe.learners.embedding.base import Embedding, EmbeddingSVC, Rows, in_batches
from milpipe.parameters import auto_window
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split


def embedded(embedding: Embedding, bags: Bags) -> np.ndarray:
    return np.concatenate([embedding(batch) for batch in in_batches(embedding, bags)])


def as_singletons(vectors: np.ndarray) -> Bags:
    return Bags(vectors, np.arange(len(vectors) + 1))


@dataclass(eq=False, repr=False, kw_only=True)
class _GivenVectors(EmbeddingSVC):
    """For a geometry whose bags are the vectors that `source` gave."""

    source: Embedding

    def embedding_key(self) -> Hashable:
        return None

    def vectors(self, geometry: Geometry, rows: Rows, train: np.ndarray) -> np.ndarray:
        return geometry.bags.instances[rows].copy()

    def embedding(self, geometry: Geometry, train: np.ndarray) -> Embedding:
        return self.source

    def parts(self, geometry: Geometry, train: np.ndarray) -> list[np.ndarray]:
        return [train]


class LearntVectorSVC(EmbeddingSVC):
    """A subclass defines `learn`. The vectors differ from split to split, so "auto" is resolved within each."""

    seconds_per_value: ClassVar[float] = 1e-8

    def learn(self, context: Context, train: np.ndarray) -> tuple[Embedding, np.ndarray]:
        """The embedding, and the vectors of all the context's bags."""
        raise NotImplementedError

    def search_space(self) -> dict[str, list[Any]]:
        bandwidths = {"gamma2": auto_window(range(-2, 3, 2))} if self.kernel == "rbf" else {}
        return {"C": auto_window(range(-2, 2), base=10)} | bandwidths

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        for candidate in candidates:
            self.configured(candidate).check_params()
        return candidates

    def train(self, context: Context, split: Split) -> tuple[Any, Decisions]:
        svm, of_vectors = self._on_vectors(context, split.train)
        return svm.configured(svm.resolve(of_vectors, [{}])[0]).train(of_vectors, split)

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        scores = np.zeros((len(candidates), len(context.signs)))
        for positions in runs_of(candidates, ("C", "gamma2", "kernel")):
            some = [candidates[position] for position in positions]
            for split in splits:
                svm, of_vectors = self.configured(some[0])._on_vectors(context, split.train)
                found = svm.cross_validate(of_vectors, svm.resolve(of_vectors, some), [split])
                scores[np.ix_(np.array(positions), split.test)] = found.scores[:, split.test]
        return Decisions.at_zero(scores)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 3e-4 + super().seconds_per_fit(sizes, n_features) + self.seconds_per_value * sizes.sum() * n_features

    def svm_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("C", "kernel", "gamma2", "class_weight", "tol", "solver")}

    def _on_vectors(self, context: Context, train: np.ndarray) -> tuple[_GivenVectors, Context]:
        source, vectors = self.learn(context, train)
        svm = _GivenVectors(source=source, **self.svm_parameters())
        return svm, replace(context, geometry=Geometry(as_singletons(vectors), train))
