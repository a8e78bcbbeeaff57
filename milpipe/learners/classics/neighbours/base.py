"""What Citation-kNN and RBF-MIP share: a rule on a bag's distances to some training bags."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from milpipe.bags import Bags
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Geometry, HasSpread
from milpipe.learners.base import Job
from milpipe.learners.classics.base import ClassicLearner
from milpipe.learners.embedding.base import ALL, in_batches
from milpipe.learners.embedding.dissimilarity import Dissimilarities, DissimilarityName, MInD
from milpipe.selection.candidates import Candidate


class Rule(Protocol):
    @property
    def used(self) -> np.ndarray | slice:
        """The training bags that it needs distances to."""

    def __call__(self, distances: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class DistanceModel:
    """An instance is scored as a bag of one."""

    distances: Dissimilarities
    bag_rule: Rule
    instance_rule: Rule
    converged: bool = True

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self._scores(self.bag_rule, bags)

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self._scores(self.instance_rule, bags.singletons())

    def _scores(self, rule: Rule, bags: Bags) -> np.ndarray:
        return np.concatenate([rule(self.distances(batch)) for batch in in_batches(self.distances, bags)])


@dataclass(eq=False, repr=False, kw_only=True)
class DistanceLearner(ClassicLearner):
    dissimilarity: DissimilarityName = "meanmin"

    needs_positive = False

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        return self._mind.layers(geometry, candidates)

    def _distances_to(self, geometry: Geometry, train: np.ndarray) -> np.ndarray:
        """Return the distances from all bags to those at `train`, from the table that MInD and MILES use too."""
        return self._mind._vectors(geometry, ALL, train)

    def _model_of(self, learnt: Rule, job: Job) -> DistanceModel:
        return DistanceModel(self._mind._embedding(job.geometry, job.train[learnt.used]), learnt, learnt)

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return 2e-4 + 1e-8 * len(sizes) ** 2

    @property
    def _mind(self) -> MInD:
        return MInD(dissimilarity=self.dissimilarity)
